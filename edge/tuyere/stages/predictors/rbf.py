"""An RBF network: bias + tail . x + the sum over units of weight * exp(-|(x - centre) * sharpness|^2)."""

import numpy as np

from tuyere.block import Floats
from tuyere.kernels import F64, Array, inline, kernel
from tuyere.model import StageSpec
from tuyere.stages import stage_spec
from tuyere.stages.predictors.predictor import Predictor


@inline
def decay(x: float) -> float:
    """exp(-x) for x >= 0, to within 1e-14. Unlike a call to `exp`, a loop over this is vectorised."""
    t = (40.0 if x > 40.0 else x) * (-1 / 32)
    y = 1 / 720 + t * (1 / 5040 + t * (1 / 40_320 + t * (1 / 362_880)))
    y = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * y)))))
    for _ in range(5):
        y *= y
    return y


@kernel(reorder=True)
def rbf(
    centres: Array[F64, "features units"],
    sharpness: Array[F64, "features units"],
    weights: Array[F64, "units"],
    tail: Array[F64, "features"],
    bias: Array[F64, 1],
    squares: Array[F64, "units"],
    values: Array[F64, "rows features"],
    out: Array[F64, "rows"],
) -> None:
    units = len(weights)
    for row, features in enumerate(values):
        total = bias[0]
        for unit in range(units):
            squares[unit] = 0.0
        for j, x in enumerate(features):
            total += tail[j] * x
            for unit in range(units):
                offset = (x - centres[j, unit]) * sharpness[j, unit]
                squares[unit] += offset * offset
        for unit in range(units):
            total += weights[unit] * decay(squares[unit])
        out[row] = total


class Rbf(Predictor):
    def load(self) -> None:
        # Turned, so that the kernel's inner loop runs along the units.
        centres = self.array("centres", None, self.in_width).T.copy()
        sharpness = self.array("sharpness", None, self.in_width).T.copy()
        self.bind(rbf, centres=centres, sharpness=sharpness, squares=np.empty(centres.shape[1]))


def rbf_spec(centres: Floats, sharpness: Floats, weights: Floats, tail: Floats, bias: Floats) -> StageSpec:
    return stage_spec("rbf", centres=centres, sharpness=sharpness, weights=weights, tail=tail, bias=bias)
