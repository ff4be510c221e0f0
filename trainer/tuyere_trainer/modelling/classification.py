"""Weighted rows with classes, and how a classifier is fitted and tested on them."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats, RowNumbers
from tuyere_trainer.jobs import run_jobs
from tuyere_trainer.modelling.splits import Fold, Split
from tuyere_trainer.recipes.predictors import apply, estimator_spec

Labels = NDArray[np.int64]
Result = TypeVar("Result")

FOLDS = 5
BLOCKS = 40  # of each class
IMPORTANCE_ROWS = 2000
HEAVY_CELLS = 2_000_000  # features times classes, of all rows: work that repays starting processes


@dataclass(frozen=True)
class Examples:
    features: Floats
    labels: Labels
    weights: Floats  # how many rows each stands for, relative to the mean
    classes: int
    seed: int

    @cached_property
    def folds(self) -> list[Fold]:
        return Split.within(self.labels).interleaved(FOLDS, BLOCKS)

    def jobs(self, work: Callable[..., Result], jobs: Sequence[tuple[Any, ...]], what: str) -> list[Result]:
        """`work(self, *job)` for each job."""
        heavy = self.features.size * self.classes > HEAVY_CELLS
        return list(run_jobs(work, [(self, *job) for job in jobs], what, heavy=heavy))

    def fit(self, estimator: Any, rows: RowNumbers | slice = slice(None)) -> Any:
        """A fitted copy of a scikit-learn classifier."""
        weights = self.weights[rows] if np.ptp(self.weights) else None
        return deepcopy(estimator).fit(self.features[rows], self.labels[rows], sample_weight=weights)

    def with_every_class(self, estimator: Any, probabilities: Floats) -> Floats:
        """A class that is too rare to be in the estimator's rows gets a column of zeros."""
        wide = np.zeros((len(probabilities), self.classes))
        wide[:, estimator.classes_] = probabilities
        return wide

    def test(self, estimator: Any, fold: Fold, repeats: int = 0) -> tuple[Floats, Floats]:
        """The probabilities of the fold's test rows, and the features' importance if there are `repeats`."""
        fitted = self.fit(estimator, fold.train)
        spec = estimator_spec(fitted)

        def classify(features: Floats) -> Floats:
            """By the gateway's kernel, which is also the quicker."""
            return self.with_every_class(fitted, apply(spec, features))

        importance = self._permutation_importance(classify, fold.test, repeats) if repeats else np.zeros(0)
        return classify(self.features[fold.test]), importance

    def _permutation_importance(
        self, classify: Callable[[Floats], Floats], test: RowNumbers, repeats: int
    ) -> Floats:
        """For each feature, the accuracy that the test rows lose when it is shuffled."""
        random = np.random.default_rng(self.seed)
        rows = random.permutation(test)[:IMPORTANCE_ROWS]
        accuracy = np.mean(classify(self.features[rows]).argmax(axis=1) == self.labels[rows])
        repeated = np.tile(rows, repeats)
        shuffled = self.features[repeated]
        lost = []
        for column in shuffled.T:
            own = column.copy()
            random.shuffle(column)
            lost.append(accuracy - np.mean(classify(shuffled).argmax(axis=1) == self.labels[repeated]))
            column[:] = own
        return np.array(lost)
