"""What each method tries."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tuyere_trainer.recipes.regression import (
    Candidate,
    Problem,
    Search,
    boosted,
    forest,
    linear,
    network,
    search,
)
from tuyere_trainer.recipes.regression.candidates import SHRINKAGE
from tuyere_trainer.recipes.regression.screening import with_most_telling
from tuyere_trainer.recipes.softsensor.averaging import lasting_shares
from tuyere_trainer.recipes.softsensor.options import SoftSensorOptions

CENTRES = 2, 4, 8, 16, 32, 64
PLAIN_CENTRES = 4, 8, 16, 32, 64, 128
ROWS_A_CENTRE = 4
WORTH_MORE_CENTRES = 0.02  # the share of the error that twice as many must remove
LONG_TAIL = 0.5  # the skewness of a target whose square root is worth trying
NETWORK_STEPS = 2000


def search_method(
    problem: Problem, options: SoftSensorOptions, chosen: Sequence[str]
) -> tuple[Problem, Search]:
    """The problem that it gives has all the features that the candidates read."""
    if options.method != "auto":
        return problem, _best_rbf(problem, options)
    every, (problem, telling) = list(problem.features), with_most_telling(problem)
    found = search(problem, _everything(problem, options, every, telling, chosen))
    return problem, replace(found, shares=lasting_shares(problem, found.predictions))


def _best_rbf(problem: Problem, options: SoftSensorOptions) -> Search:
    """Doubles the number of centres until that has twice failed to pay."""
    refined = options.method == "rbf"
    most = max(len(problem.target) // ROWS_A_CENTRE, min(PLAIN_CENTRES))
    counts = [options.centres] if options.centres else CENTRES if refined else PLAIN_CENTRES
    found, best, least, misses = None, "", np.inf, 0
    for count in counts:
        if misses == 2 or (found and count > most):
            break
        candidate = _rbf(count, refined)
        found = search(problem, [candidate], found)
        error, misses = problem.error(found.predictions[candidate.name]), misses + 1
        if error < least * (1 - WORTH_MORE_CENTRES):
            best, least, misses = candidate.name, error, 0
    assert found
    return replace(found, shares={best: 1.0})


def _rbf(centres: int, refined: bool, **how: Any) -> Candidate:
    from tuyere_trainer.published.rbf import RbfNetwork
    from tuyere_trainer.recipes.softsensor.refined_rbf import RefinedRbfNetwork

    estimator = RefinedRbfNetwork(centres, **how) if refined else RbfNetwork(centres)
    return Candidate(f"RBF, {centres} centres", estimator, most_rows=30_000)


def _everything(
    problem: Problem, options: SoftSensorOptions, every: list[str], telling: list[str], chosen: Sequence[str]
) -> list[Candidate]:
    rows = len(problem.target)
    batch = min(max(rows // 10, 16), 200, len(problem.folds[0].train))
    kinds = [
        linear(reads=every),
        linear("linear, shrunk", every, alpha=SHRINKAGE * rows),
        network(
            copies=2,
            alpha=batch / 200,
            batch_size=batch,
            max_iter=int(np.clip(NETWORK_STEPS * batch / rows, 20, 200)),
        ),
        boosted(min_samples_leaf=int(np.clip(rows // 50, 3, 20))),
        forest(n_estimators=30),
        replace(forest("linear and forest", n_estimators=30), over_linear=True),
        _rbf(options.centres or (12 if rows > 300 else 4), refined=True, starts=1, work=6e9),
    ]
    kinds = [replace(kind, reads=kind.reads or telling) for kind in kinds]
    if chosen:
        kinds += [replace(kind, name=f"{kind.name}, on the lags found alone", reads=chosen) for kind in kinds]
    standard = (problem.target - problem.target.mean()) / problem.target.std()
    if np.mean(standard**3) > LONG_TAIL:
        kinds += [replace(kind, name=f"{kind.name}, of the root", rooted=True) for kind in kinds]
    return kinds
