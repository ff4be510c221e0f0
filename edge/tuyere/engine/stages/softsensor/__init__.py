"""Lags, intervals and correction by lab results."""

STAGES: dict[str, str] = {}  # kind: "module:Class"
