"""Weighted sums of the features. It also averages other predictors, read side by side."""

import numpy as np
from numpy.typing import ArrayLike

from tuyere.kernels import F64, Array, kernel
from tuyere.model import StageSpec
from tuyere.stages import stage_spec
from tuyere.stages.predictors.predictor import LINKS, Linked, LinkName, Predictor, apply_link


@kernel(reorder=True)
def linear(
    weights: Array[F64, "outputs features"],
    bias: Array[F64, "outputs"],
    link: int,
    values: Array[F64, "rows features"],
    out: Array[F64, "rows outputs"],
) -> None:
    for row, features in enumerate(values):
        for output, total in enumerate(bias):
            for j in range(len(features)):
                total += weights[output, j] * features[j]
            out[row, output] = total
        apply_link(link, out[row])


class Linear(Predictor):
    settings: Linked

    def load(self) -> None:
        self.bind(linear, link=LINKS.index(self.settings.link))


def linear_spec(weights: ArrayLike, bias: ArrayLike = 0.0, link: LinkName = "identity") -> StageSpec:
    weights = np.array(weights, float, order="C")
    return stage_spec("linear", Linked(link), weights=weights, bias=np.full(len(weights), bias, float))
