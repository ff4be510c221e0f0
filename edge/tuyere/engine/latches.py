"""Delay and deadband: turns levels into conditions that are on or off."""

import math

from tuyere.kernels import F64, I8, I32, Array, Record, inline, kernel
from tuyere.quality import NOT_RUNNING
from tuyere.stages import Step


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
    table: Array[F64, "rows width"],
    alarm: Array[I8, "rows"],
    switchings: Array[Switching, "room"],
) -> int:
    """Gives the number of switchings. `standing` counts each device's conditions that are on."""
    count = 0
    for row, step in enumerate(steps):
        for condition, threshold in enumerate(thresholds):
            held = state[step.device, condition]
            level = table[row, threshold.column] * threshold.sign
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
