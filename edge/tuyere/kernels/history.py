"""Sums up each signal's course since its batch began, in a fixed amount of state."""

import math

from tuyere.kernels import F64, I32, inline, kernel
from tuyere.kernels.batch import CLOCK, ELAPSED, GAP, ROWS

# Features, each with a column for every signal. A level and a slope are those of a straight line through
# recent readings, a mean is their plain average, and the number is the time scale: 0 is the shortest.
# Those before NOW are smooth, LEVEL1 to CHANGE say where the signal stands, and STEP alone depends on how
# often rows come.
LEVEL2, SLOPE1, SLOPE2, MEAN2, EARLY, MEAN, LEVEL1 = range(7)
NOW, MEAN1, CHANGE, FIRST, DRIFT, INTEGRAL, HIGHEST, LOWEST, FALL, RISE, SLOPE0, STILL, STEP = range(7, 20)
FEATURES = 20

SCALES = 3
# State begins with three sums of weights for each time scale, and the number of early rows...
EARLY_ROWS = 3 * SCALES
HEAD = EARLY_ROWS + 1
# ...and has these for each signal. Sums are of the change since the first reading, which keeps their digits.
ORIGIN, LAST, AREA, TOP, BOTTOM, EARLY_SUM, CHANGED_AT, SUMS = range(8)
FIELDS = SUMS + 2 * SCALES

STEADYING = 0.25  # of a time scale: a slope over less time than this is shrunk towards 0


@inline
def follow_lines(
    state: F64, at: int, width: int, k: int, scale: float, gap: float, values: F64, read: int, out: F64,
    write: int,
) -> None:  # fmt: skip
    """Least squares with weights that fade with age. Time is counted back from this step."""
    fade, sums = math.exp(-gap / scale), at + 3 * k
    count, times, squares = state[sums], state[sums + 1], state[sums + 2]
    squares = state[sums + 2] = fade * (squares - 2 * gap * times + gap * gap * count)
    times = state[sums + 1] = fade * (times - gap * count)
    count = state[sums] = fade * count + 1
    share = 1 / count
    centre = times * share
    steepness = share / (squares * share - centre * centre + STEADYING * STEADYING * scale * scale)
    for j in range(width):
        own, to = at + HEAD + j * FIELDS, write + j
        origin, sums = state[own + ORIGIN], own + SUMS + 2 * k
        moment = state[sums + 1] = fade * (state[sums + 1] - gap * state[sums])
        total = state[sums] = fade * state[sums] + (values[read + j] - origin)
        slope, mean = (moment - total * centre) * steepness, origin + total * share
        if k == 0:
            out[to + SLOPE0 * width] = slope
        else:
            out[to + (LEVEL1 if k == 1 else LEVEL2) * width] = mean - slope * centre
            out[to + (SLOPE1 if k == 1 else SLOPE2) * width] = slope
            out[to + (MEAN1 if k == 1 else MEAN2) * width] = mean


@kernel()
def history(
    width: int, scales: F64, early: float, state: F64, rows: int, slot: I32, values: F64, out: F64
) -> None:
    """A row of `values` is a batch's clock and then its signals. The first `early` seconds set a baseline."""
    for row in range(rows):
        at, clock, write = slot[row] * (HEAD + width * FIELDS), row * (CLOCK + width), row * FEATURES * width
        read, elapsed, gap = clock + CLOCK, values[clock + ELAPSED], values[clock + GAP]
        if math.isnan(elapsed):
            for j in range(FEATURES * width):
                out[write + j] = math.nan
            continue
        if values[clock + ROWS] == 0:
            for j in range(HEAD + width * FIELDS):
                state[at + j] = 0
            for j in range(width):
                own = at + HEAD + j * FIELDS
                state[own + ORIGIN] = state[own + LAST] = values[read + j]
                state[own + TOP] = state[own + BOTTOM] = values[read + j]
        for k in range(SCALES):
            follow_lines(state, at, width, k, scales[k], gap, values, read, out, write)
        if elapsed <= early:
            state[at + EARLY_ROWS] += 1
        for j in range(width):
            own, to, value = at + HEAD + j * FIELDS, write + j, values[read + j]
            origin, step = state[own + ORIGIN], value - state[own + LAST]
            area = state[own + AREA] = state[own + AREA] + gap * (value - origin - step / 2)
            top = state[own + TOP] = max(state[own + TOP], value)
            bottom = state[own + BOTTOM] = min(state[own + BOTTOM], value)
            state[own + LAST] = value
            if elapsed <= early:
                state[own + EARLY_SUM] += value - origin
            if step != 0:
                state[own + CHANGED_AT] = elapsed
            baseline = origin + state[own + EARLY_SUM] / state[at + EARLY_ROWS]
            out[to + EARLY * width] = baseline
            out[to + MEAN * width] = origin + area / elapsed if elapsed > 0 else value
            out[to + NOW * width] = value
            out[to + FIRST * width] = origin
            out[to + CHANGE * width] = value - origin
            out[to + DRIFT * width] = out[to + LEVEL1 * width] - baseline
            out[to + INTEGRAL * width] = area
            out[to + HIGHEST * width] = top
            out[to + LOWEST * width] = bottom
            out[to + FALL * width] = top - value
            out[to + RISE * width] = value - bottom
            out[to + STILL * width] = elapsed - state[own + CHANGED_AT]
            out[to + STEP * width] = step
