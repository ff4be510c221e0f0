"""The connection to the broker, which sources, sinks and commands share."""
