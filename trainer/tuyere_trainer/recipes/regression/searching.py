"""Tries candidates on held-back rows, averages the good ones, and fits that average as stages."""

import logging
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuyere.block import Floats
from tuyere.model import StageSpec
from tuyere_trainer.recipes.predictors import apply, average, convert, standardise
from tuyere_trainer.recipes.regression.candidates import Candidate
from tuyere_trainer.recipes.regression.problem import Problem, Rows

log = logging.getLogger(__name__)

BOUND = 8.0  # deviations; a wild reading can push a linear model or a network no further
ROUNDS = 10  # of averaging, so weights are tenths
WORTH_A_MEMBER = 0.002  # the share of the error that one more model must remove
WORTH_WORKERS = 200_000  # cells times fits; less is done before other processes have started
PROGRESS_SECONDS = 5.0


@dataclass(frozen=True)
class Search:
    """Predictions have an entry for each row, which is NaN where no fold tests it."""

    candidates: Sequence[Candidate]
    predictions: Mapping[str, Floats]  # by candidate
    shares: Mapping[str, float]  # of the candidates in the average

    @property
    def predicted(self) -> Floats:
        return np.asarray(sum(share * self.predictions[name] for name, share in self.shares.items()))


def search(problem: Problem, candidates: Sequence[Candidate], earlier: Search | None = None) -> Search:
    """The candidates of an `earlier` search of the same rows compete too, and are not fitted again."""
    predictions = {candidate.name: np.full(len(problem.target), np.nan) for candidate in candidates}
    for predicted in predictions.values():
        predicted[problem.tested] = problem.target.mean()
    for candidate, test, predicted in _fit_all(problem, candidates, problem.folds):
        predictions[candidate.name][test] += predicted * _spread(problem) / candidate.copies
    if earlier:
        candidates, predictions = [*earlier.candidates, *candidates], {**earlier.predictions, **predictions}
    return Search(candidates, predictions, choose_shares(problem, predictions))


def choose_shares(problem: Problem, predictions: Mapping[str, Floats]) -> dict[str, float]:
    """Again and again, add the candidate that most improves the average (Caruana's ensemble selection)."""
    chosen: list[str] = []
    total = np.zeros(len(problem.target))
    for count in range(1, ROUNDS + 1):
        errors = {
            name: problem.error((total + predicted) / count) * (1 + WORTH_A_MEMBER * (name not in chosen))
            for name, predicted in predictions.items()
        }
        chosen.append(min(errors, key=lambda name: np.nan_to_num(errors[name], nan=np.inf)))
        total += predictions[chosen[-1]]
    return {name: chosen.count(name) / ROUNDS for name in dict.fromkeys(chosen)}


def fit_stages(problem: Problem, found: Search, writes: str = "predicted") -> list[StageSpec]:
    """Fit the average to all rows. The last of the stages writes the prediction, as one column."""
    chosen = [candidate for candidate in found.candidates if candidate.name in found.shares]
    scalers: dict[tuple[str, ...], StageSpec] = {}
    members, weights = [], []
    for candidate, _, estimator in _fit_all(problem, chosen, [(np.arange(len(problem.target)), None)]):
        reads = _reads(problem, candidate)
        if candidate.scaled:
            if reads not in scalers:
                scalers[reads] = _scaler(problem, reads, f"{writes}.scaled{len(scalers)}")
            reads = (scalers[reads].writes,)
        members.append(convert(estimator, reads, f"{writes}.member{len(members)}"))
        weights.append(found.shares[candidate.name] * _spread(problem) / candidate.copies)
    last = average([member.writes for member in members], weights, writes)
    last.arrays["bias"] += problem.target.mean()
    return [*scalers.values(), *members, last]


def _spread(problem: Problem) -> float:
    return float(problem.target.std()) or 1.0


def _reads(problem: Problem, candidate: Candidate) -> tuple[str, ...]:
    return tuple(candidate.reads or problem.features)


def _joined(problem: Problem, reads: Sequence[str]) -> Floats:
    return np.column_stack([problem.features[reference] for reference in reads])


def _scaler(problem: Problem, reads: Sequence[str], writes: str) -> StageSpec:
    features = _joined(problem, reads)
    spec = standardise(features, reads, writes)
    reach = np.nanmax(np.abs(apply(spec, features)), initial=0)
    spec.settings["bound"] = max(BOUND, min(float(reach), 4 * BOUND))
    return spec


def _fit_all(
    problem: Problem, candidates: Sequence[Candidate], folds: Sequence[tuple[Rows, Rows | None]]
) -> Iterator[tuple[Candidate, Rows | None, Any]]:
    """Each copy of each candidate on each fold: its predictions or, with no rows to test, its estimator."""
    from joblib import Parallel, delayed

    matrices = {}
    for reads, scaled in dict.fromkeys((_reads(problem, c), c.scaled) for c in candidates):
        raw = _joined(problem, reads)
        matrices[reads, scaled] = np.nan_to_num(apply(_scaler(problem, reads, "_"), raw)) if scaled else raw
    target = (problem.target - problem.target.mean()) / _spread(problem)
    labels, jobs, cells = [], [], 0
    for candidate in candidates:
        features = matrices[_reads(problem, candidate), candidate.scaled]
        for train, test in folds:
            for seed in range(problem.seed, problem.seed + candidate.copies):
                rows = train
                if candidate.most_rows and len(train) > candidate.most_rows:
                    rows = np.sort(np.random.default_rng(seed).choice(train, candidate.most_rows, False))
                weights = None if problem.weights is None else problem.weights_of(rows)
                labels.append((candidate, test))
                jobs.append(delayed(_fit)(candidate.estimator, seed, features, target, weights, rows, test))
                cells += len(rows) * features.shape[1]
    workers = -1 if cells > WORTH_WORKERS and len(jobs) > 1 else 1
    said = time.monotonic()
    for done, result in enumerate(Parallel(workers, return_as="generator")(jobs)):
        if time.monotonic() - said > PROGRESS_SECONDS:
            log.info("Fitted %d of %d models (%s).", done + 1, len(jobs), labels[done][0].name)
            said = time.monotonic()
        yield *labels[done], result


def _fit(
    estimator: Any, seed: int, features: Floats, target: Floats, weights: Floats | None, train: Rows,
    test: Rows | None,
) -> Any:  # fmt: skip
    from sklearn.base import clone
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits

    estimator = clone(estimator)
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=seed)
    known = features[train]
    known[:, np.isnan(known).all(axis=0)] = 0  # boosting cannot bin an empty column
    # One thread, so that a model does not depend on the number of cores.
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        estimator.fit(known, target[train], **{} if weights is None else {"sample_weight": weights})
        return estimator if test is None else estimator.predict(features[test])
