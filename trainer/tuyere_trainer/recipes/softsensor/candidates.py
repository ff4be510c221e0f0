"""What each method tries, and how `auto` weights its ensemble."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tuyere.block import Floats
from tuyere.stages import Columns
from tuyere_trainer.recipes.regression.ensemble import (
    SHRINKAGE,
    Ensemble,
    Regressor,
    boosted,
    forest,
    linear,
    network,
    predict_held_back,
    select_ensemble,
    select_weights,
)
from tuyere_trainer.recipes.regression.problem import Problem
from tuyere_trainer.recipes.regression.screening import screen_features

CENTRES = 2, 4, 8, 16, 32, 64
PLAIN_CENTRES = 4, 8, 16, 32, 64, 128
ROWS_A_CENTRE = 4
WORTH_MORE_CENTRES = 0.02  # the share of the error that twice as many must remove
LONG_TAIL = 0.5  # the skewness of a target whose square root is worth trying
NETWORK_STEPS = 2000
CLEAR_GAIN = 0.05  # the share of the error by which fitted weights must win, or they count only half


def best_rbf(problem: Problem, refined: bool, centres: int | None) -> Ensemble:
    """Doubles the number of centres until that has twice failed to pay."""
    most = max(len(problem.target) // ROWS_A_CENTRE, min(PLAIN_CENTRES))
    counts = [count for count in (CENTRES if refined else PLAIN_CENTRES) if count <= most]
    candidates = [_rbf(count, refined) for count in ([centres] if centres else counts)]
    predictions: dict[str, Floats] = {}
    least_error = np.inf
    chosen = 0
    for k, candidate in enumerate(candidates):
        predictions |= predict_held_back(problem, [candidate])
        error = problem.error(predictions[candidate.name])
        if error < least_error * (1 - WORTH_MORE_CENTRES):
            chosen = k
            least_error = error
        elif k - chosen == 2:
            break
    return Ensemble(problem, candidates[: len(predictions)], predictions, {candidates[chosen].name: 1.0})


def _rbf(centres: int, refined: bool, **how: Any) -> Regressor:
    from tuyere_trainer.published.rbf import RbfNetwork
    from tuyere_trainer.recipes.softsensor.refined_rbf import RefinedRbfNetwork

    estimator = RefinedRbfNetwork(centres, **how) if refined else RbfNetwork(centres)
    return Regressor(f"RBF, {centres} centres", estimator, family="RBF", most_rows=30_000)


def auto_ensemble(problem: Problem, lagged: Sequence[Columns], centres: int | None) -> Ensemble:
    """The linear models read all the problem's features, and the others only those that pass screening."""
    rows = len(problem.target)
    every = list(problem.features)
    problem, screened = screen_features(problem)
    batch = min(max(rows // 10, 16), 200, len(problem.folds[0].train))
    epochs = int(np.clip(NETWORK_STEPS * batch / rows, 20, 200))
    tried = [
        linear(reads=every),
        replace(linear("linear, shrunk", every, alpha=SHRINKAGE * rows), family="linear"),
        network(copies=2, alpha=batch / 200, batch_size=batch, max_iter=epochs),
        boosted(min_samples_leaf=int(np.clip(rows // 50, 3, 20))),
        forest(n_estimators=30),
        replace(forest("linear and forest", n_estimators=30), on_linear_residuals=True),
        _rbf(centres or (12 if rows > 300 else 4), refined=True, starts=1, work=6e9),
    ]
    tried = [replace(each, reads=each.reads or screened) for each in tried]
    if lagged:
        tried += [replace(each, name=f"{each.name}, on the lags found alone", reads=lagged) for each in tried]
    standard = (problem.target - problem.target.mean()) / problem.target.std()
    if np.mean(standard**3) > LONG_TAIL:
        tried += [replace(each, name=f"{each.name}, of the root", sqrt_target=True) for each in tried]
    ensemble = select_ensemble(problem, tried)
    return replace(ensemble, weights=robust_weights(ensemble))


def robust_weights(ensemble: Ensemble) -> dict[str, float]:
    """Weights that fit one period often fail in the next, and equal ones then do better.

    So both are set without one fold and judged on that fold, and fitted ones count as far as they win.
    """
    problem = ensemble.problem
    predictions = ensemble.predictions

    def fitted(problem: Problem) -> dict[str, float]:
        return select_weights(problem, predictions)

    def equal(problem: Problem) -> dict[str, float]:
        """For the best of each family."""
        worst_first = sorted(ensemble.candidates, key=lambda each: -problem.error(predictions[each.name]))
        best = {each.family: each.name for each in worst_first}
        return dict.fromkeys(best.values(), 1 / len(best))

    def error(rule: Callable[[Problem], dict[str, float]]) -> float:
        averaged = np.zeros(len(problem.target))
        for fold in problem.folds:
            others = replace(problem, folds=[other for other in problem.folds if other is not fold])
            for name, weight in rule(others).items():
                averaged[fold.test] += weight * predictions[name][fold.test]
        return problem.error(averaged)

    gain = 1 - error(fitted) / max(error(equal), 1e-300)
    trust = 0.0
    if gain > 0:
        trust = 1.0 if gain > CLEAR_GAIN else 0.5
    weights = dict.fromkeys(predictions, 0.0)
    for share, rule in (trust, fitted), (1 - trust, equal):
        for name, weight in rule(problem).items():
            weights[name] += share * weight
    return {name: weight for name, weight in weights.items() if weight}
