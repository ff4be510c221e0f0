"""Stages that any task may put first: computed signals, running states and entropy."""

STAGES = {  # kind: "module:Class"
    "expressions": "expressions:Expressions",
    "gate": "gate:Gate",
    "running-ages": "gate:RunningAges",
    "entropy": "entropy:Entropy",
    "entropy-baseline": "entropy_baseline:EntropyBaseline",
}
