"""Scores and top lists of items for users."""

STAGES = {"ranker": "ranker:Ranker"}  # kind: "module:Class"
