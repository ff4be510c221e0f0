"""Predictors made of weighted sums: linear models, networks and Gaussian units. NaN in gives NaN out."""

import math

from tuyere.kernels import F64, I32, inline, kernel

IDENTITY, RELU, SIGMOID, TANH = range(4)
CHUNK = 32  # rows worked on together, so that their scratch stays in the nearest cache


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
            scratch[at + i] = 0.0 if x < 0 else x
    elif activation != IDENTITY:
        gain = 2.0 if activation == TANH else 1.0
        for i in range(count):
            x = gain * scratch[at + i]
            small = decay(abs(x))
            scratch[at + i] = gain * (small if x < 0 else 1.0) / (1 + small) + (1 - gain)


@kernel(reorder=True)
def network(
    layers: int, sizes: I32, weights: F64, activation: int, widest: int, scratch: F64,
    rows: int, values: F64, out: F64,
) -> None:  # fmt: skip
    """`weights` has, for each unit of each layer, its bias and then a weight for each of its inputs.

    `scratch` holds two layers of CHUNK rows, a unit at a time.
    """
    width, outputs = sizes[0], sizes[layers]
    for first in range(0, rows, CHUNK):
        count = min(CHUNK, rows - first)
        source, sink, at = 0, widest * CHUNK, 0
        for row in range(count):
            for j in range(width):
                scratch[j * count + row] = values[(first + row) * width + j]
        for layer in range(layers):
            for unit in range(sizes[layer + 1]):
                for row in range(count):
                    total = weights[at]
                    for j in range(sizes[layer]):
                        total += weights[at + 1 + j] * scratch[source + j * count + row]
                    scratch[sink + unit * count + row] = total
                at += 1 + sizes[layer]
            if layer < layers - 1:
                activate(activation, scratch, sink, sizes[layer + 1] * count)
            source, sink = sink, source
        for row in range(count):
            for unit in range(outputs):
                out[(first + row) * outputs + unit] = scratch[source + unit * count + row]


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
