"""Delay and deadband: turns levels into conditions that are on or off."""

import math

from tuyere.kernels import F64, I8, I32, kernel
from tuyere.quality import NOT_RUNNING

# The settings of a condition. Levels are multiplied by SIGN, so that higher is always worse.
SIGN, LIMIT, CLEAR, ON_DELAY, OFF_DELAY, ON_ROWS, OFF_ROWS, NEEDS_LEVEL = range(8)
SETTINGS = 8
# Its state for one device: whether it is on, for how long the level has said otherwise, and its worst level.
ON, ROWS, SECONDS, PEAK = range(4)
FIELDS = 4
# A change is the row, the condition, and then the condition's state.
CHANGE = 2 + FIELDS


@kernel()
def latch(
    count: int, column: I32, settings: F64, width: int, longest: float, state: F64, standing: I32,
    rows: int, device: I32, gap: F64, quality: I8, levels: F64, alarm: I8, changes: F64,
) -> int:  # fmt: skip
    """Gives the number of changes.

    `standing` counts each device's conditions that are on; `alarm` is set for rows where any is.
    A gap over `longest` is a break in the stream, which shows little about how long a level lasted.
    """
    changed = 0
    for row in range(rows):
        for condition in range(count):
            rule, at = condition * SETTINGS, (device[row] * count + condition) * FIELDS
            level = levels[row * width + column[condition]] * settings[rule + SIGN]
            on = state[at + ON] != 0
            delay = settings[rule + (OFF_DELAY if on else ON_DELAY)]
            passed = gap[row] if gap[row] <= longest else min(gap[row], delay / 2)
            if math.isnan(level):
                if quality[row] != NOT_RUNNING and settings[rule + NEEDS_LEVEL] == 0:
                    if state[at + ROWS]:  # no reading is no evidence either way, but time passes
                        state[at + SECONDS] += passed
                    continue
                state[at + ROWS] = 0
                if not on:
                    continue
            else:
                if on and level > state[at + PEAK]:
                    state[at + PEAK] = level
                if not (level <= settings[rule + CLEAR] if on else level > settings[rule + LIMIT]):
                    state[at + ROWS] = 0
                    continue
                state[at + SECONDS] = state[at + SECONDS] + passed if state[at + ROWS] else 0.0
                state[at + ROWS] += 1
                needed = settings[rule + (OFF_ROWS if on else ON_ROWS)]
                if state[at + ROWS] < needed or state[at + SECONDS] < delay - 1e-4:
                    continue
            if not on:
                state[at + PEAK] = level
            state[at + ON] = 0 if on else 1
            state[at + ROWS] = 0
            standing[device[row]] += -1 if on else 1
            changes[CHANGE * changed] = row
            changes[CHANGE * changed + 1] = condition
            for field in range(FIELDS):
                changes[CHANGE * changed + 2 + field] = state[at + field]
            changed += 1
        if standing[device[row]]:
            alarm[row] = 1
    return changed
