"""Sets a model beside its naive rule: on the rows held back in training, and on new ones."""

import math
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from tuyere.block import Floats
from tuyere_trainer.modelling.findings import HeldBack, emit
from tuyere_trainer.recipes.regression.ensemble import Ensemble
from tuyere_trainer.recipes.regression.interval import COVERAGE, held_out_coverage
from tuyere_trainer.recipes.regression.problem import Loss, Predictions, Problem, error_of
from tuyere_trainer.report.parts import Part, Plot, Table, Verdict

MEASURES = {"squared": "RMSE", "absolute": "MAE"}
LEAST_GAIN = 0.05  # a smaller one comes easily from picking the best of several models
SURE = 2.5  # standard errors; a little more than is usual, as the model is the best of several
BLOCKS = 20  # of neighbouring rows, which err together
COVERAGE_SLACK = 0.05
DOTS = 400


class HeldOut(msgspec.Struct):
    """How a model did on the rows that were held back. It is kept in the model's summary."""

    how: str  # they were held back
    loss: Loss
    rows: int
    error: float
    coverage: float | None
    steady: bool  # its gain over the best naive rule is more than chance
    naive: dict[str, float]  # the error of each
    candidates: dict[str, float | None]
    shares: dict[str, float]  # the ensemble's weights
    dots: list[list[float]]  # some true values, and their predictions


def summarise_held_out(
    ensemble: Ensemble, predicted: Floats, naive: Predictions, how: str, by: Floats | None = None
) -> HeldOut:
    """`predicted` is the ensemble's, as later stages leave it. `naive` has each naive rule's predictions."""
    problem = ensemble.problem
    errors = {name: problem.error(values) for name, values in naive.items()}
    rule = min(errors, key=errors.__getitem__)
    emit(HeldBack(MEASURES[problem.loss], problem.error(predicted), rule, errors[rule]))
    dots = problem.tested[:: math.ceil(len(problem.tested) / DOTS)]
    return HeldOut(
        how=how,
        loss=problem.loss,
        rows=len(problem.tested),
        error=problem.error(predicted),
        coverage=held_out_coverage(problem, predicted, by),
        steady=_surely_better(problem, predicted, naive[rule]),
        naive=errors,
        candidates={name: problem.error(values) for name, values in ensemble.predictions.items()},
        shares=dict(ensemble.weights),
        dots=[[float(f"{x:.6g}") for x in values[dots]] for values in (problem.target, predicted)],
    )


def _surely_better(problem: Problem, predicted: Floats, rule: Floats) -> bool:
    rows = problem.tested
    blocks = np.arange(len(rows)) * BLOCKS // len(rows)
    group = np.unique(blocks if problem.groups is None else problem.groups[rows], return_inverse=True)[1]
    power = 2 if problem.loss == "squared" else 1
    ours, naive = (
        (np.bincount(group, np.abs(each - problem.target)[rows] ** power) / np.bincount(group)) ** (1 / power)
        for each in (predicted, rule)
    )
    # Some periods stray far further from the mean than others, and would hide a gain that all of them show.
    gains = (naive - ours) / (1 if problem.groups is not None else naive + ours + 1e-300)
    return bool(gains.mean() > SURE * gains.std(ddof=1) / np.sqrt(len(gains)))


def held_out_parts(held_out: HeldOut, unit: str = "", per: float = 1.0) -> list[Part]:
    """`unit` is `per` times the target's own."""
    error = held_out.error / per
    naive = {name: each / per for name, each in held_out.naive.items()}
    measure = MEASURES[held_out.loss]
    rows: list[list[Any]] = [[name, each, None] for name, each in beside_rules(error, naive).items()]
    for name, each in held_out.candidates.items():
        rows.append([name, divided(each, per), held_out.shares.get(name)])
    columns = ["model", with_unit(measure, unit), "share in this model"]
    note = f"{held_out.how} These {held_out.rows:,} held-back rows also chose the model, which flatters it."
    truth, predicted = np.divide(held_out.dots, per)
    return [
        _verdict("held-back", measure, unit, error, naive, held_out.steady),
        *_coverage("held-back", held_out.coverage),
        Table("Error on held-back rows", columns, rows, note),
        _scatter("Held-back predictions", truth, predicted, unit),
    ]


def measured_parts(
    truth: Floats, outputs: Predictions, naive: Predictions, loss: Loss, unit: str, weights: Floats | None
) -> list[Part]:
    """For rows that training never saw. `outputs` has `value`, `low` and `high`; `truth` may have gaps."""
    known = np.isfinite(truth)
    rows = known & np.isfinite([outputs["value"], *naive.values()]).all(axis=0)
    if not rows.any():
        return [Verdict("No row has both a prediction and a true value, so no error can be measured.", True)]
    truth = truth[rows]
    weights = None if weights is None else weights[rows]

    def error(predicted: Floats, kind: Loss = loss) -> float:
        return error_of(predicted[rows] - truth, kind, weights)

    models = beside_rules(outputs["value"], naive)
    table = [(name, error(each, "squared"), error(each, "absolute")) for name, each in models.items()]
    rules = {name: error(each) for name, each in naive.items()}
    held = (outputs["low"][rows] <= truth) & (truth <= outputs["high"][rows])
    note = f"On {rows.sum():,} of the {known.sum():,} rows that have a true value."
    return [
        _verdict("these", MEASURES[loss], unit, error(outputs["value"]), rules),
        *_coverage("these", float(np.average(held, weights=weights))),
        Table("Error", ["model", with_unit("RMSE", unit), with_unit("MAE", unit)], table, note),
        _scatter("Predictions", truth, outputs["value"][rows], unit),
    ]


def beside_rules(ours: Any, naive: Mapping[str, Any]) -> dict[str, Any]:
    return {"this model": ours, **{f"naive rule: {name}": each for name, each in naive.items()}}


def _verdict(
    which: str, measure: str, unit: str, error: float, naive: Mapping[str, float], steady: bool = True
) -> Verdict:
    rule = min(naive, key=naive.__getitem__)
    figures = f"{measure} {f'{error:.3g} {unit}'.strip()} against {naive[rule]:.3g} on {which} rows"
    if not error < naive[rule]:
        return Verdict(f"The model is no better than the naive rule ({rule}): {figures}.", warning=True)
    if error >= (1 - LEAST_GAIN) * naive[rule]:
        doubt = f"a gain of less than {LEAST_GAIN:.0%}"
    elif not steady:
        doubt = "a gain that may well be chance"
    else:
        return Verdict(f"The model beats the naive rule ({rule}): {figures}.")
    return Verdict(f"The model is not clearly better than the naive rule ({rule}): {figures}, {doubt}.", True)


def _coverage(which: str, coverage: float | None) -> list[Verdict]:
    if coverage is None:
        return []
    text = f"The {COVERAGE:.0%} interval held the true value in {coverage:.1%} of {which} rows"
    narrow = coverage < COVERAGE - COVERAGE_SLACK
    return [Verdict(f"{text}, so it is too narrow for them." if narrow else f"{text}.", narrow)]


def divided(error: float | None, per: float) -> float | None:
    return None if error is None else error / per


def with_unit(title: str, unit: str) -> str:
    return f"{title} ({unit})" if unit else title


def _scatter(title: str, truth: Floats, predicted: Floats, unit: str) -> Plot:
    series = {"rows": (truth, predicted)}
    return Plot(title, with_unit("true", unit), with_unit("predicted", unit), series, "dots", diagonal=True)
