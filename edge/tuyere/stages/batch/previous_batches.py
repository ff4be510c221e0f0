"""Exponentially weighted averages of what a column was at the end of a device's previous batches.

A batch's last value joins them when the next begins. `paces` has its weight in each average.
"""

import math

import numpy as np

from tuyere.block import Floats
from tuyere.kernels import F64, Array, Record, kernel
from tuyere.model import StageSpec
from tuyere.stages import Stage, StageSettings, Step, stage_spec
from tuyere.stages.batch.clock import Clock

PACES = 3


class ClockedValue(Record):
    clock: Clock
    value: float


class Ends(Record):
    averages: Array[F64, PACES]
    pending: float  # the current batch's latest value; NaN if the batch would not count


class Precedent(Record):
    averages: Array[F64, PACES]
    above_now: Array[F64, PACES]


@kernel
def average_ends(
    paces: Array[F64, PACES],
    shortest: float,
    least: float,
    most: float,
    state: Array[Ends, "devices"],
    steps: Array[Step, "rows"],
    values: Array[ClockedValue, "rows"],
    out: Array[Precedent, "rows"],
) -> None:
    for row, step in enumerate(steps):
        ends = state[step.device]
        clock = values[row].clock
        value = values[row].value
        for k, pace in enumerate(paces):
            if clock.rows == 0 and not math.isnan(ends.pending):
                ends.averages[k] += pace * (min(max(ends.pending, least), most) - ends.averages[k])
            out[row].averages[k] = math.nan if math.isnan(value) else ends.averages[k]
            out[row].above_now[k] = ends.averages[k] - value
        if not math.isnan(value):
            whole = clock.elapsed >= shortest and clock.joined_late == 0
            ends.pending = value if whole else math.nan


class PreviousSettings(StageSettings):
    shortest: float  # a batch that lasted less was cut off, and does not count
    least: float  # this and `most` bound what one odd batch can do
    most: float


class PreviousBatches(Stage):
    per_device = True
    settings: PreviousSettings

    def load(self) -> None:
        self.bind(average_ends)
        self._initial = Ends.pack(averages=self.array("initial", PACES), pending=math.nan)

    def initial_state(self, device: str | None) -> Floats:
        return self._initial

    def column_names(self, read: list[str]) -> list[str]:
        names = [
            f"{read[-1]} at earlier ends, averaged at pace {pace:g}" for pace in self.spec.arrays["paces"]
        ]
        return names + [f"{name}, less now" for name in names]


def previous_batches_spec(ends: Floats, shortest: float) -> StageSpec:
    """`ends` are the column's last values in the training batches."""
    low, high = np.quantile(ends, [0.02, 0.98]).tolist()
    settings = PreviousSettings(shortest, low - (high - low) / 2, high + (high - low) / 2)
    initial = np.full(PACES, np.median(ends))
    return stage_spec("earlier-batches", settings, paces=np.array([1.0, 0.3, 0.05]), initial=initial)
