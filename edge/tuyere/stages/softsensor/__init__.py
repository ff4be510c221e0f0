"""Stages of a soft sensor: the past of its signals, and the correction by lab results."""

STAGES = {"lags": "lags:Lags", "lab": "lab:LabCorrection"}  # kind: "module:Class"
