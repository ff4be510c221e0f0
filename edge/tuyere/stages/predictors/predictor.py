"""What every predictor is: a stage that looks at one row of features and nothing else."""

from abc import abstractmethod
from typing import Literal

import msgspec
import numpy as np

from tuyere.block import Floats
from tuyere.kernels import dense
from tuyere.stages.stage import Stage
from tuyere.stages.steps import Steps


class Linked(msgspec.Struct, forbid_unknown_fields=True):
    """`softmax` turns the outputs into probabilities. Of a lone output, it is the sigmoid.

    `square` undoes the square root of a target, and takes a negative root for 0.
    """

    link: Literal["identity", "softmax", "square"] = "identity"


class Predictor(Stage):
    link = "identity"

    @abstractmethod
    def predict(self, values: Floats, out: Floats) -> None:
        """Fill `out`, before the link."""

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        self.apply(values, out)

    def apply(self, values: Floats, out: Floats) -> None:
        self.predict(values, out)
        if self.link == "softmax":
            dense.softmax(self.width, len(out), out)
        elif self.link == "square":
            out *= np.maximum(out, 0)
