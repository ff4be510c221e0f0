"""Predictors made of weighted sums: linear models, networks and Gaussian units. NaN in gives NaN out."""

import math

from tuyere.kernels import F64, I32, inline, kernel

IDENTITY, RELU, SIGMOID, TANH = range(4)
# The plan of a network. The number of features and of each layer's units follow from SIZES on.
ACTIVATION, WIDEST, LAYERS, SIZES = range(4)
TILE = 4
CHUNK = 64  # rows worked on together, so that their scratch stays in the nearest cache


@inline
def decay(x: float) -> float:
    """exp(-x) for x >= 0, to within 1e-14. Unlike a call to `exp`, a loop over this is vectorised."""
    t = (40.0 if x > 40.0 else x) * (-1 / 32)
    y = 1 / 720 + t * (1 / 5040 + t * (1 / 40_320 + t * (1 / 362_880)))
    y = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * y)))))
    y *= y
    y *= y
    y *= y
    y *= y
    return y * y


@kernel()
def standardise(width: int, centre: F64, factor: F64, bound: float, rows: int, values: F64, out: F64) -> None:
    """A missing value becomes 0, which is its centre, unless its whole row is missing."""
    for row in range(rows):
        at, usable = row * width, 0
        for j in range(width):
            x = (values[at + j] - centre[j]) * factor[j]
            finite = abs(x) < math.inf
            usable += finite
            out[at + j] = min(max(x, -bound), bound) if finite else 0.0
        if usable == 0:
            for j in range(width):
                out[at + j] = math.nan


@kernel(reorder=True)
def linear(width: int, outputs: int, weights: F64, bias: F64, rows: int, values: F64, out: F64) -> None:
    for row in range(rows):
        for unit in range(outputs):
            total = bias[unit]
            for j in range(width):
                total += weights[unit * width + j] * values[row * width + j]
            out[row * outputs + unit] = total


@kernel()
def softmax(width: int, rows: int, values: F64) -> None:
    """In place. A lone column is the log-odds of one class."""
    for row in range(rows):
        at = row * width
        top = values[at] if width > 1 else 0.0
        for j in range(width):
            top = max(top, values[at + j])
        total = 0.0 if width > 1 else math.exp(-top)
        for j in range(width):
            values[at + j] = math.exp(values[at + j] - top)
            total += values[at + j]
        for j in range(width):
            values[at + j] /= total


@inline
def activate(activation: int, scratch: F64, at: int, count: int) -> None:
    if activation == RELU:
        for i in range(count):
            x = scratch[at + i]
            scratch[at + i] = x * (x > 0)  # as a choice, this compiles to a masked store, which is slow
    elif activation != IDENTITY:
        gain = 2.0 if activation == TANH else 1.0
        for i in range(count):
            x = gain * scratch[at + i]
            small = decay(abs(x))
            scratch[at + i] = gain * (small if x < 0 else 1.0) / (1 + small) + (1 - gain)


@inline
def add_tile(w: F64, at: int, scratch: F64, source: int, sink: int, count: int) -> None:
    """Four inputs into four units. Its weights are read first, or each store would have them read again."""
    a0, a1, a2, a3 = w[at], w[at + 1], w[at + 2], w[at + 3]
    b0, b1, b2, b3 = w[at + 4], w[at + 5], w[at + 6], w[at + 7]
    c0, c1, c2, c3 = w[at + 8], w[at + 9], w[at + 10], w[at + 11]
    d0, d1, d2, d3 = w[at + 12], w[at + 13], w[at + 14], w[at + 15]
    for row in range(count):
        i, o = source + row, sink + row
        p, q, r, s = scratch[i], scratch[i + CHUNK], scratch[i + 2 * CHUNK], scratch[i + 3 * CHUNK]
        scratch[o] += a0 * p + a1 * q + a2 * r + a3 * s
        scratch[o + CHUNK] += b0 * p + b1 * q + b2 * r + b3 * s
        scratch[o + 2 * CHUNK] += c0 * p + c1 * q + c2 * r + c3 * s
        scratch[o + 3 * CHUNK] += d0 * p + d1 * q + d2 * r + d3 * s


@kernel(reorder=True)
def network(plan: I32, weights: F64, scratch: F64, rows: int, values: F64, out: F64) -> None:
    """`weights` has, for each TILE of units, their biases and then a square for each TILE of inputs.

    `scratch` holds two of the widest layer, with CHUNK rows to a unit.
    """
    layers = plan[LAYERS]
    width, outputs = plan[SIZES], plan[SIZES + layers]
    for first in range(0, rows, CHUNK):
        count = min(CHUNK, rows - first)
        source, sink, at = 0, plan[WIDEST] * CHUNK, 0
        for j in range(width + -width % TILE):
            for row in range(count):
                scratch[j * CHUNK + row] = values[(first + row) * width + j] if j < width else 0.0
        for layer in range(layers):
            for units in range(0, plan[SIZES + layer + 1], TILE):
                own = sink + units * CHUNK
                for unit in range(TILE):
                    bias = weights[at + unit]
                    for row in range(count):
                        scratch[own + unit * CHUNK + row] = bias
                at += TILE
                for j in range(0, plan[SIZES + layer], TILE):
                    add_tile(weights, at, scratch, source + j * CHUNK, own, count)
                    at += TILE * TILE
                for unit in range(TILE if layer < layers - 1 else 0):
                    activate(plan[ACTIVATION], scratch, own + unit * CHUNK, count)
            source, sink = sink, source
        for row in range(count):
            for unit in range(outputs):
                out[(first + row) * outputs + unit] = scratch[source + unit * CHUNK + row]


@kernel(reorder=True)
def rbf(
    width: int, units: int, centres: F64, sharpness: F64, weights: F64, tail: F64, bias: float, scratch: F64,
    rows: int, values: F64, out: F64,
) -> None:  # fmt: skip
    """`centres` and `sharpness` have a row for each feature. `scratch` has room for each unit."""
    for row in range(rows):
        total = bias
        for unit in range(units):
            scratch[unit] = 0.0
        for j in range(width):
            x = values[row * width + j]
            total += tail[j] * x
            for unit in range(units):
                apart = (x - centres[j * units + unit]) * sharpness[j * units + unit]
                scratch[unit] += apart * apart
        for unit in range(units):
            total += weights[unit] * decay(scratch[unit])
        out[row] = total
