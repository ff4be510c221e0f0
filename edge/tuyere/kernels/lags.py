"""What signals were some time ago: means over windows of the past, kept on even grids of cells."""

import math

from tuyere.kernels import F64, I8, I32, inline, kernel
from tuyere.quality import PARTIAL

# A track is one signal on one grid. Its state: how much of the open cell has passed, that cell's sum and how
# much of it was valid, where the newest closed cell is, and a ring of the closed cells' means.
PHASE, SUM, VALID, NEWEST, RING = range(5)
ROUNDING = 1e-6  # of a cell


@inline
def advance(state: F64, at: int, cells: int, passed: float, x: float) -> None:
    while passed > 0:
        part = min(passed, 1 - state[at + PHASE])
        passed -= part
        state[at + PHASE] += part
        if math.isfinite(x):
            state[at + SUM] += part * x
            state[at + VALID] += part
        if not state[at + PHASE] < 1 - ROUNDING:
            newest = int(state[at + NEWEST]) + 1 if state[at + NEWEST] + 1 < cells else 0
            state[at + RING + newest] = state[at + SUM] / state[at + VALID] if state[at + VALID] else math.nan
            state[at + NEWEST] = newest
            state[at + PHASE] = state[at + SUM] = state[at + VALID] = 0.0


@inline
def mean_between(state: F64, at: int, cells: int, begins: int, ends: int) -> float:
    phase, newest = state[at + PHASE], int(state[at + NEWEST])
    total = valid = 0.0
    for age in range(begins - 1, ends):
        x = state[at + RING + (newest - age if age <= newest else newest - age + cells)]
        if not math.isnan(x):
            share = phase if age < begins else 1 - phase if age == ends - 1 else 1.0
            total += share * x
            valid += share
    return total / valid if valid > ROUNDING else math.nan


@kernel()
def lags(
    track_count: int, tracks: I32, cells: int, period: float, hold: float, count: int, windows: I32,
    width: int, state: F64, rows: int, slot: I32, gap: F64, values: F64, quality: I8, out: F64,
) -> None:  # fmt: skip
    """A track is its periods to a cell, and its column. A window is its track, column, beginning and end.

    A reading stands for the time since the step before, unless that is longer than `hold`. A window with no
    reading gives the present one.
    """
    size = RING + cells
    for row in range(rows):
        at = slot[row] * track_count * size
        for j in range(track_count):
            x = values[row * width + tracks[2 * j + 1]] if gap[row] <= hold else math.nan
            advance(state, at + j * size, cells, min(gap[row] / (period * tracks[2 * j]), cells + 1.0), x)
        for k in range(count):
            x = values[row * width + windows[4 * k + 1]]
            if windows[4 * k + 3]:
                mean = mean_between(
                    state, at + windows[4 * k] * size, cells, windows[4 * k + 2], windows[4 * k + 3]
                )
                if math.isnan(mean):
                    quality[row] = max(quality[row], PARTIAL)
                else:
                    x = mean
            out[row * count + k] = x
