"""Nearest neighbours by brute force. References are float32 and stored by column, so loops vectorise."""

import math

from tuyere.kernels import F32, F64, I32, inline, kernel

# What is done to a point before it is compared...
PLAIN, WHITENED, UNIT, RANKED = range(4)
# ...and how its differences from a reference add up.
SQUARES, HALF_SQUARES, SIZES, CUBES, LARGEST, DIFFERING, DIFFERING_NONZERO = range(7)

FARTHEST = 1e11  # the cubes of such differences still add up within a float32
CHUNK = 64


@kernel(reorder=True)
def transform(
    width: int,
    form: int,
    offset: F64,
    scale: F64,
    whitening: F64,
    work: F64,
    rows: int,
    values: F64,
    out: F32,
) -> None:
    """A row with any value missing gets NaN in its first column."""
    for row in range(rows):
        first, whole, squares = row * width, True, 0.0
        for j in range(width):
            whole = whole and math.isfinite(values[first + j])
            work[j] = min(max((values[first + j] - offset[j]) * scale[j], -FARTHEST), FARTHEST)
        for j in range(width):
            value = work[j] if form in (PLAIN, UNIT) else 0.0
            if form == WHITENED:
                for i in range(width):
                    value += whitening[j * width + i] * work[i]
            elif form == RANKED:  # ties share their ranks, and the ranks' mean is 0
                for i in range(width):
                    value += int(values[first + i] < values[first + j])
                    value -= int(values[first + i] > values[first + j])
            work[width + j] = value
            squares += value * value
        size = math.sqrt(squares) if form >= UNIT and squares > 0 else 1.0
        for j in range(width):
            out[first + j] = min(max(work[width + j] / size, -FARTHEST), FARTHEST)
        if not whole:
            out[first] = math.nan


@inline
def add_squares(count: int, width: int, references: F32, points: F32, first: int, sums: F32) -> None:
    """The commonest case takes four columns in a pass."""
    for j in range(0, width - 3, 4):
        a, b, c, d = points[first + j], points[first + j + 1], points[first + j + 2], points[first + j + 3]
        at = j * count
        for i in range(count):
            p, q = references[at + i] - a, references[at + count + i] - b
            r, s = references[at + 2 * count + i] - c, references[at + 3 * count + i] - d
            sums[i] += p * p + q * q + r * r + s * s
    for j in range(width - width % 4, width):
        a = points[first + j]
        for i in range(count):
            p = references[j * count + i] - a
            sums[i] += p * p


@inline
def add_column(count: int, how: int, references: F32, at: int, value: float, sums: F32) -> None:
    if how == SIZES:
        for i in range(count):
            sums[i] += abs(references[at + i] - value)
    elif how == CUBES:
        for i in range(count):
            size = abs(references[at + i] - value)
            sums[i] += size * size * size
    elif how == LARGEST:
        for i in range(count):
            size = abs(references[at + i] - value)
            sums[i] = size if size > sums[i] else sums[i]
    else:
        for i in range(count):
            sums[i] += references[at + i] != value
        if how == DIFFERING_NONZERO and value == 0:
            for i in range(count):
                sums[count + i] += references[at + i] == value


@inline
def choose(count: int, k: int, sums: F32, best: F32, chosen: I32) -> None:
    """The k least, in order; the earlier of equals wins. Most chunks hold none, which is quick to see."""
    for place in range(k):
        best[place], chosen[place] = math.inf, 0
    worst = best[k - 1]
    for start in range(0, count, CHUNK):
        nearer = False
        for i in range(CHUNK):
            nearer |= sums[start + i] < worst
        for i in range(start, min(start + CHUNK, count) if nearer else start):
            if sums[i] < worst:
                place = k - 1
                while place > 0 and best[place - 1] > sums[i]:
                    best[place], chosen[place] = best[place - 1], chosen[place - 1]
                    place -= 1
                best[place], chosen[place] = sums[i], i
                worst = best[k - 1]


@inline
def distance(how: int, total: float, width: int) -> float:
    if how == SQUARES:
        return math.sqrt(total)
    if how == CUBES:
        return float(total ** (1 / 3))
    return total / (2 if how == HALF_SQUARES else width if how == DIFFERING else 1)


@kernel(reorder=True)
def nearest(
    count: int, width: int, k: int, how: int, references: F32, outputs: int, targets: F32,
    sums: F32, best: F32, chosen: I32, rows: int, points: F32, out: F64,
) -> None:  # fmt: skip
    """Writes the mean distance to the k nearest, and the mean of their targets.

    `sums` is room for 2 * count + CHUNK numbers.
    """
    for row in range(rows):
        first, written = row * width, row * (1 + outputs)
        whole = not math.isnan(points[first])
        for j in range(1 + outputs):
            out[written + j] = 0.0 if whole else math.nan
        if not whole:
            continue
        for i in range(2 * count if how == DIFFERING_NONZERO else count):
            sums[i] = 0
        if how <= HALF_SQUARES:
            add_squares(count, width, references, points, first, sums)
        else:
            for j in range(width):
                add_column(count, how, references, j * count, points[first + j], sums)
        if how == DIFFERING_NONZERO:
            for i in range(count):
                sums[i] /= max(width - sums[count + i], 1.0)
        choose(count, k, sums, best, chosen)
        for place in range(k):
            out[written] += distance(how, float(best[place]), width)
            for j in range(outputs):
                out[written + 1 + j] += targets[chosen[place] * outputs + j]
        for j in range(1 + outputs):
            out[written + j] /= k
