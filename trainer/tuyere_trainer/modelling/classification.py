"""Weighted rows with classes, and how a classifier is fitted and tested on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats
from tuyere.stages import build_stage
from tuyere.stages.predictors.predictor import Predictor
from tuyere_trainer.jobs import run_jobs
from tuyere_trainer.modelling.groups import RowNumbers
from tuyere_trainer.modelling.search import out_of_fold
from tuyere_trainer.modelling.splits import Fold, Split
from tuyere_trainer.recipes.predictors import convert

Labels = NDArray[np.int64]
Classifier = Callable[[Floats], Floats]  # from features to each class's probability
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

    @property
    def rows(self) -> RowNumbers:
        return np.arange(len(self.labels))

    @cached_property
    def folds(self) -> list[Fold]:
        return Split.within(self.labels).interleaved(FOLDS, BLOCKS)

    def jobs(self, work: Callable[..., Result], jobs: Sequence[tuple[Any, ...]], what: str) -> list[Result]:
        """`work(self, *job)` for each job."""
        heavy = len(jobs) > 1 and self.features.size * self.classes > HEAVY_CELLS
        return list(run_jobs(work, [(self, *job) for job in jobs], what, heavy=heavy))

    def cross_predict(self, predict: Callable[..., Floats], *settings: Any) -> Floats:
        """`predict(self, fold, *settings)` for each fold's test rows, in the order of the rows."""
        parts = self.jobs(predict, [(fold, *settings) for fold in self.folds], "parts")
        return out_of_fold(self.folds, parts, len(self.labels))

    def fit(self, estimator: Any, rows: RowNumbers) -> Any:
        weights = self.weights[rows] if np.ptp(self.weights) else None
        return estimator.fit(self.features[rows], self.labels[rows], sample_weight=weights)

    def widened(self, estimator: Any, probabilities: Floats) -> Floats:
        """With a column for every class, including those too rare to be in the estimator's rows."""
        wide = np.zeros((len(probabilities), self.classes))
        wide[:, estimator.classes_] = probabilities
        return wide

    def classifier(self, estimator: Any) -> Classifier:
        """A fitted estimator as the gateway's kernel runs it, which is also the quicker."""
        stage = build_stage(convert(estimator, [], ""), estimator.n_features_in_)
        assert isinstance(stage, Predictor)

        def classify(features: Floats) -> Floats:
            out = np.empty((len(features), stage.width))
            stage.apply(np.ascontiguousarray(features), out)
            return self.widened(estimator, out)

        return classify

    def permutation_importance(self, classify: Classifier, test: RowNumbers, repeats: int) -> Floats:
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
