"""The features, detectors and predictors that models are made of.

Each stage is one module, with its records, its kernel and the function that makes its spec. Each folder
lists its own in `STAGES`, and a stage is imported only when a model has it.
"""

from tuyere.stages.chain import STAGES, Chain, build_stage
from tuyere.stages.columns import Columns
from tuyere.stages.stage import Stage, StageSettings, stage_spec
from tuyere.stages.steps import Step, Steps

__all__ = [
    "STAGES",
    "Chain",
    "Columns",
    "Stage",
    "StageSettings",
    "Step",
    "Steps",
    "build_stage",
    "stage_spec",
]
