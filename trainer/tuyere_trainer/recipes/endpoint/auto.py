"""`--method auto`: trees, a network and a linear model on a batch's history, averaged."""

import logging
from dataclasses import replace

import numpy as np

from tuyere.kernels import batch as clock
from tuyere.kernels import history
from tuyere.model import Model, StageSpec
from tuyere_trainer.recipes.endpoint.batches import CLOCK, ELAPSED, MATRIX
from tuyere_trainer.recipes.endpoint.examples import Examples
from tuyere_trainer.recipes.endpoint.previous_batches import add_earlier_batches
from tuyere_trainer.recipes.endpoint.signals import Signals
from tuyere_trainer.recipes.predictors import average
from tuyere_trainer.recipes.regression import (
    Candidate,
    Ensemble,
    Problem,
    cross_validate,
    fit_stages,
    forest,
    linear,
    network,
)
from tuyere_trainer.recipes.regression.screening import MOST_SIGNALS, importance

log = logging.getLogger(__name__)

SCALES = np.array([0.02, 0.08, 0.25])  # of the usual batch's length, as is EARLY
EARLY = 0.15
NARROW = 160  # features, up to which there is time to fit the boosted trees three times
FEW_ROWS = 20  # in a batch: its rows are then events, such as probes, whose number and pace tell something


def boosted(name: str, reads: list[str], copies: int = 1, **how: float) -> Candidate:
    from tuyere_trainer.recipes.endpoint.boosting import RandomBoosting

    estimator = RandomBoosting(**how)  # type: ignore[arg-type]
    return Candidate(name, estimator, reads, copies=copies, validate_one_copy=True, most_rows=30_000)


def fit_rows_alone(model: Model, signals: Signals, examples: Examples) -> tuple[Problem, Ensemble]:
    """From each row's own readings."""
    problem = examples.problem(model, signals.reads)
    candidates = [linear(), _network(problem, signals.reads), forest(), boosted("boosted trees", [])]
    found = cross_validate(problem, candidates)
    model.stages += fit_stages(problem, found)
    return problem, found


def fit_history(model: Model, signals: Signals, examples: Examples) -> tuple[Problem, Ensemble]:
    signals, length = _most_telling(model, signals, examples), float(np.median(examples.lengths)) or 1.0
    model.stages.append(
        StageSpec(
            kind="history",
            reads=[CLOCK, *signals.reads],
            writes="history",
            settings={"early": EARLY * length},
            arrays={"scales": SCALES * length},
        )
    )

    def features(first: int, stop: int) -> str:
        return f"history[{first * len(signals.names)}:{stop * len(signals.names)}]"

    earlier = add_earlier_batches(model, signals, examples)
    smooth = [ELAPSED, features(0, history.NOW), *earlier]
    every = [*smooth, features(history.NOW, history.STEP)]
    if examples.rows.sum() < FEW_ROWS * examples.whole.sum():
        pace = [f"{MATRIX}[{clock.ROWS}]", f"{MATRIX}[{clock.GAP}]"]
        smooth = every = [*every, features(history.STEP, history.FEATURES), *pace]
    present = [ELAPSED, features(history.LEVEL1, history.FIRST)]
    # The time left may be easier to learn as the batch's length, and an end value as the change to come.
    target = examples.options.target or ""
    known, sign = signals.reference(target) if target in signals.names else ELAPSED, 1 if target else -1
    problem = examples.problem(model, [*every, *present, known])
    offset = sign * problem.features[known][:, 0]
    rest = replace(problem, target=problem.target - offset)
    as_it_is = bool(target and known == ELAPSED) or not _is_easier(rest, problem, every)
    # Errors grow with the time left, and its square root evens them out.
    rooted, width = as_it_is and not target, sum(problem.features[each].shape[1] for each in every)
    trees = [
        forest(reads=every, most_rows=4000, min_samples_leaf=2, max_features=min(width // 5, 40)),
        boosted("boosted trees", every, copies=3 if width <= NARROW else 1),
    ]
    candidates = [
        boosted("time so far alone", [ELAPSED], trees=40, rate=0.3, leaves=4),
        linear(reads=smooth, alpha=3 * examples.rows.sum() / examples.whole.sum()),
        _network(problem, smooth),
        *(replace(candidate, sqrt_target=rooted) for candidate in trees),
        # With few batches, trees can tell them apart by their past. These see only the present.
        boosted("boosted trees on the present", present, rows=2000),
    ]
    if as_it_is:
        found = cross_validate(problem, candidates)
        model.stages += fit_stages(problem, found)
        return problem, found
    found = cross_validate(rest, candidates)
    model.stages += [*fit_stages(rest, found, "rest"), average(["rest", known], [1, sign], "predicted")]
    return problem, replace(found, predictions={name: offset + p for name, p in found.predictions.items()})


def _network(problem: Problem, reads: list[str]) -> Candidate:
    rows = min(len(problem.target), 8000)
    batch = min(128, rows // 4)
    return network(
        reads=reads, copies=3, most_rows=rows, alpha=batch / 128, batch_size=batch,
        max_iter=min(max(1600 * batch // rows, 30), 300),
    )  # fmt: skip


def _is_easier(one: Problem, other: Problem, reads: list[str]) -> bool:
    probe = [boosted("probe", reads, trees=40, rate=0.35, rows=1500)]
    return one.error(cross_validate(one, probe).predicted) < other.error(
        cross_validate(other, probe).predicted
    )


def _most_telling(model: Model, signals: Signals, examples: Examples) -> Signals:
    """Each signal has twenty features, so beyond MOST_SIGNALS a forest picks those that it leans on most."""
    if len(signals.names) <= MOST_SIGNALS:
        return signals
    problem = examples.problem(model, [*signals.reads, ELAPSED])
    use = importance(np.column_stack([*problem.features.values()]), problem.target, problem.seed)[:-1]
    use += [name == examples.options.target for name in signals.names]
    log.info("Kept the history of the %d most telling of %d signals.", MOST_SIGNALS, len(use))
    return signals.chosen(sorted(np.argsort(-use)[:MOST_SIGNALS].tolist()))
