"""From probabilities to a flow's class, and from many flows of a class to one count."""

from typing import Annotated

from msgspec import Meta, Struct

from tuyere.block import Floats
from tuyere.kernels import flows
from tuyere.model import StageSpec
from tuyere.stages.predictors.predictor import Predictor
from tuyere.stages.stage import Stage
from tuyere.stages.steps import Steps


class Threshold(Struct, forbid_unknown_fields=True):
    normal: int
    threshold: float


class Decide(Predictor):
    """Reads each class's probability. Writes the class and its probability."""

    width = 2
    classifies = True

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        settings = self.settings(Threshold)
        self.require(0 <= settings.normal < in_width, "the normal class is not among the classes")
        self._decide = flows.decide.bind(in_width, settings.normal, settings.threshold)

    def predict(self, values: Floats, out: Floats) -> None:
        self._decide(len(values), values, out)


class Episodes(Struct, forbid_unknown_fields=True):
    least: Annotated[float, Meta(ge=1)]  # flows that confirm an episode
    quiet: Annotated[float, Meta(gt=0)]  # seconds that end one


class Tally(Stage):
    """Reads a flow's class. Writes, for each of `watched`, how many flows the host's episode has had."""

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        self.require(in_width == 1, "it reads one column")
        settings, watched = self.settings(Episodes), self.indices("watched", None, below=2**31 - 1)
        self.width = len(watched)
        self.state_width = 1 + self.width * flows.EPISODE
        leak = self.array("leak", self.width)
        self._tally = flows.tally.bind(self.width, watched, leak, settings.least, settings.quiet)

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        self._tally(state, len(steps), steps.slot, steps.time, values, out)
