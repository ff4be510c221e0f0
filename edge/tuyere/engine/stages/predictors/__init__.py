"""Stages with no memory, from features to a prediction."""

STAGES: dict[str, str] = {}  # kind: "module:Class"
