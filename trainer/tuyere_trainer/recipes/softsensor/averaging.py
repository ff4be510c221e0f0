"""Which candidates a soft sensor averages, and in what shares."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from tuyere.block import Floats
from tuyere_trainer.recipes.regression import Problem
from tuyere_trainer.recipes.regression.searching import choose_shares

Rule = Callable[[Problem, Mapping[str, Floats]], dict[str, float]]

CLEARLY = 0.05  # the share of the error by which fitted shares must win, or they count only half


def lasting_shares(problem: Problem, predictions: Mapping[str, Floats]) -> dict[str, float]:
    """Shares that fit one period often fail in the next, and equal ones then do better.

    So each rule sets its shares without one fold, and is judged on that fold.
    """

    def error(rule: Rule) -> float:
        averaged = np.zeros(len(problem.target))
        for fold in problem.folds:
            others = replace(problem, folds=[other for other in problem.folds if other is not fold])
            for name, share in rule(others, predictions).items():
                averaged[fold.test] += share * predictions[name][fold.test]
        return problem.error(averaged)

    gain = 1 - error(choose_shares) / max(error(_best_of_each_kind), 1e-300)
    trust = 1.0 if gain > CLEARLY else 0.5 if gain > 0 else 0.0
    fitted, equal = choose_shares(problem, predictions), _best_of_each_kind(problem, predictions)
    shares = {name: trust * fitted.get(name, 0) + (1 - trust) * equal.get(name, 0) for name in predictions}
    return {name: share for name, share in shares.items() if share}


def _best_of_each_kind(problem: Problem, predictions: Mapping[str, Floats]) -> dict[str, float]:
    """A candidate's kind is its name up to the first comma."""
    worst_first = sorted(predictions, key=lambda name: -problem.error(predictions[name]))
    best = {name.partition(",")[0]: name for name in worst_first}
    return dict.fromkeys(best.values(), 1 / len(best))
