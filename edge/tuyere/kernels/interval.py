"""Puts an interval round a prediction, and marks rows unlike those it was fitted on."""

import math

from tuyere.kernels import F64, I8, kernel
from tuyere.quality import MISSING, OUTSIDE_TRAINING_RANGE, WARMING_UP


@kernel()
def interval(
    count: int, knots: F64, below: F64, above: F64, floor: float, ceiling: float, by: int, watched: int,
    least: F64, most: F64, rows: int, values: F64, quality: I8, out: F64,
) -> None:  # fmt: skip
    """A row of `values` is the prediction, with `by` what the knots lie along, and the watched columns."""
    for row in range(rows):
        at = row * (1 + by + watched)
        value = values[at]
        if quality[row] >= WARMING_UP or not math.isfinite(value):
            out[3 * row] = out[3 * row + 1] = out[3 * row + 2] = math.nan
            if quality[row] < WARMING_UP:
                quality[row] = MISSING
            continue
        for j in range(watched):
            if values[at + 1 + by + j] < least[j] or values[at + 1 + by + j] > most[j]:
                quality[row] = max(quality[row], OUTSIDE_TRAINING_RANGE)
        value = min(max(value, floor), ceiling)
        left, place = 0, values[at + 1] if by else value
        while left + 1 < count and knots[left + 1] <= place:
            left += 1
        down, up = below[left], above[left]
        if left + 1 < count and place > knots[left]:
            along = (place - knots[left]) / (knots[left + 1] - knots[left])
            down += along * (below[left + 1] - down)
            up += along * (above[left + 1] - up)
        out[3 * row] = value
        out[3 * row + 1] = max(value - down, floor)
        out[3 * row + 2] = min(value + up, ceiling)
