"""A grey model and a back-propagation network for the end of a batch: Song and Wu, TELKOMNIKA 14(3), 2016.

1. GM(1,1) forecasts each signal's next point (the `grey` stage).
2. The forecasts, scaled to [-1, 1], feed one hidden layer of 50 sigmoid units.
3. The grey model answers by itself too, with the time until one signal's curve meets its usual end value or,
   for a target, with where that curve will be at the usual end. A straight line corrects that answer.
4. The two answers are blended, with weights inverse to their error variances on held-back batches.

The window, the spacing of points and step 3 are our choices. `--method grey` is step 3 alone, and `bp` is
the network alone, on the readings.
"""

from dataclasses import replace

import numpy as np

from tuyere.stages import Columns
from tuyere.stages.batch.grey import GreySettings, grey_spec
from tuyere.stages.predictors.standardise import standardise_spec
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.modelling.search import Trial, best
from tuyere_trainer.recipes.endpoint.examples import BatchExamples
from tuyere_trainer.recipes.predictors import apply
from tuyere_trainer.recipes.regression.ensemble import (
    Ensemble,
    Regressor,
    linear,
    network,
    predict_held_back,
    select_ensemble,
)
from tuyere_trainer.recipes.regression.problem import Problem
from tuyere_trainer.recipes.regression.screening import MOST_SIGNALS, correlations

HIDDEN_UNITS = 50
WINDOW = 8  # points in each grey fit
POINTS_A_BATCH = 30
SAME_AS_TIME = 0.999  # a signal that correlates so with the time elapsed is the paper's smelting time


def fit_grey(examples: BatchExamples, blend: bool) -> Ensemble:
    grey = _add_grey_model(examples)
    answers = grey["at_end" if examples.options.target else "time_left"]
    by_signal = {name: answers[j] for j, name in enumerate(examples.signals.names)}
    forecasts = [grey["forecast"], *_smelting_time(examples)]
    problem = examples.problem([*by_signal.values(), *forecasts])
    candidates = [_best_curve(problem, by_signal)]
    if blend:
        problem, bp = _with_network(examples.builder, problem, forecasts, "network on grey forecasts")
        candidates.append(bp)
    predictions = predict_held_back(problem, candidates)
    precisions = {name: 1 / (np.var(each - problem.target) + 1e-300) for name, each in predictions.items()}
    weights = {name: float(each / sum(precisions.values())) for name, each in precisions.items()}
    return Ensemble(problem, candidates, predictions, weights)


def fit_network_alone(examples: BatchExamples) -> Ensemble:
    reads = [*examples.signals.reads, *_smelting_time(examples)]
    problem, bp = _with_network(examples.builder, examples.problem(reads), reads, "network")
    return select_ensemble(problem, [bp])


def _add_grey_model(examples: BatchExamples) -> Columns:
    shortest, usual, longest = (float(pick(examples.lengths)) for pick in (np.min, np.median, np.max))
    stride = max(usual / POINTS_A_BATCH, examples.builder.model.timing.period or 1.0)
    settings = GreySettings(WINDOW, stride, ahead=1.0, lengths=(shortest, usual, longest))
    goals = np.median(examples.last_readings(), axis=0)
    return examples.builder.add(grey_spec(settings, goals), examples.clock, *examples.signals.reads)


def _smelting_time(examples: BatchExamples) -> list[Columns]:
    """The time so far is one of the paper's inputs. It is added if no signal is a timer."""
    if not examples.have_course:
        return []
    with np.errstate(invalid="ignore", divide="ignore"):
        alike = np.corrcoef(examples.elapsed, examples.readings().T)[0, 1:]
    return [] if (alike > SAME_AS_TIME).any() else [examples.clock["elapsed"]]


def _best_curve(problem: Problem, answers: dict[str, Columns]) -> Regressor:
    """A line through the answer of the one signal that best foretells the end."""
    lines = [linear(f"grey model of {name}", [answer], alpha=1.0) for name, answer in answers.items()]
    alike = correlations(problem.matrix([*answers.values()]), problem.target)
    lines = [lines[j] for j in np.sort(np.argsort(-alike)[:MOST_SIGNALS])]
    predictions = predict_held_back(problem, lines)
    return best(Trial(line, problem.error(predictions[line.name])) for line in lines).candidate


def _with_network(
    builder: ModelBuilder, problem: Problem, reads: list[Columns], name: str
) -> tuple[Problem, Regressor]:
    """Gives the problem with the network's scaled inputs among its features."""
    inputs = problem.matrix(reads)
    # Quantiles, so that a wild forecast sets no scale.
    least, most = np.nan_to_num(np.nanquantile(inputs, [0.001, 0.999], axis=0))
    factor = np.divide(2, most - least, out=np.zeros_like(most), where=most > least)
    scaler = standardise_spec((least + most) / 2, factor, bound=1.0)
    scaled = builder.add(scaler, *reads, writes="scaled")
    problem = replace(problem, features={**problem.features, scaled: np.nan_to_num(apply(scaler, inputs))})
    layers = {"hidden_layer_sizes": (HIDDEN_UNITS,), "activation": "logistic"}
    bp = network(name, [scaled], 1, most_rows=4000, solver="lbfgs", alpha=0.1, max_iter=300, **layers)
    return problem, replace(bp, standardise=False)
