"""Stages that any task may put first: computed signals, running states and entropy."""

STAGES = {  # kind: "module:Class"
    "expressions": "computed:Expressions",
    "gate": "computed:Gate",
    "entropy": "entropy:Entropy",
    "entropy-baseline": "entropy:EntropyBaseline",
}
