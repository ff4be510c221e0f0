"""Of hundreds of signals, the few that trees and networks have time for."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tuyere.block import Floats, RowNumbers
from tuyere.stages import Columns
from tuyere_trainer.recipes.predictors import apply, standardiser
from tuyere_trainer.recipes.regression.ensemble import BOUND
from tuyere_trainer.recipes.regression.problem import Problem

MOST_SIGNALS = 32
MOST_ROWS = 4000


def standardised(values: Floats) -> Floats:
    return np.nan_to_num(apply(standardiser(values, BOUND), values))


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


def screen_features(problem: Problem) -> tuple[Problem, list[Columns]]:
    """Gives columns that stand for all the features, but for only the most important of a wide first one.

    Each fold picks for itself, and keeps its picks under the columns of the final choice.
    """
    wide, *others = problem.features
    if wide.count <= 2 * MOST_SIGNALS:
        return problem, [wide, *others]

    def most_important(values: Floats, rows: RowNumbers) -> list[int]:
        use = importance(values[rows], problem.target[rows], problem.seed)
        return list(np.argsort(-use)[:MOST_SIGNALS].tolist())

    def with_picks(features: Mapping[Columns, Floats], picks: list[int]) -> dict[Columns, Floats]:
        return {**features, **{wide[j]: features[wide][:, [k]] for j, k in zip(final, picks, strict=True)}}

    final = most_important(problem.features[wide], np.arange(len(problem.target)))
    by_fold = problem.fold_features or [problem.features] * len(problem.folds)
    fold_features = [
        with_picks(own, most_important(own[wide], fold.train))
        for own, fold in zip(by_fold, problem.folds, strict=True)
    ]
    screened = replace(problem, features=with_picks(problem.features, final), fold_features=fold_features)
    return screened, [*(wide[j] for j in final), *others]
