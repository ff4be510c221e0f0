"""Delay and deadband: turns levels into conditions that are on or off."""

import math

from tuyere.kernels import F64, I8, I32, kernel

# The settings of a condition. Levels are multiplied by SIGN, so that higher is always worse.
SIGN, LIMIT, CLEAR, ON_DELAY, OFF_DELAY, ON_ROWS, OFF_ROWS = range(7)
SETTINGS = 7
# Its state for one device: whether it is on, and for how long the level has said otherwise.
ON, ROWS, SECONDS = range(3)
FIELDS = 3


@kernel()
def latch(
    count: int, column: I32, settings: F64, width: int, state: F64, standing: I32,
    rows: int, device: I32, gap: F64, levels: F64, alarm: I8, changes: F64,
) -> int:  # fmt: skip
    """Gives the number of changes, each written as row, condition, whether on, and seconds waited.

    `standing` counts each device's conditions that are on; `alarm` is set for rows where any is.
    """
    changed = 0
    for row in range(rows):
        for condition in range(count):
            rule, at = condition * SETTINGS, (device[row] * count + condition) * FIELDS
            level = levels[row * width + column[condition]] * settings[rule + SIGN]
            if math.isnan(level):  # no reading is no evidence either way
                continue
            on = state[at + ON] != 0
            if not (level <= settings[rule + CLEAR] if on else level > settings[rule + LIMIT]):
                state[at + ROWS] = 0
                continue
            state[at + SECONDS] = state[at + SECONDS] + gap[row] if state[at + ROWS] else 0.0
            state[at + ROWS] += 1
            delay = settings[rule + (OFF_DELAY if on else ON_DELAY)]
            needed = settings[rule + (OFF_ROWS if on else ON_ROWS)]
            if state[at + ROWS] >= needed and state[at + SECONDS] >= delay - 1e-4:
                state[at + ON] = 0 if on else 1
                state[at + ROWS] = 0
                standing[device[row]] += -1 if on else 1
                changes[4 * changed] = row
                changes[4 * changed + 1] = condition
                changes[4 * changed + 2] = state[at + ON]
                changes[4 * changed + 3] = state[at + SECONDS]
                changed += 1
        if standing[device[row]]:
            alarm[row] = 1
    return changed
