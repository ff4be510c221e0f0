"""Detectors."""

STAGES: dict[str, str] = {}  # kind: "module:Class"
