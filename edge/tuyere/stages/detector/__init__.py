"""Detectors."""

STAGES = {
    "bank": "bank:Bank",
    "equipped": "equipped:Equipped",
    "states": "states:States",
    "verdict": "verdict:Verdict",
}
