"""Tries candidates on held-back rows, averages the good ones, and fits that average as stages."""

import logging
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from tuyere.block import Floats
from tuyere.model import StageSpec
from tuyere_trainer.recipes.predictors import apply, average, convert, standardise
from tuyere_trainer.recipes.regression.candidates import Candidate
from tuyere_trainer.recipes.regression.problem import Problem, Rows
from tuyere_trainer.recipes.regression.scale import Scale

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
        predicted[problem.tested] = 0
    for candidate, test, predicted in _fit_all(problem, candidates, held_back=True):
        predictions[candidate.name][test] += predicted / candidate.copies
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
    members: list[StageSpec] = []
    plain, rooted = {}, {}  # the share of each member, by its name
    for candidate, _, estimator in _fit_all(problem, chosen, held_back=False):
        reads = _reads(problem, candidate)
        if candidate.scaled:
            if reads not in scalers:
                features = _joined(problem.features, reads)
                scalers[reads] = _scaler(features, reads, f"{writes}.scaled{len(scalers)}")
            reads = (scalers[reads].writes,)
        members.append(convert(estimator, reads, f"{writes}.member{len(members)}"))
        (rooted if candidate.rooted else plain)[members[-1].writes] = (
            found.shares[candidate.name] / candidate.copies
        )
    scale, root = Scale.of(problem.target, False), Scale.of(problem.target, True)
    names, weights = list(plain), [share * scale.spread for share in plain.values()]
    if rooted:
        arrays = {"weights": root.spread * np.eye(len(rooted)), "bias": np.full(len(rooted), root.centre)}
        names.append(f"{writes}.squared")
        weights += rooted.values()
        members.append(
            StageSpec(
                kind="linear",
                reads=list(rooted),
                writes=names[-1],
                settings={"link": "square"},
                arrays=arrays,
            )
        )
    last = average(names, weights, writes)
    last.arrays["bias"] += scale.centre * sum(plain.values()) + root.origin * sum(rooted.values())
    return [*scalers.values(), *members, last]


def _reads(problem: Problem, candidate: Candidate) -> tuple[str, ...]:
    return tuple(candidate.reads or problem.features)


def _joined(features: Mapping[str, Floats], reads: Sequence[str]) -> Floats:
    return np.column_stack([features[reference] for reference in reads])


def _scaler(features: Floats, reads: Sequence[str], writes: str) -> StageSpec:
    spec = standardise(features, reads, writes)
    reach = np.nanmax(np.abs(apply(spec, features)), initial=0)
    spec.settings["bound"] = max(BOUND, min(float(reach), 4 * BOUND))
    return spec


def _fit_all(
    problem: Problem, candidates: Sequence[Candidate], held_back: bool
) -> Iterator[tuple[Candidate, Rows | None, Any]]:
    """For each copy of each candidate: its predictions for each fold, or else its estimator of all rows."""
    from joblib import Parallel, delayed

    @cache
    def matrix(reads: tuple[str, ...], scaled: bool, fold: int | None) -> Floats:
        raw = _joined(problem.features if fold is None else (problem.fold_features or ())[fold], reads)
        return np.nan_to_num(apply(_scaler(raw, reads, "scaled"), raw)) if scaled else raw

    everything = [(np.arange(len(problem.target)), None)]
    labels, jobs, cells = [], [], 0
    for candidate in candidates:
        for fold, (train, test) in enumerate(problem.folds if held_back else everything):
            own = fold if held_back and problem.fold_features else None
            features = matrix(_reads(problem, candidate), candidate.scaled, own)
            for seed in range(problem.seed, problem.seed + candidate.copies):
                rows = train
                if candidate.most_rows and len(train) > candidate.most_rows:
                    rows = np.sort(np.random.default_rng(seed).choice(train, candidate.most_rows, False))
                weights = None if problem.weights is None else problem.weights_of(rows)
                labels.append((candidate, test))
                jobs.append(delayed(_fit)(candidate, seed, features, problem.target, weights, rows, test))
                cells += len(rows) * features.shape[1]
    workers = -1 if cells > WORTH_WORKERS and len(jobs) > 1 else 1
    said = time.monotonic()
    for done, result in enumerate(Parallel(workers, return_as="generator")(jobs)):
        if time.monotonic() - said > PROGRESS_SECONDS:
            log.info("Fitted %d of %d models (%s).", done + 1, len(jobs), labels[done][0].name)
            said = time.monotonic()
        yield *labels[done], result


def _fit(
    candidate: Candidate, seed: int, features: Floats, target: Floats, weights: Floats | None, train: Rows,
    test: Rows | None,
) -> Any:  # fmt: skip
    from sklearn.base import clone
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits

    estimator, scale = clone(candidate.estimator), Scale.of(target, candidate.rooted)
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=seed)
    known = features[train]
    known[:, np.isnan(known).all(axis=0)] = 0  # boosting cannot bin an empty column
    # One thread, so that a model does not depend on the number of cores.
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        estimator.fit(
            known, scale.forth(target[train]), **{} if weights is None else {"sample_weight": weights}
        )
        return estimator if test is None else scale.back(estimator.predict(features[test]))
