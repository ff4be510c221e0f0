"""A multilayer perceptron. Arrays `layer0`, `layer1`, ... have a row for each unit: its bias, then weights.

The kernel takes a chunk of rows through one tile of weights at a time, so that its loops run along the rows
and are vectorised. Sums are in single precision, and in a fixed order, so that a row's answer does not depend
on its place in the block.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

from tuyere.block import Floats
from tuyere.kernels import F32, F64, I64, Array, inline, kernel
from tuyere.model import StageSpec
from tuyere.stages import stage_spec
from tuyere.stages.predictors.predictor import LINKS, Linked, LinkName, Predictor, apply_link

MAX_UNITS = 50_000  # in one layer
TILE = 4  # units in a group
CHUNK = 64  # rows worked on together, so that their scratch stays in the nearest cache

IDENTITY, TWICE_RELU, TANH = range(3)
# Each is `lift + scale * f(gain * x)`, for a function f of the kernel's: f, gain, scale, lift.
ACTIVATIONS = {
    "identity": (IDENTITY, 1, 1, 0),
    "relu": (TWICE_RELU, 1, 0.5, 0),
    "sigmoid": (TANH, 0.5, 0.5, 0.5),
    "tanh": (TANH, 1, 1, 0),
}
# Up to TANH_LIMIT, tanh(x) is within 1e-7 of x P(x^2) / Q(x^2). Python's own floats would make sums double.
TANH_LIMIT = np.float32(9)
P = tuple(np.array([1, 1.33803144e-1, 3.49475451e-3, 2.05960173e-5, 1.33379591e-8], np.float32))
Q = tuple(np.array([1, 4.67136318e-1, 2.58737775e-2, 3.28429813e-4, 7.76941925e-7], np.float32))

Activation = Literal["identity", "relu", "sigmoid", "tanh"]


class NetworkSettings(Linked):
    activation: Activation = "relu"  # of all layers but the last


@inline
def activate(function: int, unit: F32, lanes: int) -> None:
    if function == TWICE_RELU:
        for row in range(lanes):
            unit[row] += abs(unit[row])
    elif function == TANH:
        for row in range(lanes):
            x = TANH_LIMIT if unit[row] > TANH_LIMIT else unit[row]
            x = -TANH_LIMIT if x < -TANH_LIMIT else x
            s = x * x
            above = P[0] + s * (P[1] + s * (P[2] + s * (P[3] + s * P[4])))
            below = Q[0] + s * (Q[1] + s * (Q[2] + s * (Q[3] + s * Q[4])))
            unit[row] = x * above / below


@inline
def add_tile(tile: F32, inputs: F32, units: F32, lanes: int) -> None:
    """Its weights are read first, or each store would have them read again."""
    a0, a1, a2, a3 = tile[0]
    b0, b1, b2, b3 = tile[1]
    c0, c1, c2, c3 = tile[2]
    d0, d1, d2, d3 = tile[3]
    for row in range(lanes):
        p, q, r, s = inputs[0, row], inputs[1, row], inputs[2, row], inputs[3, row]
        units[0, row] += a0 * p + a1 * q + a2 * r + a3 * s
        units[1, row] += b0 * p + b1 * q + b2 * r + b3 * s
        units[2, row] += c0 * p + c1 * q + c2 * r + c3 * s
        units[3, row] += d0 * p + d1 * q + d2 * r + d3 * s


@kernel
def network(
    groups: Array[I64, "levels"],  # of the features, and then of each layer's units
    biases: Array[F32, "all_groups", TILE],  # these two are in the order of their use
    tiles: Array[F32, "all_tiles", TILE, TILE],
    function: int,
    link: int,
    scratch: Array[F32, 2, "widest", TILE, CHUNK],
    values: Array[F64, "rows features"],
    out: Array[F64, "rows outputs"],
) -> None:
    for first in range(0, len(values), CHUNK):
        count = min(CHUNK, len(values) - first)
        lanes = count if count < 3 else count + -count % 8  # whole vectors are quicker than their parts
        source = scratch[0]
        sink = scratch[1]
        for j in range(groups[0] * TILE):
            feature = source[j // TILE, j % TILE]
            for row in range(lanes):
                feature[row] = 0
            for row in range(count if j < len(values[first]) else 0):
                feature[row] = values[first + row, j]
        next_bias = next_tile = 0
        for level in range(1, len(groups)):
            for group in range(groups[level]):
                units = sink[group]
                for unit, bias in enumerate(biases[next_bias]):
                    for row in range(lanes):
                        units[unit, row] = bias
                next_bias += 1
                for earlier in range(groups[level - 1]):
                    add_tile(tiles[next_tile], source[earlier], units, lanes)
                    next_tile += 1
                if level < len(groups) - 1:
                    for unit in range(TILE):
                        activate(function, units[unit], lanes)
            source, sink = sink, source
        for row in range(count):
            outputs = out[first + row]
            for j in range(len(outputs)):
                outputs[j] = source[j // TILE, j % TILE, row]
            apply_link(link, outputs)


class Network(Predictor):
    settings: NetworkSettings

    def load(self) -> None:
        layers = []
        sizes = [self.in_width]
        for depth in range(max(len(self.spec.arrays), 1)):
            layers.append(self.array(f"layer{depth}", None, 1 + sizes[-1]).copy())
            sizes.append(len(layers[-1]))
        self.require(
            0 < min(sizes) <= max(sizes) <= MAX_UNITS, f"a layer lacks units, or has over {MAX_UNITS}"
        )
        function, gain, scale, lift = ACTIVATIONS[self.settings.activation]
        with np.errstate(all="ignore"):  # absurd weights give no number, which the known answers show
            for hidden, after in pairwise(layers):
                hidden *= gain
                after[:, 0] += lift * after[:, 1:].sum(axis=1)
                after[:, 1:] *= scale
            biases, tiles = map(np.concatenate, zip(*map(_tiled, layers), strict=True))
        groups = (np.array(sizes, np.int64) + TILE - 1) // TILE
        self.bind(
            network,
            {"outputs": sizes[-1]},
            groups=groups,
            biases=biases,
            tiles=tiles,
            function=function,
            link=LINKS.index(self.settings.link),
            scratch=np.empty((2, groups.max(), TILE, CHUNK), np.float32),
        )


def _tiled(layer: Floats) -> tuple[F32, F32]:
    """Its biases and its tiles, with zeros to fill the last groups."""
    units, inputs = layer[:, 1:].shape
    single = np.pad(layer, ((0, -units % TILE), (0, -inputs % TILE))).astype(np.float32)
    single[np.abs(single) < 1e-15] = 0  # those of dead units; subnormal products are slow
    tiles = single[:, 1:].reshape(len(single) // TILE, TILE, -1, TILE).swapaxes(1, 2)
    return single[:, 0].reshape(-1, TILE), tiles.reshape(-1, TILE, TILE)


def network_spec(layers: Sequence[Floats], activation: Activation, link: LinkName = "identity") -> StageSpec:
    arrays = {f"layer{depth}": np.ascontiguousarray(layer, float) for depth, layer in enumerate(layers)}
    return stage_spec("network", NetworkSettings(link, activation), **arrays)
