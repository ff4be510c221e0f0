"""The running gateway: its settings, and the one loop that joins sources, models, alarms, store and sinks."""
