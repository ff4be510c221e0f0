"""The last stage of a model that predicts a number."""

import math

import msgspec

from tuyere.block import Floats
from tuyere.kernels.interval import interval
from tuyere.model import StageSpec
from tuyere.stages.stage import Stage
from tuyere.stages.steps import Steps


class Interval(Stage):
    """Reads a prediction, then any columns whose range is watched. Writes value, low and high.

    A step whose quality says that there is nothing to say gets no value, and the reverse.
    """

    width = 3

    class Settings(msgspec.Struct, forbid_unknown_fields=True):
        floor: float | None = None
        ceiling: float | None = None
        by: bool = False  # the knots lie along the second column, and not along the prediction

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        settings, knots = self.settings(self.Settings), self.array("knots", None)
        self.by, watched = settings.by, in_width - 1 - settings.by
        self.require(len(knots) > 0, "it has no knots")
        self.floor = -math.inf if settings.floor is None else settings.floor
        self.ceiling = math.inf if settings.ceiling is None else settings.ceiling
        self._kernel = interval.bind(
            len(knots), knots, self.array("below", len(knots)), self.array("above", len(knots)), self.floor,
            self.ceiling, int(self.by), watched, self.array("least", watched), self.array("most", watched),
        )  # fmt: skip

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        self._kernel(len(values), values, steps.quality, out)
