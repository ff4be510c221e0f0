"""Model selection: candidates predict rows that they did not see, and the one that errs least is chosen.

A recipe lists its candidates, simplest first, gets their predictions from `cross_validate`, scores each
as a `Trial`, and takes the `best`. One whose fits give more than predictions joins those by `out_of_fold`.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from tuyere.block import Floats
from tuyere_trainer.jobs import run_jobs
from tuyere_trainer.modelling.splits import Fold

Tried = TypeVar("Tried")
Plan = Sequence[Sequence[tuple[Any, ...]]]  # a candidate's jobs, by fold


@dataclass(frozen=True)
class Candidate:
    """A recipe adds what else its fits need to know."""

    name: str
    estimator: Any = None  # of scikit-learn, unfitted
    reads: Sequence[Any] = ()  # the columns that are its features


@dataclass(frozen=True)
class Trial(Generic[Tried]):
    candidate: Tried
    loss: float  # on held-back rows, with any handicap for a freer model. Lower is better
    details: Any = None  # what else the trial settled, such as a threshold


def cross_validate(
    predict: Callable[..., Floats],
    plans: Collection[Plan],
    folds: Sequence[Fold],
    rows: int,
    heavy: bool = False,
) -> list[Floats]:
    """Each candidate's out-of-fold predictions for all the `rows`: NaN where no fold tests one.

    A job has the arguments with which `predict` learns from a fold's `train` rows and predicts its `test`
    rows. Several jobs for one fold, as for several seeds, are averaged.
    """
    jobs = [job for plan in plans for copies in plan for job in copies]
    results = iter(list(run_jobs(predict, jobs, "models on held-back rows", heavy=heavy)))
    predictions = []
    for plan in plans:
        parts = [sum(next(results) / len(copies) for _ in copies) for copies in plan]
        predictions.append(out_of_fold(folds, parts, rows))
    return predictions


def out_of_fold(folds: Sequence[Fold], parts: Sequence[Any], rows: int) -> Floats:
    """What was predicted for each fold's test rows, in the order of all the `rows`."""
    whole = np.full((rows, *parts[0].shape[1:]), np.nan)
    for fold, part in zip(folds, parts, strict=True):
        whole[fold.test] = part
    return whole


def best(trials: Iterable[Trial[Tried]], tolerance: float = 0.0) -> Trial[Tried]:
    """The first whose loss is within `tolerance` of the least. A loss of NaN counts as the worst."""
    tried = list(trials)
    losses = np.nan_to_num([trial.loss for trial in tried], nan=np.inf, posinf=np.inf)
    return tried[int(np.argmax(losses <= losses.min() + tolerance))]
