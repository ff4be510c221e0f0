"""What every predictor is: a stage that looks at one row of features and nothing else."""

from abc import abstractmethod
from typing import Literal

import msgspec

from tuyere.block import Floats
from tuyere.engine.stages.stage import Stage
from tuyere.engine.steps import Steps
from tuyere.kernels import dense


class Linked(msgspec.Struct, forbid_unknown_fields=True):
    """`softmax` turns the outputs into probabilities. Of a lone output, it is the sigmoid."""

    link: Literal["identity", "softmax"] = "identity"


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
