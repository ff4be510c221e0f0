"""Detectors."""

STAGES = {"bank": "bank:Bank", "states": "states:States", "verdict": "verdict:Verdict"}
