"""Stages with no memory, from features to a prediction."""

STAGES = {  # kind: "module:Class"
    "standardise": "standardise:Standardise",
    "linear": "linear:Linear",
    "network": "network:Network",
    "rbf": "rbf:Rbf",
    "trees": "trees:Trees",
    "neighbours": "neighbours:Neighbours",
    "interval": "interval:PredictionInterval",
    "onnx": "onnx:Onnx",
}
