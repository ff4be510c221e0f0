"""A flow's class: the likeliest attack if all attacks together pass a threshold, and else normal."""

import math

from tuyere.kernels import F64, Array, Record, kernel
from tuyere.model import StageSpec
from tuyere.stages import StageSettings, stage_spec
from tuyere.stages.predictors.predictor import Predictor


class Decision(Record):
    label: float
    probability: float


@kernel
def decide(
    normal: int, threshold: float, values: Array[F64, "rows classes"], out: Array[Decision, "rows"]
) -> None:
    for row, probabilities in enumerate(values):
        best = normal
        if 1 - probabilities[normal] > threshold:
            for j in range(len(probabilities)):
                if j != normal and (best == normal or probabilities[j] > probabilities[best]):
                    best = j
        out[row].label = math.nan if math.isnan(probabilities[best]) else best
        out[row].probability = probabilities[best]


class DecideSettings(StageSettings):
    normal: int
    threshold: float


class Decide(Predictor):
    classifies = True
    settings: DecideSettings

    def load(self) -> None:
        self.require(0 <= self.settings.normal < self.in_width, "the normal class is not among the classes")
        self.bind(decide)


def decide_spec(normal: int, threshold: float) -> StageSpec:
    return stage_spec("decide", DecideSettings(normal, threshold))
