"""Stages with no memory, from features to a prediction."""

STAGES = {  # kind: "module:Class"
    "standardise": "dense:Standardise",
    "linear": "dense:Linear",
    "network": "dense:Network",
    "rbf": "dense:Rbf",
    "trees": "trees:Trees",
    "neighbours": "neighbours:Neighbours",
    "interval": "interval:Interval",
    "onnx": "onnx:Onnx",
}
