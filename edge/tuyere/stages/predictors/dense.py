"""Predictors made of weighted sums. A missing feature makes them give NaN, so `standardise` comes first."""

import math
from itertools import pairwise
from typing import Annotated, Literal

import msgspec
import numpy as np

from tuyere.block import Floats
from tuyere.kernels import dense
from tuyere.model import StageSpec
from tuyere.stages.predictors.predictor import Linked, Predictor

# Each is `lift + scale * f(gain * x)`, for a function f of the kernel's: f, gain, scale, lift.
ACTIVATIONS = {
    "identity": (dense.IDENTITY, 1, 1, 0),
    "relu": (dense.TWICE_RELU, 1, 0.5, 0),
    "sigmoid": (dense.TANH, 0.5, 0.5, 0.5),
    "tanh": (dense.TANH, 1, 1, 0),
}
MAX_UNITS = 50_000  # in one layer


class Standardise(Predictor):
    """(x - centre) * factor, kept within `bound` of 0. A missing feature is taken to be at its centre."""

    class Settings(msgspec.Struct, forbid_unknown_fields=True):
        bound: Annotated[float, msgspec.Meta(gt=0)] | None = None

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        self.width = in_width
        self.centre, self.factor = self.array("centre", in_width), self.array("factor", in_width)
        self.bound = self.settings(self.Settings).bound or math.inf
        self._kernel = dense.standardise.bind(in_width, self.centre, self.factor, self.bound)

    def predict(self, values: Floats, out: Floats) -> None:
        self._kernel(len(values), values, out)


class Linear(Predictor):
    """`weights` has a row for each output. It also averages other predictors, read side by side."""

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        self.weights = self.array("weights", None, in_width)
        self.width, self.link = len(self.weights), self.settings(Linked).link
        self.bias = self.array("bias", self.width)
        self._kernel = dense.linear.bind(in_width, self.width, self.weights, self.bias)

    def predict(self, values: Floats, out: Floats) -> None:
        self._kernel(len(values), values, out)


class Network(Predictor):
    """Arrays `layer0`, `layer1`, ... have a row for each unit: its bias, then its weights."""

    class Settings(Linked):
        activation: Literal["identity", "relu", "sigmoid", "tanh"] = "relu"  # of all layers but the last

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        settings = self.settings(self.Settings)
        self.link, self.activation = settings.link, settings.activation
        self.layers, sizes = [], [in_width]
        for depth in range(max(len(spec.arrays), 1)):
            self.layers.append(self.array(f"layer{depth}", None, 1 + sizes[-1]))
            sizes.append(len(self.layers[-1]))
        self.width, widest = sizes[-1], max(sizes)
        self.require(min(sizes) > 0 and widest <= MAX_UNITS, f"a layer lacks units, or has over {MAX_UNITS}")
        widest += -widest % dense.TILE
        function, gain, scale, lift = ACTIVATIONS[self.activation]
        layers = [layer.copy() for layer in self.layers]
        with np.errstate(all="ignore"):  # absurd weights give no number, which the known answers show
            for hidden, after in pairwise(layers):
                hidden *= gain
                after[:, 0] += lift * after[:, 1:].sum(axis=1)
                after[:, 1:] *= scale
            weights = np.concatenate([_tiled(layer) for layer in layers], dtype=np.float32)
        weights[np.abs(weights) < 1e-15] = 0  # those of dead units; subnormal products are slow
        self._kernel = dense.network.bind(
            np.array([function, widest, len(layers), *sizes], np.int32), weights,
            np.array(dense.TANH_FIT, np.float32), np.empty(2 * widest * dense.CHUNK, np.float32),
        )  # fmt: skip

    def predict(self, values: Floats, out: Floats) -> None:
        self._kernel(len(values), values, out)


def _tiled(layer: Floats) -> Floats:
    units, inputs, tile = len(layer), layer.shape[1] - 1, dense.TILE
    layer = np.pad(layer, ((0, -units % tile), (0, -inputs % tile)))
    groups = len(layer) // tile
    squares = layer[:, 1:].reshape(groups, tile, -1, tile).swapaxes(1, 2).reshape(groups, -1)
    return np.column_stack([layer[:, 0].reshape(groups, tile), squares]).ravel()


class Rbf(Predictor):
    """bias + tail . x + the sum over units of weight * exp(-|(x - centre) * sharpness|^2)."""

    width = 1

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        self.centres = self.array("centres", None, in_width)
        units = len(self.centres)
        self.sharpness, self.weights = self.array("sharpness", units, in_width), self.array("weights", units)
        self.tail, self.bias = self.array("tail", in_width), self.array("bias", 1)
        self._kernel = dense.rbf.bind(
            in_width, units, self.centres.T.copy(), self.sharpness.T.copy(), self.weights, self.tail,
            float(self.bias[0]), np.empty(units),
        )  # fmt: skip

    def predict(self, values: Floats, out: Floats) -> None:
        self._kernel(len(values), values, out)
