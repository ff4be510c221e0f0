"""What both methods learn from and give back, and how they are tested on flows that they did not see."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats
from tuyere.model import StageSpec
from tuyere.stages import build_stage
from tuyere.stages.predictors.predictor import Predictor
from tuyere_trainer.jobs import run_jobs
from tuyere_trainer.recipes.predictors import convert

Mask = NDArray[np.bool_]
Labels = NDArray[np.int64]
Result = TypeVar("Result")

FOLDS = 5
BLOCKS = 40  # of each class
IMPORTANCE_ROWS = 2000
HEAVY_CELLS = 2_000_000  # features times classes, of all rows: work that repays starting processes
ARRAY_BYTES = 300  # what the model file spends on an array besides its data


@dataclass(frozen=True)
class Examples:
    features: Floats
    labels: Labels
    weights: Floats  # how many flows each row stands for, relative to the mean
    classes: int
    normal: int
    seed: int

    def folds(self) -> list[Mask]:
        """Each class is cut into blocks of neighbouring rows, since neighbours are often near copies."""
        fold = np.empty(len(self.labels), int)
        for label in range(self.classes):
            rows = np.flatnonzero(self.labels == label)
            fold[rows] = (np.arange(len(rows)) * min(BLOCKS, len(rows)) // len(rows) + label) % FOLDS
        return [fold == number for number in range(FOLDS)]

    def jobs(self, work: Callable[..., Result], jobs: Sequence[tuple[Any, ...]], what: str) -> list[Result]:
        """`work(self, *job)` for each job."""
        heavy = len(jobs) > 1 and self.features.size * self.classes > HEAVY_CELLS
        return list(run_jobs(work, [(self, *job) for job in jobs], what, heavy=heavy))

    def held_back(self, parts: Sequence[Floats]) -> Floats:
        """What was found for each fold, in the order of the rows."""
        whole = np.empty((len(self.labels), parts[0].shape[1]))
        for held, part in zip(self.folds(), parts, strict=True):
            whole[held] = part
        return whole

    def fitted(self, estimator: Any, rows: Mask, features: Floats | None = None) -> Any:
        chosen = (self.features if features is None else features)[rows]
        weights = self.weights[rows] if np.ptp(self.weights) else None
        return estimator.fit(chosen, self.labels[rows], sample_weight=weights)

    def widened(self, estimator: Any, chances: Floats) -> Floats:
        """With a column for every class, including those too rare to be in the estimator's rows."""
        wide = np.zeros((len(chances), self.classes))
        wide[:, estimator.classes_] = chances
        return wide

    def predictor(self, estimator: Any) -> Callable[[Floats], Floats]:
        """Each class's chance as the gateway's kernel gives it, which is also the quicker."""
        stage = build_stage(convert(estimator, [], ""), estimator.n_features_in_)
        assert isinstance(stage, Predictor)

        def predict(features: Floats) -> Floats:
            out = np.empty((len(features), stage.width))
            stage.apply(np.ascontiguousarray(features), out)
            return self.widened(estimator, out)

        return predict

    def importance(self, predict: Callable[[Floats], Floats], held: Mask, repeats: int) -> Floats:
        """For each feature, the accuracy that held-back rows lose when it is shuffled."""
        random = np.random.default_rng(self.seed)
        rows = random.permutation(np.flatnonzero(held))[:IMPORTANCE_ROWS]
        features, labels = self.features[rows], self.labels[rows]
        lost = np.full(features.shape[1], np.mean(predict(features).argmax(axis=1) == labels))
        shuffled, labels = np.tile(features, (repeats, 1)), np.tile(labels, repeats)
        for j, column in enumerate(shuffled.T):
            own = column.copy()
            random.shuffle(column)
            lost[j] -= np.mean(predict(shuffled).argmax(axis=1) == labels)
            column[:] = own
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
