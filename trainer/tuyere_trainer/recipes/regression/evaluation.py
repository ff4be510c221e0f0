"""Sets a model beside its naive rule: on the rows held back in training, and on new ones."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tuyere.block import Floats
from tuyere_trainer.recipes.regression.ensemble import Ensemble
from tuyere_trainer.recipes.regression.interval import COVERAGE, held_out_coverage
from tuyere_trainer.recipes.regression.problem import Loss, Problem, error_of
from tuyere_trainer.report.parts import Part, Plot, Table, Verdict

MEASURES = {"squared": "RMSE", "absolute": "MAE"}
LEAST_GAIN = 0.05  # a smaller one comes easily from picking the best of several models
SURE = 2.5  # standard errors; a little more than is usual, as the model is the best of several
BLOCKS = 20  # of neighbouring rows, which err together
COVERAGE_SLACK = 0.05
DOTS = 400


def summarise(
    problem: Problem,
    ensemble: Ensemble,
    naive: Mapping[str, Floats],
    how: str,
    predicted: Floats | None = None,
    by: Floats | None = None,
) -> dict[str, Any]:
    """For `model.summary["held_out"]`. `naive` has the held-back predictions of each naive rule, by name.

    `how` says how rows were held back. `predicted` replaces the ensemble's own, if later stages change them.
    """
    predicted = ensemble.predicted if predicted is None else predicted
    rule = min(naive, key=lambda name: problem.error(naive[name]))
    dots = problem.tested[:: -(-len(problem.tested) // DOTS)]
    return {
        "how": how,
        "loss": problem.loss,
        "rows": len(problem.tested),
        "error": problem.error(predicted),
        "coverage": held_out_coverage(problem, predicted, by),
        "steady": _surely_better(problem, predicted, naive[rule]),
        "naive": {name: problem.error(values) for name, values in naive.items()},
        "candidates": {name: problem.error(values) for name, values in ensemble.predictions.items()},
        "shares": dict(ensemble.weights),
        "dots": [[float(f"{x:.6g}") for x in values[dots]] for values in (problem.target, predicted)],
    }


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


def held_out_parts(summary: Mapping[str, Any], unit: str = "", per: float = 1.0) -> list[Part]:
    """What `summarise` found. `unit` is `per` times the target's own."""
    error, naive = summary["error"] / per, {name: each / per for name, each in summary["naive"].items()}
    truth, predicted = np.divide(summary["dots"], per)
    measure, shares = MEASURES[summary["loss"]], summary["shares"]
    rows = [
        ["this model", error, None],
        *([f"naive rule: {name}", each, None] for name, each in naive.items()),
        *([name, each / per, shares.get(name)] for name, each in summary["candidates"].items()),
    ]
    note = (
        f"{summary['how']} These {summary['rows']:,} held-back rows also chose the model, which flatters it."
    )
    return [
        _verdict("held-back", measure, unit, error, naive, summary["steady"]),
        *_coverage("held-back", summary["coverage"]),
        Table(
            "Error on held-back rows", ["model", _titled(measure, unit), "share in this model"], rows, note
        ),
        _scatter("Held-back predictions", truth, predicted, unit),
    ]


def measured_parts(
    truth: Floats, outputs: Mapping[str, Floats], naive: Mapping[str, Floats], loss: Loss = "squared",
    unit: str = "", weights: Floats | None = None,
) -> list[Part]:  # fmt: skip
    """For rows that training never saw. `outputs` has `value`, `low` and `high`; `truth` may have gaps."""
    known = np.isfinite(truth)
    rows = known & np.isfinite([outputs["value"], *naive.values()]).all(axis=0)
    if not rows.any():
        return [Verdict("No row has both a prediction and a true value, so no error can be measured.", True)]
    truth, weights = truth[rows], None if weights is None else weights[rows]
    models = {"this model": outputs["value"], **{f"naive rule: {name}": v for name, v in naive.items()}}
    table = [
        [name, *(error_of(values[rows] - truth, kind, weights) for kind in ("squared", "absolute"))]
        for name, values in models.items()
    ]
    error = error_of(outputs["value"][rows] - truth, loss, weights)
    rules = {name: error_of(values[rows] - truth, loss, weights) for name, values in naive.items()}
    held = (outputs["low"][rows] <= truth) & (truth <= outputs["high"][rows])
    note = f"On {rows.sum():,} of the {known.sum():,} rows that have a true value."
    return [
        _verdict("these", MEASURES[loss], unit, error, rules),
        *_coverage("these", float(np.average(held, weights=weights))),
        Table("Error", ["model", _titled("RMSE", unit), _titled("MAE", unit)], table, note),  # type: ignore[arg-type]
        _scatter("Predictions", truth, outputs["value"][rows], unit),
    ]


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


def _titled(title: str, unit: str) -> str:
    return f"{title} ({unit})" if unit else title


def _scatter(title: str, truth: Any, predicted: Any, unit: str) -> Plot:
    series = {"rows": (truth, predicted)}
    return Plot(title, _titled("true", unit), _titled("predicted", unit), series, "dots", diagonal=True)
