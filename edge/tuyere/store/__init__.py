"""What survives a restart: alarms, letters not yet delivered, the journal, and what models remember."""
