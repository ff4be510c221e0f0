"""`stack`: neighbours, a tree and logistic regression under a random forest.

After Rajagopal and others, IJECE 10(3), 2020. Here the forest also sees the features, and the neighbours and
leaves are limited so that the model fits a gateway.
"""

import logging
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from tuyere.block import Floats
from tuyere.errors import TuyereError
from tuyere.model import StageSpec
from tuyere.stages.predictors.neighbours import neighbour_stage
from tuyere_trainer.recipes.intrusion.validation import Examples, Fitted, Mask, size_of
from tuyere_trainer.recipes.predictors import apply, convert, standardise

log = logging.getLogger(__name__)

FEATURES, REPEATS, NEIGHBOURS, DEPTH, TREES = 16, 5, 5, 6, 100  # the paper's
MAX_REFERENCES, MAX_LEAVES = 10_000, 512
FOREST_ROWS = 30_000  # drawn for each tree


def _forest(examples: Examples, rows: Mask, features: Floats, leaves: int = MAX_LEAVES) -> Any:
    forest = RandomForestClassifier(
        TREES,
        max_leaf_nodes=leaves,
        max_samples=min(FOREST_ROWS, int(rows.sum())),
        random_state=examples.seed,
    )
    return examples.fitted(forest, rows, features)


class Bases:
    """The three first classifiers, fitted on some rows."""

    def __init__(self, examples: Examples, rows: Mask, references: int) -> None:
        self._examples, features, labels = examples, examples.features[rows], examples.labels[rows]
        self._scaling = standardise(features, ["features"], "scaled", bound=5)
        scaled = apply(self._scaling, features)
        few = np.random.default_rng(examples.seed).permutation(len(labels))[:references]
        votes = np.eye(examples.classes)[labels[few]]
        self._neighbours = neighbour_stage(scaled[few], ["scaled"], "neighbours", NEIGHBOURS, targets=votes)
        tree = DecisionTreeClassifier(max_depth=DEPTH, class_weight="balanced", random_state=examples.seed)
        self._tree = tree.fit(features, labels)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._logistic = LogisticRegression().fit(scaled, labels)

    def opinions(self, features: Floats) -> Floats:
        scaled, widened = apply(self._scaling, features), self._examples.widened
        return np.column_stack([
            apply(self._neighbours, scaled)[:, 1:],
            widened(self._tree, self._tree.predict_proba(features)),
            widened(self._logistic, self._logistic.predict_proba(scaled)),
        ])  # fmt: skip

    def stages(self) -> list[StageSpec]:
        fitted = convert(self._tree, ["features"], "tree"), convert(self._logistic, ["scaled"], "logistic")
        return [self._scaling, self._neighbours, *fitted]


def _rank(examples: Examples, held: Mask) -> Floats:
    return examples.importance(examples.predictor(_forest(examples, ~held, examples.features)), held, REPEATS)


def _opinions(examples: Examples, held: Mask, references: int) -> Floats:
    return Bases(examples, ~held, references).opinions(examples.features[held])


def _on_all(examples: Examples, seen: Floats, references: int, leaves: int) -> list[StageSpec]:
    everything = np.ones(len(seen), bool)
    reads = [f"neighbours[1:{1 + examples.classes}]", "tree", "logistic", "features"]
    forest = convert(_forest(examples, everything, seen, leaves), reads, "chances")
    return [*Bases(examples, everything, references).stages(), forest]


def _test(examples: Examples, seen: Floats, held: Mask, leaves: int) -> Floats:
    return examples.predictor(_forest(examples, ~held, seen, leaves))(seen[held])


def fit_stack(examples: Examples, room: int) -> Fitted:
    folds = examples.folds()
    log.info("Ranking the features by permutation.")
    (importance,) = examples.jobs(_rank, [(folds[0],)], "forests")
    columns = sorted(np.argsort(-importance, kind="stable")[:FEATURES].tolist())
    examples = replace(examples, features=examples.features[:, columns])

    # Half of the room for each, at no more than 4 bytes for each number that they hold.
    references = max(1, min(MAX_REFERENCES, room // 2 // (4 * (len(columns) + examples.classes))))
    leaves = max(2, min(MAX_LEAVES, room // 2 // (4 * TREES * (examples.classes + 3))))
    log.info("Fitting the first classifiers, and the forest.")
    opinions = examples.held_back(examples.jobs(_opinions, [(held, references) for held in folds], "parts"))
    seen = np.column_stack([opinions, examples.features])
    (stages,) = examples.jobs(_on_all, [(seen, references, leaves)], "models")
    if size_of(stages) > room:
        raise TuyereError("the stack does not fit in --size; raise it, or use --method auto")
    log.info("Testing on held-back flows.")
    held_back = examples.held_back(examples.jobs(_test, [(seen, held, leaves) for held in folds], "parts"))
    description = f"neighbours, a tree and logistic regression under a forest, on {len(columns)} features"
    return Fitted(stages, columns, held_back, importance, description)
