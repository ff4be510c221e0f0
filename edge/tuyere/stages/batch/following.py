"""Follows batches from start to end, and from one to the next."""

import math
from typing import Annotated

import msgspec
import numpy as np

from tuyere.block import Floats
from tuyere.kernels import batch, widening
from tuyere.model import StageSpec
from tuyere.stages.stage import Stage
from tuyere.stages.steps import Steps

Positive = Annotated[float, msgspec.Meta(gt=0)]


class Batch(Stage):
    """Reads signals, and then whichever of the batch's name, start condition and end condition it has.

    Writes the batch's clock, and each signal's last reading in this batch, which is `usual` before the first.
    A batch whose start went unseen was joined late if its first row lies outside `low` to `high`.
    """

    class Settings(msgspec.Struct, forbid_unknown_fields=True):
        named: bool = False
        start: bool = False
        end: bool = False
        counts_rows: bool = False  # training had no clock, so each row is one unit of time
        abandon: Positive | None = None  # a longer silence ends a batch

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        settings = self.settings(self.Settings)
        marks = settings.named, settings.start, settings.end
        signals = in_width - sum(marks)
        self.require(signals > 0, "it reads no signal")
        columns = [signals + sum(marks[:k]) if marked else -1 for k, marked in enumerate(marks)]
        self.width, self.state_width = batch.CLOCK + signals, batch.FLAGS_END + signals
        self._follow = batch.follow.bind(
            signals, in_width, *columns, int(settings.counts_rows), settings.abandon or math.inf,
            *(self.array(name, signals) for name in ("usual", "low", "high")),
        )  # fmt: skip

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        self._follow(state, len(steps), steps.slot, steps.gap, steps.quality, values, out)


class EarlierBatches(Stage):
    """Reads a clock and one column. Writes averages of its value at the end of the device's earlier batches,
    one for each of `paces`, and then how far each lies above its value now.
    """

    per_device = True
    width, state_width = 2 * batch.PACES, batch.PACES + 1

    class Settings(msgspec.Struct, forbid_unknown_fields=True):
        shortest: float  # a batch that lasted less was cut off, and does not count
        least: float  # this and `most` bound what one odd batch can do
        most: float

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        self.require(in_width == batch.CLOCK + 1, "it must read a clock and one column")
        settings = self.settings(self.Settings)
        self._initial = np.append(self.array("initial", batch.PACES), np.nan)
        self._earlier = batch.earlier.bind(
            self.array("paces", batch.PACES), settings.shortest, settings.least, settings.most
        )

    def initial_state(self, device: str | None) -> Floats:
        return self._initial

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        self._earlier(state, len(steps), steps.slot, values, out)


class Widening(Stage):
    """Reads a clock, value, low, high, and the column whose last value is a batch's outcome.

    Writes value, low and high, further apart while the device's recent batches have ended outside them.
    """

    per_device = True
    width, state_width = 3, widening.STATE

    class Settings(msgspec.Struct, forbid_unknown_fields=True):
        time_left: bool  # the value is what the outcome has still to gain
        stride: float  # seconds between the steps that are checked
        shortest: float  # a batch that lasted less was cut off, and does not count
        floor: float | None = None
        ceiling: float | None = None

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        self.require(in_width == widening.WIDTH, "it must read a clock, an interval and one column")
        given = self.settings(self.Settings)
        floor = -math.inf if given.floor is None else given.floor
        ceiling = math.inf if given.ceiling is None else given.ceiling
        self._widen = widening.widen.bind(int(given.time_left), given.stride, given.shortest, floor, ceiling)

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        self._widen(state, len(steps), steps.slot, steps.time, values, out)


class Either(Stage):
    """Reads a switch and two sets of columns. Writes the second where the switch is on, else the first."""

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        self.require(in_width % 2 == 1, "its two choices differ in width")
        self.width = in_width // 2
        self._either = batch.either.bind(self.width)

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        self._either(len(steps), values, out)
