"""`stack`: the stacked intrusion detector of Rajagopal and others, IJECE 10(3), 2020.

Permutation importance keeps 16 features. Nearest neighbours, a class-balanced decision tree and logistic
regression each give class probabilities, and a random forest learns from their out-of-fold ones. Unlike the
paper's, our forest also sees the features, and the neighbours' references and the forest's leaves are limited
so that the model fits a gateway.
"""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from tuyere.block import Floats
from tuyere.model import StageSpec
from tuyere.stages import Columns
from tuyere.stages.predictors.neighbours import neighbour_stage
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.modelling.classification import Examples
from tuyere_trainer.modelling.groups import RowNumbers
from tuyere_trainer.modelling.splits import Fold
from tuyere_trainer.recipes.predictors import apply, convert, standardise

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
    classify = examples.classifier(fit_forest(examples, fold.train, MAX_LEAVES))
    importance = examples.permutation_importance(classify, fold.test, REPEATS)
    return sorted(np.argsort(-importance, kind="stable")[:FEATURES].tolist()), importance


class BaseClassifiers:
    """The first level, fitted on some rows."""

    def __init__(self, examples: Examples, rows: RowNumbers, references: int) -> None:
        features = examples.features[rows]
        labels = examples.labels[rows]
        self.scaling = standardise(features, [], "", bound=5)
        scaled = apply(self.scaling, features)
        few = np.random.default_rng(examples.seed).permutation(len(labels))[:references]
        votes = np.eye(examples.classes)[labels[few]]
        self.neighbours = neighbour_stage(scaled[few], [], "", NEIGHBOURS, targets=votes)
        tree = DecisionTreeClassifier(max_depth=DEPTH, class_weight="balanced", random_state=examples.seed)
        self.tree = tree.fit(features, labels)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.logistic = LogisticRegression().fit(scaled, labels)


def second_level(examples: Examples, references: int) -> Examples:
    """What the forest learns from: the first level's out-of-fold probabilities, and the features."""
    probabilities = examples.cross_predict(_first_level, references)
    return replace(examples, features=np.column_stack([probabilities, examples.features]))


def _first_level(examples: Examples, fold: Fold, references: int) -> Floats:
    bases = BaseClassifiers(examples, fold.train, references)
    features = examples.features[fold.test]
    scaled = apply(bases.scaling, features)
    neighbours = apply(bases.neighbours, scaled)[:, 1:]  # after the distance
    tree = examples.widened(bases.tree, bases.tree.predict_proba(features))
    logistic = examples.widened(bases.logistic, bases.logistic.predict_proba(scaled))
    return np.column_stack([neighbours, tree, logistic])


def fit_forest(examples: Examples, rows: RowNumbers, leaves: int) -> Any:
    drawn = min(FOREST_ROWS, len(rows))
    forest = RandomForestClassifier(
        TREES, max_leaf_nodes=leaves, max_samples=drawn, random_state=examples.seed
    )
    return examples.fit(forest, rows)


class Stack(NamedTuple):
    """Both levels, as a gateway's stages."""

    scaling: StageSpec
    neighbours: StageSpec
    tree: StageSpec
    logistic: StageSpec
    forest: StageSpec

    def add_to(self, builder: ModelBuilder, features: Columns) -> Columns:
        scaled = builder.add(self.scaling, features, writes="scaled")
        neighbours = builder.add(self.neighbours, scaled)[1:]
        tree = builder.add(self.tree, features, writes="tree")
        logistic = builder.add(self.logistic, scaled, writes="logistic")
        return builder.add(self.forest, neighbours, tree, logistic, features, writes="chances")


def fit(examples: Examples, stacked: Examples, references: int, leaves: int) -> Stack:
    """On all rows. `stacked` is what `second_level` gave."""
    bases = BaseClassifiers(examples, examples.rows, references)
    estimators = bases.tree, bases.logistic, fit_forest(stacked, stacked.rows, leaves)
    return Stack(bases.scaling, bases.neighbours, *(convert(each, [], "") for each in estimators))
