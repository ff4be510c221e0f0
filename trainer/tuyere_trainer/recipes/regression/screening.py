"""Of hundreds of signals, the few that trees and networks have time for."""

from dataclasses import replace

import numpy as np

from tuyere.block import Floats
from tuyere_trainer.recipes.predictors import apply, standardise
from tuyere_trainer.recipes.regression.ensemble import BOUND
from tuyere_trainer.recipes.regression.problem import Problem, Rows

MOST_SIGNALS = 32
MOST_ROWS = 4000


def standardised(values: Floats) -> Floats:
    return np.nan_to_num(apply(standardise(values, [], "scaled", BOUND), values))


def correlations(values: Floats, target: Floats) -> Floats:
    """In proportion to each column's correlation with the target."""
    return np.asarray(np.abs((target - target.mean()) @ standardised(values)))


def importance(features: Floats, target: Floats, seed: int) -> Floats:
    """How much a forest leans on each column."""
    from sklearn.ensemble import ExtraTreesRegressor

    rows = np.random.default_rng(seed).permutation(len(target))[:MOST_ROWS]
    leaf = max(len(rows) // 200, 2)
    trees = ExtraTreesRegressor(50, max_features=0.2, min_samples_leaf=leaf, random_state=seed)
    return np.asarray(trees.fit(np.clip(features[rows], -1e30, 1e30), target[rows]).feature_importances_)


def screen_features(problem: Problem) -> tuple[Problem, list[str]]:
    """Gives references that stand for all the features, but for only the most important of a wide first one.

    That is a matrix's first columns. Each fold picks for itself, under the names of the final choice.
    """
    wide, *others = problem.features
    if problem.features[wide].shape[1] <= 2 * MOST_SIGNALS:
        return problem, [wide, *others]

    def best(columns: Floats, rows: Rows) -> Rows:
        return np.argsort(-importance(columns[rows], problem.target[rows], problem.seed))[:MOST_SIGNALS]

    final = best(problem.features[wide], np.arange(len(problem.target)))
    names = [f"{wide.partition('[')[0]}[{j}]" for j in final]
    every = [*(problem.fold_features or [problem.features] * len(problem.folds)), problem.features]
    picks = [best(own[wide], fold.train) for own, fold in zip(every, problem.folds, strict=False)]
    *folds, features = (
        {**own, **{name: own[wide][:, [j]] for name, j in zip(names, picked, strict=True)}}
        for own, picked in zip(every, [*picks, final], strict=True)
    )
    return replace(problem, features=features, fold_features=folds), [*names, *others]


with_most_telling = screen_features  # TEMPORARY
likeness = correlations  # TEMPORARY
scaled = standardised  # TEMPORARY
