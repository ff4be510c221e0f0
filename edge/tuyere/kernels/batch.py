"""Where each step stands in its batch, and how the batches before it ended."""

import math

from tuyere.kernels import F64, I8, I32, inline, kernel
from tuyere.quality import MISSING, NOT_RUNNING, PARTIAL

# A batch's clock: the first columns that `follow` writes, and NaN between batches.
ROWS, ELAPSED, GAP, JOINED_LATE = range(4)
CLOCK = 4
# Its state is the clock, these flags, and the last reading of each signal.
OPEN, START_SPENT, WATCHING = range(CLOCK, CLOCK + 3)
FLAGS_END = CLOCK + 3

PACES = 3  # of the averages over earlier batches
PENDING = PACES


@inline
def looks_begun(width: int, low: F64, high: F64, values: F64, at: int) -> bool:
    """True if most of the signals that start alike in every batch are now somewhere else."""
    votes = 0
    for j in range(width):
        if math.isfinite(low[j]) and not math.isnan(values[at + j]):
            votes += -1 if low[j] <= values[at + j] <= high[j] else 1
    return votes > 0


@kernel()
def follow(
    width: int, stride: int, name: int, start: int, end: int, counts_rows: int, abandon: float, usual: F64,
    low: F64, high: F64, state: F64, rows: int, slot: I32, gap: F64, quality: I8, values: F64, out: F64,
) -> None:  # fmt: skip
    """A row of `values` is `width` signals and then marks. `name`, `start` and `end` are columns, or -1."""
    for row in range(rows):
        at, read, write = slot[row] * (FLAGS_END + width), row * stride, row * (CLOCK + width)
        if gap[row] > abandon:
            state[at + OPEN] = state[at + START_SPENT] = state[at + WATCHING] = 0
        state[at + GAP] += gap[row]
        running = quality[row] < NOT_RUNNING and not (name >= 0 and math.isnan(values[read + name]))
        ending = end >= 0 and abs(values[read + end]) > 0
        # With no other mark, each spell of running is a batch.
        if ending or (quality[row] == NOT_RUNNING and max(name, start, end) < 0):
            state[at + OPEN] = 0
        # A start condition must go false before it counts again, and with an end condition, between batches.
        if start >= 0 and values[read + start] == 0 and (end < 0 or state[at + OPEN] == 0):
            state[at + START_SPENT] = 0
        starting = state[at + OPEN] == 0
        if start >= 0:
            starting = abs(values[read + start]) > 0 and state[at + START_SPENT] == 0
        if running and starting and not ending:
            state[at + OPEN] = state[at + START_SPENT] = 1
            state[at + ROWS] = state[at + ELAPSED] = state[at + GAP] = 0
            late = state[at + WATCHING] == 0 and looks_begun(width, low, high, values, read)
            state[at + JOINED_LATE] = 1 if late else 0
            for j in range(width):
                state[at + FLAGS_END + j] = usual[j]
        elif running:
            if counts_rows:
                state[at + GAP] = 1
            state[at + ROWS] += 1
            state[at + ELAPSED] += state[at + GAP]
        if quality[row] != MISSING and not (start >= 0 and math.isnan(values[read + start])):
            state[at + WATCHING] = 1
        if not running or state[at + OPEN] == 0:
            quality[row] = max(quality[row], NOT_RUNNING)
            for j in range(CLOCK + width):
                out[write + j] = math.nan
            continue
        for j in range(CLOCK):
            out[write + j] = state[at + j]
        for j in range(width):
            if not math.isnan(values[read + j]):
                state[at + FLAGS_END + j] = values[read + j]
            out[write + CLOCK + j] = state[at + FLAGS_END + j]
        state[at + GAP] = 0
        if state[at + JOINED_LATE] != 0:
            quality[row] = max(quality[row], PARTIAL)


@kernel()
def earlier(
    paces: F64, shortest: float, least: float, most: float, state: F64, rows: int, slot: I32, values: F64,
    out: F64,
) -> None:  # fmt: skip
    """A row of `values` is a clock and one column, whose last value counts when the next batch begins."""
    for row in range(rows):
        at, read = slot[row] * (PACES + 1), row * (CLOCK + 1)
        value, last = values[read + CLOCK], state[at + PENDING]
        for k in range(PACES):
            if values[read + ROWS] == 0 and not math.isnan(last):
                state[at + k] += paces[k] * (min(max(last, least), most) - state[at + k])
            out[2 * PACES * row + k] = math.nan if math.isnan(value) else state[at + k]
            out[2 * PACES * row + PACES + k] = state[at + k] - value
        if not math.isnan(value):
            whole = values[read + ELAPSED] >= shortest and values[read + JOINED_LATE] == 0
            state[at + PENDING] = value if whole else math.nan


@kernel()
def either(width: int, rows: int, values: F64, out: F64) -> None:
    """A row of `values` is a switch, `width` columns for when it is 0, and as many for when it is not."""
    for row in range(rows):
        read = row * (1 + 2 * width)
        chosen = read + 1 + (width if values[read] > 0 else 0)
        for j in range(width):
            out[row * width + j] = values[chosen + j]
