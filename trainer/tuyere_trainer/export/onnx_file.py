"""A model's predictor as an ONNX file, which is written only if it agrees with the kernels."""

import json
from typing import NamedTuple

from tuyere.errors import TuyereError
from tuyere.model import Model
from tuyere_trainer.export.agreement import Agreement, measure_agreement
from tuyere_trainer.export.predictor import ModelPredictor


class Exported(NamedTuple):
    content: bytes
    features: list[str]
    outputs: list[str]
    agreement: Agreement


def export_onnx(model: Model) -> Exported:
    if any(spec.kind == "onnx" for spec in model.stages):
        raise TuyereError("this model only wraps an ONNX file; use that file")
    predictor = ModelPredictor(model)
    features = predictor.feature_names()
    notes = {"task": model.task, "target": model.target, "unit": model.unit, "features": json.dumps(features)}
    for spec in model.stages:
        if spec.kind == "decide":
            notes |= {"classes": json.dumps(model.classes), "decision": json.dumps(spec.settings)}
    content = predictor.as_onnx(notes).SerializeToString()
    agreement = measure_agreement(predictor, content)
    if not agreement.holds:
        raise TuyereError(
            f"the ONNX graph disagrees with the kernels: {agreement}; nothing was written, so run the model "
            "itself, or train it by another --method"
        )
    return Exported(content, features, list(predictor.outputs), agreement)
