"""Boosting of scikit-learn's extremely randomised trees.

A batch's rows are so alike that a tree which searches for its best cuts learns single batches by heart.
Random cuts cannot, and cost far less.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.tree import ExtraTreeRegressor

from tuyere.block import Floats

SMALL_ERRORS = 0.25  # the share of errors that count squared; larger ones count by their size (Huber's loss)


@dataclass(eq=False, repr=False)
class RandomBoosting(BaseEstimator):  # type: ignore[misc]
    """Its trees are scaled so that their average is the prediction, as in a forest."""

    trees: int = 200
    rate: float = 0.12
    leaves: int = 16
    rows: int = 3000
    random_state: int = 0

    def fit(self, features: Floats, target: Floats, sample_weight: Floats) -> Self:
        random = np.random.default_rng(self.random_state)
        single = np.asfortranarray(features, np.float32)
        count, width = single.shape
        rows = min(self.rows, (count + 1) // 2)
        start = np.median(target)
        errors = target - start
        self.estimators_ = []
        for seed in random.integers(2**31, size=self.trees).tolist():
            drawn = np.sort(random.choice(count, rows, False))
            sizes = np.abs(errors)
            small = max(np.quantile(sizes, SMALL_ERRORS), 0.1 * sizes.mean(), 1e-9)
            weights = sample_weight[drawn] / np.maximum(sizes[drawn] / small, 1)
            tree = ExtraTreeRegressor(
                max_leaf_nodes=self.leaves,
                max_features=min(width, int(np.clip(0.3 * width, 3, 50))),
                min_samples_leaf=int(np.clip(rows // 100, 2, 20)),
                random_state=seed,
            ).fit(single.T.take(drawn, axis=1).T, errors[drawn], weights, check_input=False)
            errors = errors - self.rate * tree.predict(single, check_input=False)
            tree.tree_.value[:] = start + self.trees * self.rate * tree.tree_.value
            self.estimators_.append(tree)
        return self

    def predict(self, features: Floats) -> Floats:
        single = features.astype(np.float32)
        total = sum(tree.predict(single, check_input=False) for tree in self.estimators_)
        return np.asarray(total / self.trees)
