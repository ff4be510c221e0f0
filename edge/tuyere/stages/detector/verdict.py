"""Ends a detector that was trained with labels: from a fault's strength to a score and a class."""

import math

import numpy as np

from tuyere.block import Floats
from tuyere.kernels import F64, Array, Record, inline, kernel
from tuyere.model import StageSpec
from tuyere.stages import Stage, StageSettings, stage_spec


class Evidence(Record):
    pooled: float  # the detector's own score, without which there is no verdict
    strength: float
    kinds: Array[F64, "kinds"]  # the probability of each kind of fault, if there are several


class Judgement(Record):
    score: float
    label: float  # 0 is normal
    kind: float  # the likeliest kind of fault, from 1


@inline
def scaled(strength: F64, usual: float, threshold: float) -> F64:
    return np.maximum((strength - usual) / (threshold - usual), 0.0)


@kernel
def give_verdict(
    usual: float, threshold: float, values: Array[Evidence, "rows"], out: Array[Judgement, "rows"]
) -> None:
    for row, evidence in enumerate(values):
        judgement = out[row]
        if math.isnan(evidence.pooled + evidence.strength):
            judgement.score = judgement.label = judgement.kind = math.nan
            continue
        likeliest = 0
        for kind, probability in enumerate(evidence.kinds):
            if probability > evidence.kinds[likeliest]:
                likeliest = kind
        judgement.score = scaled(evidence.strength, usual, threshold)
        judgement.kind = 1 + likeliest
        judgement.label = judgement.kind if judgement.score > 1 else 0.0


class Scale(StageSettings):
    usual: float  # the strength that scores 0
    threshold: float  # and 1

    def score(self, strength: Floats) -> Floats:
        return np.asarray(scaled(strength, self.usual, self.threshold))


class FaultVerdict(Stage):
    settings: Scale

    def load(self) -> None:
        self.require(self.settings.threshold > self.settings.usual, "its threshold is not above the usual")
        self.bind(give_verdict)


def verdict_spec(scale: Scale) -> StageSpec:
    return stage_spec("verdict", scale)
