"""Delay and deadband: turns levels into conditions that are on or off."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuyere.engine.changes import Condition
from tuyere.engine.state import PerDevice
from tuyere.kernels import F64, I8, I32, Array, Record, inline, kernel
from tuyere.quality import NOT_RUNNING
from tuyere.stages.columns import Matrices
from tuyere.stages.steps import Step, Steps


class Threshold(Record):
    sign: float  # levels are multiplied by it, so that higher is always worse
    limit: float
    clear: float
    on_delay: float
    off_delay: float
    on_rows: float
    off_rows: float
    needs_level: int
    column: int


class Latch(Record):
    on: float
    rows: float  # for which the level has said otherwise
    seconds: float
    peak: float  # its worst level


class Switching(Record):
    step: float
    condition: float
    latch: Latch


SWITCHING_CELLS = Switching.layout.cells({})


@inline
def is_due(threshold: Threshold, held: Latch, level: float, step: Step, longest_gap: float) -> bool:
    """Take in a level. True if the condition should now switch."""
    on = held.on != 0
    delay = threshold.off_delay if on else threshold.on_delay
    # A break in the stream shows little about how long a level lasted.
    passed = step.gap if step.gap <= longest_gap else min(step.gap, delay / 2)
    if math.isnan(level):
        if step.quality == NOT_RUNNING or threshold.needs_level:
            held.rows = 0
            return on
        if held.rows:  # no reading is no evidence either way, but time passes
            held.seconds += passed
        return False
    if on and level > held.peak:
        held.peak = level
    if not (level <= threshold.clear if on else level > threshold.limit):
        held.rows = 0
        return False
    held.seconds = held.seconds + passed if held.rows else 0.0
    held.rows += 1
    return held.rows >= (threshold.off_rows if on else threshold.on_rows) and held.seconds >= delay - 1e-4


@kernel
def latch(
    thresholds: Array[Threshold, "conditions"],
    longest_gap: float,
    state: Array[Latch, "devices conditions"],
    standing: Array[I32, "devices"],
    steps: Array[Step, "rows"],
    levels: Array[F64, "rows width"],
    alarm: Array[I8, "rows"],
    switchings: Array[Switching, "room"],
) -> int:
    """Gives the number of switchings. `standing` counts each device's conditions that are on."""
    count = 0
    for row, step in enumerate(steps):
        for condition, threshold in enumerate(thresholds):
            held = state[step.device, condition]
            level = levels[row, threshold.column] * threshold.sign
            if is_due(threshold, held, level, step, longest_gap):
                held.on = not held.on
                held.rows = 0
                if held.on:
                    held.peak = level
                standing[step.device] += 1 if held.on else -1
                switchings[count].step = row
                switchings[count].condition = condition
                switchings[count].latch = held
                count += 1
        if standing[step.device]:
            alarm[row] = 1
    return count


class Latches(PerDevice):
    """The conditions that read one matrix, which one kernel call serves."""

    ARRAYS = "standing", "_state"

    def __init__(self, conditions: list[Condition], width: int, longest_gap: float) -> None:
        self.conditions = conditions
        self.standing = np.zeros(0, np.int32)
        self._matrix = conditions[0].matrix
        self._state = np.zeros((0, len(conditions) * Latch.layout.cells({})))
        thresholds = np.array([_threshold(condition) for condition in conditions])
        self._latch = latch.bind({"width": width}, thresholds=thresholds, longest_gap=longest_gap)

    def admit(self, device: int) -> None:
        self.make_room(device)
        self._state[device] = self.standing[device] = 0

    def run(self, steps: Steps, matrices: Matrices, alarm: NDArray[np.int8]) -> list[list[float]]:
        """Gives the cells of each `Switching`, and sets `alarm` at the steps where any condition holds."""
        found = np.empty((len(alarm) * len(self.conditions), SWITCHING_CELLS))
        levels = matrices[self._matrix]
        count = self._latch.call(self._state, self.standing, steps.cells, levels, alarm, found)
        return found[:count].tolist() if count else []

    def of(self, device: int) -> Any:
        """A `Latch` for each condition."""
        return Latch.view(self._state[device].reshape(len(self.conditions), -1))

    def switch(self, device: int, which: int, on: bool, peak: float = -math.inf) -> None:
        latches = self.of(device)
        latches[which] = on, 0, 0, peak
        self.standing[device] = np.count_nonzero(latches.on)


def _threshold(condition: Condition) -> np.ndarray:
    rule = condition.rule
    limit = condition.sign * condition.limit
    shared = {name: getattr(rule, name) for name in ("on_delay", "off_delay", "on_rows", "off_rows")}
    return Threshold.pack(
        sign=condition.sign,
        limit=limit,
        clear=limit - rule.deadband,
        needs_level=rule.needs_level,
        column=condition.column,
        **shared,
    )
