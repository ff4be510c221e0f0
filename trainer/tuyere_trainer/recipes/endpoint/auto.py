"""`--method auto`: an ensemble of trees, a network and a linear model, on features of a batch's history."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tuyere.stages import Columns
from tuyere.stages.batch.history import history_spec
from tuyere.stages.predictors.linear import linear_spec
from tuyere_trainer.modelling.findings import Choice, emit
from tuyere_trainer.recipes.endpoint.examples import BatchExamples
from tuyere_trainer.recipes.endpoint.previous_batches import add_previous_batches
from tuyere_trainer.recipes.regression.ensemble import (
    Ensemble,
    Regressor,
    add_ensemble,
    forest,
    linear,
    network,
    select_ensemble,
)
from tuyere_trainer.recipes.regression.problem import Problem
from tuyere_trainer.recipes.regression.screening import MOST_SIGNALS, importance

NARROW = 160  # features, up to which there is time to fit the boosted trees three times
FEW_ROWS = 20  # in a batch: its rows are then events, such as probes, whose number and pace tell something


def random_boosting(name: str, reads: Sequence[Columns] = (), copies: int = 1, **how: Any) -> Regressor:
    from tuyere_trainer.recipes.endpoint.boosting import RandomBoosting

    return Regressor(
        name, RandomBoosting(**how), reads, copies=copies, validate_one_copy=True, most_rows=30_000
    )


def fit_rows_alone(examples: BatchExamples) -> Ensemble:
    """From each row's own readings."""
    problem = examples.problem(examples.signals.reads)
    return select_ensemble(problem, [linear(), _network(problem), forest(), random_boosting("boosted trees")])


def fit_history(examples: BatchExamples) -> tuple[Ensemble, Columns]:
    examples = _most_important(examples)
    builder = examples.builder
    clock = examples.clock
    elapsed = clock["elapsed"]
    length = float(np.median(examples.lengths)) or 1.0
    history = builder.add(history_spec(length), clock, *examples.signals.reads)

    def features(first: str, last: str) -> Columns:
        return history[history[first].start : history[last].stop]

    smooth = [elapsed, features("level_long", "level_medium"), *add_previous_batches(examples)]
    every = [*smooth, features("now", "stillness")]
    if examples.rows.sum() < FEW_ROWS * examples.whole.sum():
        smooth = every = [*every, history["step"], clock["rows"], clock["gap"]]
    present = [elapsed, features("level_medium", "change")]

    # The time left may be easier to learn as the batch's length, and an end value as the change to come.
    target = examples.options.target
    known = examples.signals.columns.get(target or "", elapsed)
    sign = 1 if target else -1
    problem = examples.problem([*every, *present, known])
    offset = sign * problem.features[known][:, 0]
    rest = replace(problem, target=problem.target - offset)
    as_it_is = bool(target and known == elapsed) or _probe(problem, every) <= _probe(rest, every)

    width = sum(each.count for each in every)
    trees = [
        forest(reads=every, most_rows=4000, min_samples_leaf=2, max_features=min(width // 5, 40)),
        random_boosting("boosted trees", every, copies=3 if width <= NARROW else 1),
    ]
    candidates = [
        random_boosting("time so far alone", [elapsed], trees=40, rate=0.3, leaves=4),
        linear(reads=smooth, alpha=3 * examples.rows.sum() / examples.whole.sum()),
        _network(problem, smooth),
        # Errors grow with the time left, and its square root evens them out.
        *(replace(candidate, sqrt_target=as_it_is and not target) for candidate in trees),
        # With few batches, trees can tell them apart by their past. These see only the present.
        random_boosting("boosted trees on the present", present, rows=2000),
    ]
    ensemble = select_ensemble(problem if as_it_is else rest, candidates)
    if as_it_is:
        return ensemble, add_ensemble(builder, ensemble)
    learnt = add_ensemble(builder, ensemble, "rest")
    predicted = builder.add(linear_spec([[1, sign]]), learnt, known, writes="predicted")
    predictions = {name: offset + each for name, each in ensemble.predictions.items()}
    return replace(ensemble, problem=problem, predictions=predictions), predicted


def _network(problem: Problem, reads: Sequence[Columns] = ()) -> Regressor:
    rows = min(len(problem.target), 8000)
    batch = min(128, rows // 4)
    epochs = min(max(1600 * batch // rows, 30), 300)
    training = {"alpha": batch / 128, "batch_size": batch, "max_iter": epochs}
    return network("network", reads, copies=3, most_rows=rows, **training)


def _probe(problem: Problem, reads: list[Columns]) -> float:
    """The held-back error of a quick model."""
    quick = random_boosting("probe", reads, trees=40, rate=0.35, rows=1500)
    return problem.error(select_ensemble(problem, [quick]).predicted)


def _most_important(examples: BatchExamples) -> BatchExamples:
    """Each signal has twenty features, so beyond MOST_SIGNALS a forest picks those that it leans on most."""
    signals = examples.signals
    if len(signals.names) <= MOST_SIGNALS:
        return examples
    reads = [*signals.reads, examples.clock["elapsed"]]
    problem = examples.problem(reads)
    use = importance(problem.matrix(reads), problem.target, problem.seed)[:-1]
    use[np.array(signals.names) == examples.options.target] = np.inf
    kept = examples.with_signals(sorted(np.argsort(-use)[:MOST_SIGNALS].tolist()))
    text = f"Kept the history of the {MOST_SIGNALS} most telling of {len(use)} signals."
    emit(Choice(text, "signals", kept.signals.names))
    return kept
