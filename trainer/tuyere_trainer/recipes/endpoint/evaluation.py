"""Sets an end-point model beside the naive rule, in training and on new batches."""

from typing import Any

import numpy as np

from tuyere.block import Floats, Mask
from tuyere.model import Model
from tuyere_trainer.modelling.search import out_of_fold
from tuyere_trainer.modelling.summary import Summary
from tuyere_trainer.recipes.endpoint.batches import Batches, find_batches
from tuyere_trainer.recipes.endpoint.examples import BatchExamples, outcomes_of, truth
from tuyere_trainer.recipes.endpoint.options import EndpointOptions
from tuyere_trainer.recipes.regression.ensemble import Ensemble
from tuyere_trainer.recipes.regression.evaluation import (
    HeldOut,
    beside_rules,
    divided,
    held_out_parts,
    measured_parts,
    summarise_held_out,
    with_unit,
)
from tuyere_trainer.recipes.regression.problem import Predictions
from tuyere_trainer.replaying import Replay, last_marked_row
from tuyere_trainer.report.parts import Part, Table, Timeline, Verdict
from tuyere_trainer.tables import Recording

HOW = "Whole batches were held back, a fifth at a time. Each counts equally, without its last row."
SHOWN_BATCHES = 5
QUARTERS = "first quarter", "second quarter", "third quarter", "last quarter"


class EndpointSummary(Summary):
    batches: int
    usual: float  # the median length, or end value
    shortest: float  # a shorter batch at a table's edge is taken to be cut off
    held_out: HeldOut
    quarters: list[list[Any]]  # see `errors_by_quarter`
    columns: dict[str, list[str]] = {}  # their names, by matrix


def time_unit(usual: float) -> tuple[str, float]:
    """The unit in which people think of batches that last so many seconds, and its seconds."""
    if usual >= 36_000:
        return "h", 3600
    return ("min", 60) if usual >= 600 else ("s", 1)


def naive_rules(
    usual: Floats | float, elapsed: Floats, reading: Floats | None, options: EndpointOptions
) -> dict[str, Floats]:
    """What an operator would say without a model. `usual` is the median length, or end value."""
    if not options.target:
        return {"the usual length less the time so far": np.clip(usual - elapsed, 0, options.horizon)}
    rules = {"the usual end value": np.full_like(elapsed, usual)}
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


def errors_by_quarter(
    batches: Batches, rows: Mask, wanted: Floats, predictions: Predictions, weights: Floats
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


def summarise(
    examples: BatchExamples, ensemble: Ensemble, predicted: Floats, by: Floats | None
) -> EndpointSummary:
    problem = ensemble.problem
    batches = examples.batches
    number = batches.number[examples.rows]
    medians = [np.median(examples.outcomes[np.unique(number[fold.train])]) for fold in problem.folds]
    usual = out_of_fold(problem.folds, medians, len(number))
    reading = last_reading(examples.builder.model, examples.recording, batches, examples.options.target)
    reading = None if reading is None else reading[examples.rows]
    rules = naive_rules(usual, examples.elapsed, reading, examples.options)
    held_out = summarise_held_out(ensemble, predicted, rules, HOW, by)
    weights = problem.weights_of(np.arange(len(number)))
    predictions = beside_rules(predicted, rules)
    quarters = errors_by_quarter(batches, examples.rows, problem.target, predictions, weights)
    outcomes = examples.outcomes[examples.whole]
    return EndpointSummary(len(outcomes), float(np.median(outcomes)), examples.shortest, held_out, quarters)


def evaluate(model: Model, recording: Recording, replayed: Replay, training: bool) -> list[Part]:
    options = EndpointOptions(**model.options)
    summary = EndpointSummary.of(model)
    batches = find_batches(model, recording)
    if not len(batches):
        return [Verdict("No batch begins in these rows, so no error can be measured.", True)]
    unit, per = time_unit(summary.usual) if model.unit == "s" and not options.target else (model.unit, 1)
    outputs = {name: values / per for name, values in replayed.outputs.items()}
    whole = ~batches.cut_off(summary.shortest)
    wanted = truth(batches, np.where(whole, outcomes_of(batches, recording, options), np.nan), options) / per
    rows = batches.before_the_end(whole) & np.isfinite(wanted)
    if training:
        parts = held_out_parts(summary.held_out, unit, per)
        quarters = [[name, *(divided(each, per) for each in errors)] for name, *errors in summary.quarters]
    else:
        reading = last_reading(model, recording, batches, options.target)
        rules = naive_rules(summary.usual, batches.elapsed, reading, options)
        rules = {name: values / per for name, values in rules.items()}
        counts = np.bincount(batches.number[rows], minlength=len(batches))
        weights = batches.each_row(1 / np.maximum(counts, 1))
        parts = measured_parts(np.where(rows, wanted, np.nan), outputs, rules, "absolute", unit, weights)
        if count := np.sum(~whole):
            parts.append(Verdict(f"Left out {count} of {len(batches)} batches, which seem to be cut off."))
        rows &= np.isfinite(outputs["value"])
        predictions = {name: each[rows] for name, each in beside_rules(outputs["value"], rules).items()}
        quarters = errors_by_quarter(batches, rows, wanted[rows], predictions, weights[rows])
    if not batches.clock:
        return parts
    if rows.any():
        title = f"{with_unit('MAE', unit)} as the batch goes on"
        parts.append(Table(title, ["model", *QUARTERS], quarters, "On held-back rows." if training else ""))
    note = "The model was fitted to these batches, so it will do less well on new ones." if training else ""
    return [*parts, _timeline(with_unit(model.target, unit), outputs, batches, wanted, note)]


def _timeline(what: str, outputs: Predictions, batches: Batches, wanted: Floats, note: str) -> Timeline:
    """The last batches laid end to end, because their own clocks may overlap or start from 0."""
    shown = np.arange(len(batches))[-SHOWN_BATCHES:]
    lengths = batches.lengths[shown]
    gap = 0.05 * float(np.median(lengths)) or 1.0
    starts = np.cumsum(lengths + gap) - lengths - gap
    own = [np.flatnonzero(batches.running & (batches.number == number)) for number in shown]
    times = [
        np.append(batches.elapsed[rows], length + gap / 2) + start
        for rows, length, start in zip(own, lengths, starts, strict=True)
    ]

    def laid(values: Floats) -> Floats:
        return np.concatenate([np.append(values[rows], np.nan) for rows in own])

    return Timeline(
        f"{what} in the last {len(shown)} batches",
        np.concatenate(times),
        {"predicted": laid(outputs["value"]), "true": laid(wanted)},
        band=(laid(outputs["low"]), laid(outputs["high"])),
        dated=False,
        note=note,
    )
