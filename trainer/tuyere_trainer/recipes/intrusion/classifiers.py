"""Each method's classifier, fitted within a size and tested on flows that it did not see.

`auto` is gradient-boosted trees, of the shape and number that have the least log loss on held-back flows.
"""

import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from tuyere.block import Floats
from tuyere.errors import TuyereError
from tuyere.model import StageSpec
from tuyere.stages import Columns
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.modelling.classification import Examples
from tuyere_trainer.modelling.findings import Note, Status, emit
from tuyere_trainer.modelling.search import Trial, best, out_of_fold
from tuyere_trainer.published import stack
from tuyere_trainer.recipes.predictors import estimator_spec

LEAVES = 8, 32, 96
MAX_TREES = 300  # each costs a gateway time for every flow
MIN_ROUNDS = 60  # with many classes, each of which needs a tree in each round
NEGLIGIBLE = 0.001  # of log loss, which is not worth more trees
ARRAY_BYTES = 300  # what the model file spends on an array besides its data


class FittedClassifier(NamedTuple):
    add_to: Callable[[ModelBuilder, Columns], Columns]  # from the features to each class's probability
    columns: list[int]  # the features that it reads
    held_back: Floats  # each row's probabilities, from a model that did not see it
    importance: Floats
    description: str


def fit_boosted(examples: Examples, room: int) -> FittedClassifier:
    trials = examples.jobs(_try_boosted, [(leaves, room) for leaves in LEAVES], "sizes of tree")
    for trial in trials:
        emit(Note(f"Trees of {trial.candidate} leaves, {trial.details} rounds: log loss {trial.loss:.4f}."))
    chosen = best(trials, NEGLIGIBLE)
    leaves = chosen.candidate
    rounds = chosen.details
    while True:
        estimator = _boosted(examples, leaves, rounds)
        trees = estimator_spec(examples.jobs(Examples.fit, [(estimator,)], "models")[0])
        size = _size_of(trees)
        if size <= room:
            break
        if rounds == 1:
            raise TuyereError("not even one round of trees fits in --size; raise it")
        rounds = max(1, int(0.95 * rounds * room / size))
    held_back, importance = _cross_validate(examples, [estimator] * len(examples.folds), repeats=1)
    description = f"{rounds} rounds of boosted trees with up to {leaves} leaves"
    columns = list(range(examples.features.shape[1]))

    def add_to(builder: ModelBuilder, features: Columns) -> Columns:
        return builder.add(trees, features, writes="probabilities")

    return FittedClassifier(add_to, columns, held_back, importance, description)


def _boosted(examples: Examples, leaves: int, rounds: int) -> Any:
    return HistGradientBoostingClassifier(
        learning_rate=0.1 if examples.classes == 2 else 0.15,
        max_iter=rounds,
        max_leaf_nodes=leaves,
        max_depth=10,
        min_samples_leaf=int(np.clip(len(examples.labels) // 100, 2, 20)),
        l2_regularization=1.0,
        max_features=0.4,  # so that no one feature carries the model
        early_stopping=False,
        random_state=examples.seed,
    )


def _try_boosted(examples: Examples, leaves: int, room: int) -> Trial[int]:
    """The trial's details are the best number of rounds that fits."""
    train, test = examples.folds[0]
    most = MAX_TREES if examples.classes == 2 else max(MAX_TREES // examples.classes, MIN_ROUNDS)
    model = examples.fit(_boosted(examples, leaves, most), train)
    affordable = max(1, most * room // _size_of(estimator_spec(model)))
    trials = []
    for rounds, probabilities in enumerate(model.staged_predict_proba(examples.features[test]), 1):
        of_truth = examples.with_every_class(model, probabilities)[
            np.arange(len(test)), examples.labels[test]
        ]
        loss = np.average(-np.log(of_truth + 1e-4), weights=examples.weights[test])
        trials.append(Trial(leaves, float(loss), rounds))
    return best(trials[:affordable], NEGLIGIBLE)


def fit_stack(examples: Examples, room: int) -> FittedClassifier:
    emit(Status("Ranking the features by permutation."))
    columns, importance = examples.jobs(stack.select_features, [()], "forests")[0]
    examples = replace(examples, features=examples.features[:, columns])
    # Half of the room for each, at no more than 4 bytes for each number that they hold.
    references = max(1, min(stack.MAX_REFERENCES, room // 2 // (4 * (len(columns) + examples.classes))))
    leaves = max(2, min(stack.MAX_LEAVES, room // 2 // (4 * stack.TREES * (examples.classes + 3))))
    emit(Status("Fitting the first classifiers, and the forest."))
    stacked = stack.second_level(examples, references)
    (stages,) = examples.jobs(stack.fit, [(stacked, references, leaves)], "models")
    if _size_of(*stages) > room:
        raise TuyereError("the stack does not fit in --size; raise it, or use --method auto")
    forests = [stack.forest(len(fold.train), leaves, examples.seed) for fold in stacked.folds]
    held_back, _ = _cross_validate(stacked, forests, repeats=0)
    description = f"neighbours, a tree and logistic regression under a forest, on {len(columns)} features"
    add_to = partial(stack.add_stages, stages=stages)
    return FittedClassifier(add_to, columns, held_back, importance, description)


def _cross_validate(examples: Examples, estimators: list[Any], repeats: int) -> tuple[Floats, Floats]:
    """Out-of-fold probabilities, from an estimator for each fold, and the importances in the last fold."""
    emit(Status("Testing on held-back flows."))
    folds = examples.folds
    jobs = [(estimators[k], fold, repeats if fold is folds[-1] else 0) for k, fold in enumerate(folds)]
    probabilities, importances = zip(*examples.jobs(Examples.test, jobs, "parts"), strict=True)
    return out_of_fold(folds, probabilities, len(examples.labels)), importances[-1]


def _size_of(*stages: StageSpec) -> int:
    arrays = [array for stage in stages for array in stage.arrays.values()]
    return sum(len(zlib.compress(array.tobytes())) + ARRAY_BYTES for array in arrays)
