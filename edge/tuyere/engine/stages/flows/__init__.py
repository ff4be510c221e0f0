"""Features and alarms for network flows."""

STAGES: dict[str, str] = {}  # kind: "module:Class"
