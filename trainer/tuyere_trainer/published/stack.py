"""`stack`: the stacked intrusion detector of Rajagopal and others, IJECE 10(3), 2020.

Permutation importance keeps 16 features. Nearest neighbours, a class-balanced decision tree and logistic
regression each give class probabilities, and a random forest learns from their out-of-fold ones. Unlike the
paper's, our forest also sees the features, and the neighbours' references and the forest's leaves are limited
so that the model fits a gateway.
"""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from tuyere.block import Floats, RowNumbers
from tuyere.model import StageSpec
from tuyere.stages import Columns
from tuyere.stages.predictors.neighbours import neighbours_spec
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.modelling.classification import Examples
from tuyere_trainer.modelling.search import out_of_fold
from tuyere_trainer.modelling.splits import Fold
from tuyere_trainer.recipes.predictors import apply, estimator_spec, standardiser

# The paper's settings.
FEATURES = 16
REPEATS = 5
NEIGHBOURS = 5
DEPTH = 6
TREES = 100
# Ours.
MAX_REFERENCES = 10_000
MAX_LEAVES = 512
FOREST_ROWS = 30_000  # drawn for each tree


def select_features(examples: Examples) -> tuple[list[int], Floats]:
    """The columns to keep, and the importance of each."""
    fold = examples.folds[0]
    _, importance = examples.test(forest(len(fold.train), MAX_LEAVES, examples.seed), fold, REPEATS)
    return sorted(np.argsort(-importance, kind="stable")[:FEATURES].tolist()), importance


class FirstLevel:
    """The three classifiers, fitted on some rows."""

    def __init__(self, examples: Examples, rows: RowNumbers | slice, references: int) -> None:
        features = examples.features[rows]
        labels = examples.labels[rows]
        self.scaling = standardiser(features, bound=5)
        scaled = apply(self.scaling, features)
        few = np.random.default_rng(examples.seed).permutation(len(labels))[:references]
        votes = np.eye(examples.classes)[labels[few]]
        self.neighbours = neighbours_spec(scaled[few], NEIGHBOURS, targets=votes)
        tree = DecisionTreeClassifier(max_depth=DEPTH, class_weight="balanced", random_state=examples.seed)
        self.tree = tree.fit(features, labels)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.logistic = LogisticRegression().fit(scaled, labels)


def second_level(examples: Examples, references: int) -> Examples:
    """What the forest learns from: the first level's out-of-fold probabilities, and the features."""
    parts = examples.jobs(_test_first_level, [(fold, references) for fold in examples.folds], "parts")
    probabilities = out_of_fold(examples.folds, parts, len(examples.labels))
    return replace(examples, features=np.column_stack([probabilities, examples.features]))


def _test_first_level(examples: Examples, fold: Fold, references: int) -> Floats:
    first = FirstLevel(examples, fold.train, references)
    features = examples.features[fold.test]
    scaled = apply(first.scaling, features)
    neighbours = apply(first.neighbours, scaled)[:, 1:]  # after the distance
    tree = examples.with_every_class(first.tree, first.tree.predict_proba(features))
    logistic = examples.with_every_class(first.logistic, first.logistic.predict_proba(scaled))
    return np.column_stack([neighbours, tree, logistic])


def forest(rows: int, leaves: int, seed: int) -> Any:
    drawn = min(FOREST_ROWS, rows)
    return RandomForestClassifier(TREES, max_leaf_nodes=leaves, max_samples=drawn, random_state=seed)


def fit(examples: Examples, stacked: Examples, references: int, leaves: int) -> list[StageSpec]:
    """Both levels on all rows, as stages for `add_stages`. `stacked` is what `second_level` gave."""
    first = FirstLevel(examples, slice(None), references)
    second = stacked.fit(forest(len(stacked.labels), leaves, stacked.seed))
    return [first.scaling, first.neighbours, *map(estimator_spec, (first.tree, first.logistic, second))]


def add_stages(builder: ModelBuilder, features: Columns, stages: list[StageSpec]) -> Columns:
    scaling, neighbours, tree, logistic, second = stages
    scaled = builder.add(scaling, features, writes="scaled")
    first = [
        builder.add(neighbours, scaled)["targets"],
        builder.add(tree, features, writes="tree"),
        builder.add(logistic, scaled, writes="logistic"),
    ]
    return builder.add(second, *first, features, writes="probabilities")
