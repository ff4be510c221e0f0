"""What both methods learn from and give back, and how they are tested on flows that they did not see."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats
from tuyere.model import StageSpec

Mask = NDArray[np.bool_]
Labels = NDArray[np.int64]

FOLDS = 5
BLOCKS = 40  # of each class
IMPORTANCE_ROWS = 2000
ARRAY_BYTES = 300  # what the model file spends on an array besides its data


@dataclass(frozen=True)
class Examples:
    features: Floats
    labels: Labels
    weights: Floats  # how many flows each row stands for, relative to the mean
    classes: int
    normal: int
    seed: int

    def folds(self) -> Iterator[Mask]:
        """Each class is cut into blocks of neighbouring rows, since neighbours are often near copies."""
        fold = np.empty(len(self.labels), int)
        for label in range(self.classes):
            rows = np.flatnonzero(self.labels == label)
            fold[rows] = (np.arange(len(rows)) * min(BLOCKS, len(rows)) // len(rows) + label) % FOLDS
        return (fold == number for number in range(FOLDS))

    def fitted(self, estimator: Any, rows: Mask, features: Floats | None = None) -> Any:
        chosen = (self.features if features is None else features)[rows]
        weights = self.weights[rows] if np.ptp(self.weights) else None
        return estimator.fit(chosen, self.labels[rows], sample_weight=weights)

    def widened(self, estimator: Any, chances: Floats) -> Floats:
        """With a column for every class, including those too rare to be in the estimator's rows."""
        wide = np.zeros((len(chances), self.classes))
        wide[:, estimator.classes_] = chances
        return wide

    def importance(self, predict: Callable[[Floats], Floats], held: Mask, repeats: int) -> Floats:
        """For each feature, the accuracy that held-back rows lose when it is shuffled."""
        random = np.random.default_rng(self.seed)
        rows = random.permutation(np.flatnonzero(held))[:IMPORTANCE_ROWS]
        features, labels = self.features[rows], self.labels[rows]
        lost = np.full(features.shape[1], np.mean(predict(features).argmax(axis=1) == labels))
        for j in range(features.shape[1]):
            shuffled = np.tile(features, (repeats, 1))
            shuffled[:, j] = random.permutation(shuffled[:, j])
            lost[j] -= np.mean(predict(shuffled).argmax(axis=1) == np.tile(labels, repeats))
        return lost


class Fitted(NamedTuple):
    stages: list[StageSpec]  # from "features" to "chances"
    columns: list[int]  # the features that they read
    held_back: Floats  # each row's chances, from a model that did not see it
    importance: Floats
    description: str


def size_of(stages: list[StageSpec]) -> int:
    arrays = [array for stage in stages for array in stage.arrays.values()]
    return sum(len(zlib.compress(array.tobytes())) + ARRAY_BYTES for array in arrays)


def threshold_for(budget: float, normal_scores: Floats) -> float:
    """Even odds, or as much more as it takes to flag no more than `budget` of these normal flows."""
    return max(0.5, float(np.quantile(normal_scores, 1 - budget, method="higher")))
