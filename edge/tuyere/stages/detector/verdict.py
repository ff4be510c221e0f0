"""The last stage of a detector that was trained with labels."""

import numpy as np
from msgspec import Struct

from tuyere.block import Floats
from tuyere.model import StageSpec
from tuyere.stages.stage import Stage
from tuyere.stages.steps import Steps

SCORE, LABEL, KIND = range(3)


class Scale(Struct, forbid_unknown_fields=True):
    usual: float  # the strength that scores 0
    threshold: float  # and 1

    def score(self, strength: Floats) -> Floats:
        return np.maximum((strength - self.usual) / (self.threshold - self.usual), 0)


class Verdict(Stage):
    """Reads the bank's score, the strength of a fault, and then each kind's probability if there are several.

    Writes the score, the class (0 is normal) and the likeliest kind of fault (from 1).
    """

    width = 3

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        self._scale = self.settings(Scale)
        self.require(in_width >= 2 and self._scale.threshold > self._scale.usual, "it has nothing to weigh")

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        out[:, SCORE] = self._scale.score(values[:, 1])
        out[:, KIND] = 1 + values[:, 2:].argmax(axis=1) if self.in_width > 2 else 1
        out[:, LABEL] = out[:, KIND] * (out[:, SCORE] > 1)
        out[np.isnan(values[:, 0] + values[:, 1])] = np.nan
