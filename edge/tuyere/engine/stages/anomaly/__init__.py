"""Detectors."""

STAGES = {"detectors": "detectors:Detectors"}
