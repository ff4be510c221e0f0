"""What survives a restart: alarms, messages not yet delivered, the journal, and what models remember."""
