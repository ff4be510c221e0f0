"""`--method grey-bp`, after Song and Wu, TELKOMNIKA 14(3), 2016; and each of its halves alone."""

from dataclasses import replace

import numpy as np

from tuyere.kernels import grey
from tuyere.model import Model, StageSpec
from tuyere_trainer.recipes.endpoint.batches import CLOCK, ELAPSED
from tuyere_trainer.recipes.endpoint.examples import Examples
from tuyere_trainer.recipes.endpoint.signals import Signals
from tuyere_trainer.recipes.predictors import apply
from tuyere_trainer.recipes.regression import (
    Candidate,
    Ensemble,
    Problem,
    cross_validate,
    fit_stages,
    linear,
    network,
)
from tuyere_trainer.recipes.regression.screening import MOST_SIGNALS, correlations

HIDDEN_UNITS = 50
WINDOW = 8  # points in each grey fit
POINTS_A_BATCH = 30
SAME_AS_TIME = 0.999  # a signal that correlates so with the time elapsed is the paper's smelting time


def fit_network_alone(
    model: Model, signals: Signals, examples: Examples, course: bool
) -> tuple[Problem, Ensemble]:
    clock = _missing_clock(model, signals, examples) if course else []
    problem = examples.problem(model, [*signals.reads, *clock])
    problem, candidate = _with_network(model, problem, list(problem.features), "network")
    found = cross_validate(problem, [candidate])
    model.stages += fit_stages(problem, found)
    return problem, found


def fit_grey(model: Model, signals: Signals, examples: Examples, blend: bool) -> tuple[Problem, Ensemble]:
    model.stages.append(_grey_stage(model, signals, examples))
    width, own = len(signals.names), grey.AT_END if examples.options.target else grey.TIME_LEFT
    estimates = [f"grey[{own * width + j}]" for j in range(width)]
    forecasts = [f"grey[{grey.FORECAST * width}:{(grey.FORECAST + 1) * width}]"]
    forecasts += _missing_clock(model, signals, examples)
    problem = examples.problem(model, [*estimates, *forecasts])
    # The grey model's own answer comes from the one signal whose curve best foretells the end.
    alike = correlations(np.column_stack([problem.features[each] for each in estimates]), problem.target)
    likely = [estimates[j] for j in np.sort(np.argsort(-alike)[:MOST_SIGNALS])]
    tried = cross_validate(problem, [linear(each, [each], alpha=1.0) for each in likely]).predictions
    best = min(tried, key=lambda each: problem.error(tried[each]))
    candidates = [linear(f"grey model of {signals.names[estimates.index(best)]}", [best], alpha=1.0)]
    if blend:
        problem, candidate = _with_network(model, problem, forecasts, "network on grey forecasts")
        candidates.append(candidate)
    found = cross_validate(problem, candidates)
    precision = {
        name: 1 / (np.var(each - problem.target) + 1e-300) for name, each in found.predictions.items()
    }
    found = replace(
        found, weights={name: float(each / sum(precision.values())) for name, each in precision.items()}
    )
    model.stages += fit_stages(problem, found)
    return problem, found


def _grey_stage(model: Model, signals: Signals, examples: Examples) -> StageSpec:
    lengths, goals = examples.lengths, np.median(examples.last_readings(model, signals), axis=0)
    usual = float(np.median(lengths))
    settings = {
        "window": WINDOW,
        "stride": max(usual / POINTS_A_BATCH, model.timing.period or 1.0),
        "ahead": 1.0,
        "lengths": (float(lengths.min()), usual, float(lengths.max())),
    }
    return StageSpec(
        kind="grey", reads=[CLOCK, *signals.reads], writes="grey", settings=settings, arrays={"goals": goals}
    )


def _missing_clock(model: Model, signals: Signals, examples: Examples) -> list[str]:
    with np.errstate(invalid="ignore", divide="ignore"):
        alike = np.corrcoef(examples.elapsed, examples.readings(model, signals).T)[0, 1:]
    return [] if (alike > SAME_AS_TIME).any() else [ELAPSED]


def _with_network(model: Model, problem: Problem, reads: list[str], name: str) -> tuple[Problem, Candidate]:
    """One hidden layer of sigmoid units, on inputs scaled to [-1, 1]."""
    inputs = np.column_stack([problem.features[reference] for reference in reads])
    least, most = np.nan_to_num(
        np.nanquantile(inputs, [0.001, 0.999], axis=0)
    )  # a wild forecast sets no scale
    factor = np.divide(2, most - least, out=np.zeros_like(most), where=most > least)
    scaler = StageSpec(
        kind="standardise",
        reads=reads,
        writes="scaled",
        settings={"bound": 1.0},
        arrays={"centre": (least + most) / 2, "factor": factor},
    )
    model.stages.append(scaler)
    problem = replace(problem, features={**problem.features, "scaled": np.nan_to_num(apply(scaler, inputs))})
    candidate = network(
        name, ["scaled"], most_rows=4000, hidden_layer_sizes=(HIDDEN_UNITS,), activation="logistic",
        solver="lbfgs", alpha=0.1, max_iter=300,
    )  # fmt: skip
    return problem, replace(candidate, standardise=False)
