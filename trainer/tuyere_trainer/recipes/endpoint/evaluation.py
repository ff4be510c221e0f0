"""Sets an end-point model beside the naive rule, in training and on new batches."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tuyere.block import Floats
from tuyere.model import Model
from tuyere_trainer.recipes.endpoint.batches import Batches, batch_stage, find_batches
from tuyere_trainer.recipes.endpoint.examples import Examples, outcomes_of, truth
from tuyere_trainer.recipes.endpoint.options import EndpointOptions
from tuyere_trainer.recipes.regression import Ensemble, Problem, held_out_parts, measured_parts, summarise
from tuyere_trainer.recipes.regression.problem import Mask
from tuyere_trainer.replaying import Replay, last_marked_row
from tuyere_trainer.report.parts import Part, Table, Timeline, Verdict
from tuyere_trainer.tables import Recording

HOW = "Whole batches were held back, a fifth at a time. Each counts equally, without its last row."
SHOWN_BATCHES = 5
QUARTERS = "first quarter", "second quarter", "third quarter", "last quarter"


def time_unit(usual: float) -> tuple[str, float]:
    """The unit in which people think of batches that last so many seconds, and its seconds."""
    return ("h", 3600) if usual >= 36_000 else ("min", 60) if usual >= 600 else ("s", 1)


def naive_rules(
    usual: Floats | float, elapsed: Floats, reading: Floats | None, options: EndpointOptions
) -> dict[str, Floats]:
    """What an operator would say without a model. `usual` is the median length, or end value."""
    if not options.target:
        return {"the usual length less the time so far": np.clip(usual - elapsed, 0, options.horizon)}
    rules = {"the usual end value": usual + 0 * elapsed}
    if reading is not None:
        rules["the last reading"] = np.where(np.isfinite(reading), reading, usual)
    return rules


def last_reading(model: Model, recording: Recording, batches: Batches, target: str | None) -> Floats | None:
    """The target's latest value in each row's batch, if the model reads it."""
    if not target or target not in [signal.name for signal in model.inputs]:
        return None
    column = recording.column(target)
    source = last_marked_row(recording, np.isfinite(column), model.timing.batch)
    return np.where(batches.number[source] == batches.number, column[source], np.nan)


def held_out_rules(model: Model, examples: Examples, problem: Problem) -> dict[str, Floats]:
    number, usual = examples.batches.number[examples.rows], np.empty(len(problem.target))
    for train, test in problem.folds:
        usual[test] = np.median(examples.outcomes[np.unique(number[train])])
    reading = last_reading(model, examples.recording, examples.batches, examples.options.target)
    return naive_rules(
        usual, examples.elapsed, None if reading is None else reading[examples.rows], examples.options
    )


def errors_by_quarter(
    batches: Batches, rows: Mask, wanted: Floats, predictions: Mapping[str, Floats], weights: Floats
) -> list[list[Any]]:
    """MAE by how far the batch has come: a row for each model, whose name comes first."""
    length = batches.each_row(batches.lengths)[rows]
    quarter = np.minimum(4 * batches.elapsed[rows] / np.maximum(length, 1e-9), 3).astype(int)
    total = np.bincount(quarter, weights, 4)
    table = []
    for name, predicted in predictions.items():
        sums = np.bincount(quarter, weights * np.abs(predicted - wanted), 4)
        table.append([name, *(float(s / t) if t else None for s, t in zip(sums, total, strict=True))])
    return table


def summary_of(
    model: Model, examples: Examples, problem: Problem, found: Ensemble, predicted: Floats, by: Floats | None
) -> dict[str, Any]:
    """What training found, for `report_parts`."""
    batches, rules = examples.batches, held_out_rules(model, examples, problem)
    held_out = summarise(problem, found, rules, HOW, predicted, by)
    weights, models = problem.weights_of(np.arange(len(predicted))), beside_rules(predicted, rules)
    return {
        "batches": int(examples.whole.sum()),
        "usual": float(np.median(examples.outcomes[examples.whole])),
        "shortest": examples.shortest,
        "held_out": held_out,
        "quarters": errors_by_quarter(batches, examples.rows, problem.target, models, weights),
    }


def beside_rules(predicted: Floats, rules: Mapping[str, Floats]) -> dict[str, Floats]:
    return {"this model": predicted, **{f"naive rule: {name}": each for name, each in rules.items()}}


def report_parts(
    model: Model, recording: Recording, replay: Replay, options: EndpointOptions, training: bool
) -> list[Part]:
    summary, batches = model.summary, find_batches(model, recording)
    unit, per = time_unit(summary["usual"]) if model.unit == "s" and not options.target else (model.unit, 1)
    parts = held_out_parts(summary["held_out"], unit, per)
    if not len(batches):
        return [Verdict("No batch begins in these rows, so no error can be measured.", True)]
    replay = replace(replay, outputs={name: values / per for name, values in replay.outputs.items()})
    whole = ~batches.cut_off(summary["shortest"])
    wanted = truth(batches, np.where(whole, outcomes_of(batches, recording, options), np.nan), options) / per
    rows = batches.before_the_end(whole) & np.isfinite(wanted)
    quarters = [[name, *(each and each / per for each in errors)] for name, *errors in summary["quarters"]]
    if not training:
        reading = last_reading(model, recording, batches, options.target)
        rules = naive_rules(summary["usual"], batches.elapsed, reading, options)
        rules = {name: values / per for name, values in rules.items()}
        weights = batches.each_row(
            1 / np.maximum(np.bincount(batches.number[rows], minlength=len(batches)), 1)
        )
        parts = measured_parts(
            np.where(rows, wanted, np.nan), replay.outputs, rules, "absolute", unit, weights
        )
        if count := np.sum(~whole):
            parts.append(Verdict(f"Left out {count} of {len(batches)} batches, which seem to be cut off."))
        rows &= np.isfinite(replay.outputs["value"])
        predictions = {
            name: each[rows] for name, each in beside_rules(replay.outputs["value"], rules).items()
        }
        quarters = errors_by_quarter(batches, rows, wanted[rows], predictions, weights[rows])
    if batch_stage(model) is None:
        return parts
    if rows.any():
        title = f"MAE{f' ({unit})' if unit else ''} as the batch goes on"
        parts.append(Table(title, ["model", *QUARTERS], quarters, "On held-back rows." if training else ""))
    return [
        *parts,
        _timeline(model.target + (f" ({unit})" if unit else ""), replay, batches, wanted, training),
    ]


def _timeline(what: str, replay: Replay, batches: Batches, wanted: Floats, training: bool) -> Timeline:
    """The last batches laid end to end, because their own clocks may overlap or start from 0."""
    shown = np.arange(len(batches))[-SHOWN_BATCHES:]
    gap = 0.05 * float(np.median(batches.lengths[shown])) or 1.0
    starts = np.cumsum(batches.lengths[shown] + gap) - batches.lengths[shown] - gap
    own = [np.flatnonzero(batches.running & (batches.number == number)) for number in shown]
    time = np.concatenate(
        [
            np.append(batches.elapsed[rows], batches.elapsed[rows[-1]] + gap / 2) + start
            for rows, start in zip(own, starts, strict=True)
        ]
    )

    def laid(values: Floats) -> Floats:
        return np.concatenate([np.append(values[rows], np.nan) for rows in own])

    return Timeline(
        f"{what} in the last {len(shown)} batches",
        time,
        {"predicted": laid(replay.outputs["value"]), "true": laid(wanted)},
        band=(laid(replay.outputs["low"]), laid(replay.outputs["high"])),
        dated=False,
        note="The model was fitted to these batches, so it will do less well on new ones."
        if training
        else "",
    )
