"""The course of a batch so far."""

STAGES: dict[str, str] = {}  # kind: "module:Class"
