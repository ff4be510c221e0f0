"""The features and predictors that models are made of. Each folder lists its own."""

from tuyere.errors import ModelError
from tuyere.model import StageSpec
from tuyere.registry import look_up
from tuyere.stages import batch, detector, flows, predictors, recommender, signals, softsensor
from tuyere.stages.stage import Stage

__all__ = ["STAGES", "Stage", "build_stage"]

FAMILIES = signals, detector, predictors, softsensor, batch, flows, recommender
STAGES = {kind: f"{family.__name__}.{where}" for family in FAMILIES for kind, where in family.STAGES.items()}
MAX_WIDTH = 50_000
MAX_STATE_WIDTH = 1_000_000


def build_stage(spec: StageSpec, in_width: int) -> Stage:
    if spec.kind not in STAGES:
        raise ModelError(f'it needs the stage "{spec.kind}", which this version lacks; upgrade tuyere')
    stage: Stage = look_up(STAGES, spec.kind)(spec, in_width)
    stage.require(
        0 < stage.width <= MAX_WIDTH and 0 <= stage.state_width <= MAX_STATE_WIDTH, "it is too wide"
    )
    return stage
