"""An RBF network with distance-weighted k-means: Lim, Tan and Junoh, IJ-AI 8(1), 2019.

The first centre is a random row. Each next one is drawn with a probability in proportion to its squared
distance from those before it, and Lloyd's iterations follow. A Gaussian unit sits on each centre, and the
output is a weighted sum of the units. Here all units have one width and the weights come from ridge
regression, with the width and the penalty chosen by generalised cross-validation.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import qr, solve_triangular
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans, kmeans_plusplus

from tuyere.block import Floats
from tuyere.model import StageSpec
from tuyere.stages.predictors.rbf import rbf_spec

WIDTHS = 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0  # in units of the data's radius
PENALTIES = np.logspace(-14, 2, 9)
MOST_ROWS = 5000  # on which the units are placed; the weights are fitted to all


def place_centres(features: Floats, count: int, random: np.random.Generator) -> Floats:
    count = min(count, len(np.unique(features, axis=0)))
    # With one trial for each seed, k-means++ is the paper's rule.
    seeds, _ = kmeans_plusplus(features, count, random_state=random.integers(2**31), n_local_trials=1)
    return np.asarray(KMeans(count, init=seeds, n_init=1, max_iter=50).fit(features).cluster_centers_)


def activations(features: Floats, units: Floats) -> Floats:
    """`units` stacks the centres and the logarithms of their sharpness (1 / width) in each dimension."""
    centres = units[0]
    precision = np.exp(2 * units[1])
    squares = features**2 @ precision.T - 2 * features @ (centres * precision).T
    squares += (centres**2 * precision).sum(axis=1)
    return np.asarray(np.exp(-np.clip(squares, 0, 40)))


class OutputLayer:
    """Ridge regression on the units, a constant and, with a linear `tail`, the features themselves."""

    def __init__(self, features: Floats, target: Floats, units: Floats, penalty: float, tail: bool) -> None:
        self.units = units
        self.penalty = penalty
        self.activations = activations(features, units)
        design = np.column_stack([self.activations, *([features] if tail else []), np.ones(len(features))])
        penalised = np.vstack([design, np.sqrt(penalty) * np.eye(design.shape[1])])
        basis, upper = qr(penalised, mode="economic", check_finite=False)
        self.basis = basis[: len(features)]
        self.weights = solve_triangular(upper, self.basis.T @ target, check_finite=False)
        self.residuals = target - design @ self.weights
        self.squared_error = float(self.residuals @ self.residuals)
        self.degrees_of_freedom = float((self.basis**2).sum())


def best_width(
    features: Floats, target: Floats, centres: Floats, penalties: Floats, tail: bool
) -> OutputLayer:
    """Of every width and penalty, the pair with the least generalised cross-validation error."""
    radius = float(np.sqrt(features.var(axis=0).sum())) or 1.0
    choices = [np.stack([centres, np.full_like(centres, -np.log(width * radius))]) for width in WIDTHS]
    fits = (OutputLayer(features, target, units, each, tail) for units in choices for each in penalties)
    return min(fits, key=lambda fit: fit.squared_error / max(len(target) - fit.degrees_of_freedom, 1e-9) ** 2)


@dataclass(eq=False, repr=False)
class RbfNetwork(BaseEstimator):  # type: ignore[misc]
    """For standardised features and target."""

    centres: int = 10
    random_state: int = 0
    has_tail = False

    def place_units(
        self, features: Floats, target: Floats, random: np.random.Generator
    ) -> tuple[Floats, float]:
        """The units, and the penalty on their weights."""
        best = best_width(features, target, place_centres(features, self.centres, random), PENALTIES, False)
        return best.units, best.penalty

    def fit(self, features: Floats, target: Floats) -> Self:
        random = np.random.default_rng(self.random_state)
        sample = random.permutation(len(target))[:MOST_ROWS]
        self.units_, penalty = self.place_units(features[sample], target[sample], random)
        output = OutputLayer(features, target, self.units_, penalty, self.has_tail)
        self.weights_, tail, self.bias_ = np.split(output.weights, [self.units_.shape[1], -1])
        self.tail_ = tail if self.has_tail else np.zeros(features.shape[1])
        return self

    def predict(self, features: Floats) -> Floats:
        hidden = activations(features, self.units_)
        return np.asarray(hidden @ self.weights_ + features @ self.tail_ + self.bias_)

    @property
    def spec_(self) -> StageSpec:
        return rbf_spec(self.units_[0], np.exp(self.units_[1]), self.weights_, self.tail_, self.bias_)
