"""Nearest neighbours by brute force. References are float32 and stored by column, so loops vectorise."""

import math

from tuyere.kernels import F32, F64, I32, inline, kernel

# What is done to a point before it is compared...
PLAIN, WHITENED, UNIT, RANKED = range(4)
# ...and how its differences from a reference add up.
SQUARES, HALF_SQUARES, SIZES, CUBES, LARGEST, DIFFERING, DIFFERING_NONZERO = range(7)

FARTHEST = 1e11  # the cubes of such differences still add up within a float32
CHUNK = 64
TAKEN = 2**31 - 1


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
        for i in range(count):  # without the outer abs this compiles to a masked store, which is slow
            sums[i] = abs(max(sums[i], abs(references[at + i] - value)))
    else:
        for i in range(count):
            sums[i] += references[at + i] != value
        if how == DIFFERING_NONZERO and value == 0:
            for i in range(count):
                sums[count + i] += references[at + i] == value


@inline
def least_of(keys: I32, start: int, stop: int) -> int:
    least = keys[start]
    for i in range(start, stop):
        least = min(least, keys[i])
    return int(least)


@inline
def first_of(keys: I32, start: int, stop: int, key: int) -> int:
    first = stop
    for i in range(start, stop):
        first = min(first, i if keys[i] == key else stop)
    return first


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
    sums: F32, keys: I32, least: I32, rows: int, points: F32, out: F64,
) -> None:  # fmt: skip
    """Writes the mean distance to the k nearest, and the mean of their targets.

    `sums` is room for 2 * count numbers, and `keys` is the same memory: floats that are not negative keep
    their order as integers, whose minimum is found without a branch. `least` holds each chunk's minimum.
    Of equally near references the earlier wins.
    """
    chunks = (count + CHUNK - 1) // CHUNK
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
        for chunk in range(chunks):
            least[chunk] = least_of(keys, chunk * CHUNK, min((chunk + 1) * CHUNK, count))
        for _ in range(k):
            key = least_of(least, 0, chunks)
            chunk = first_of(least, 0, chunks, key)
            start, stop = chunk * CHUNK, min((chunk + 1) * CHUNK, count)
            chosen = first_of(keys, start, stop, key)
            out[written] += distance(how, float(sums[chosen]), width)
            for j in range(outputs):
                out[written + 1 + j] += targets[chosen * outputs + j]
            keys[chosen] = TAKEN
            least[chunk] = least_of(keys, start, stop)
        for j in range(1 + outputs):
            out[written + j] /= k
