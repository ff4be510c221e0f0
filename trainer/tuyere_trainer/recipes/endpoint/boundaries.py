"""The first stages of an end-point model: its signals, and what begins and ends a batch."""

import logging
from typing import NamedTuple

import numpy as np

from tuyere.block import Floats
from tuyere.errors import TuyereError
from tuyere.expressions import expression_stage, parse
from tuyere.kernels import batch as clock
from tuyere.model import Model, StageSpec
from tuyere_trainer.recipes.endpoint.batches import MATRIX, Batches, find_batches
from tuyere_trainer.recipes.endpoint.options import EndpointOptions
from tuyere_trainer.recipes.endpoint.signals import Signals, as_numbers
from tuyere_trainer.recipes.inputs import usable_signals
from tuyere_trainer.recipes.preparing import check_expression, prepare
from tuyere_trainer.recipes.regression.problem import Mask, Rows
from tuyere_trainer.replaying import groups
from tuyere_trainer.tables import Recording

log = logging.getLogger(__name__)

ABANDON_AFTER = 4  # long batches: a name that returns after so long a silence is a new batch
FOR_EVER = 1e12


class Marked(NamedTuple):
    model: Model
    signals: Signals
    batches: Batches
    allowed: Mask  # the rows that --when and --exclude leave
    marks: list[str]  # the columns that say where batches begin and end


def mark_batches(recording: Recording, options: EndpointOptions) -> Marked:
    if options.batch and not np.isfinite(recording.column(options.batch)).any():
        raise TuyereError(f'the batch column "{options.batch}" is empty; name another with --batch')
    name = groups(recording, options.batch).astype(np.intp) if options.batch else None
    one_row_each = not options.marked or (name is not None and _have_one_row_each(name))
    if one_row_each and not options.target:
        raise TuyereError(
            f'nearly every "{options.batch}" has a single row, so no time left can be worked out; '
            "give the column that holds each batch's length as --target"
        )
    names = usable_signals(recording, [each for each in (options.batch, options.target) if each])
    marks = [
        each for text in (options.when, options.start, options.end) if text for each in parse(text).names
    ]
    if one_row_each:
        prepared = prepare("endpoint", recording, options, names)
        model, signals = prepared.model, as_numbers(prepared, recording)
        model.timing.events, model.timing.silence = True, None
        return Marked(model, signals, find_batches(model, recording), prepared.rows, marks)
    if not options.target:
        return _follow_batches(recording, options, names, name, marks)
    marked = _follow_batches(recording, options, [*names, options.target], name, marks)
    if marked.batches.varies_within(recording.column(options.target)):
        return marked
    log.info('"%s" is no input: it has one value for each batch, known at its end.', options.target)
    marked = _follow_batches(recording, options, names, name, marks)
    if options.target in [signal.name for signal in marked.model.inputs]:
        raise TuyereError(f'no expression can use "{options.target}", which is known only after its batch')
    if marked.batches.trails(recording.column(options.target)):
        log.info("It changes between batches, so each new value is taken as the result of the batch before.")
    return marked


def _follow_batches(
    recording: Recording, options: EndpointOptions, names: list[str], name: Rows | None, marks: list[str]
) -> Marked:
    batch, conditions = options.batch, [parse(text) for text in (options.start, options.end) if text]
    for condition in conditions:
        check_expression(condition, recording)
    extra = [column for condition in conditions for column in condition.names]
    prepared = prepare("endpoint", recording, options, names, batch=batch, extra=extra)
    model, signals = prepared.model, as_numbers(prepared, recording)
    model.timing.spacing = 0.0  # every row gets a value, however soon it follows another
    columns, reads, abandon = [signal.name for signal in model.inputs], signals.reads, None
    if batch and name is not None:
        blanks_are_pauses = _blanks_are_pauses(recording.column(batch), name)
        model.inputs[columns.index(batch)].hold = 0.0 if blanks_are_pauses else FOR_EVER
        model.timing.period = model.timing.period or 1.0
        reads.append(f"inputs[{columns.index(batch)}]")
        abandon = ABANDON_AFTER * _long_batch(recording, name) or None
        if not options.independent_batches:
            _let_readings_last(model, recording, name, marks)
    if conditions:
        model.stages.append(expression_stage(conditions, columns, "marks"))
        reads.append("marks")
    settings = {
        "named": bool(batch), "start": bool(options.start), "end": bool(options.end),
        "counts_rows": recording.clock == "rows", "abandon": None if recording.clock == "rows" else abandon,
    }  # fmt: skip
    width = len(signals.names)
    arrays = {"usual": np.full(width, np.nan), "low": np.full(width, -np.inf), "high": np.full(width, np.inf)}
    model.stages.append(StageSpec(kind="batch", reads=reads, writes=MATRIX, settings=settings, arrays=arrays))
    held = Signals(MATRIX, list(range(clock.CLOCK, clock.CLOCK + width)), signals.names)
    return Marked(model, held, find_batches(model, recording), prepared.rows, [*marks, batch or ""])


def _have_one_row_each(name: Rows) -> bool:
    return bool(np.mean(np.unique(name, return_counts=True)[1] == 1) > 0.9)


def _blanks_are_pauses(column: Floats, name: Rows) -> bool:
    """A table that names the batch on row after row means no batch by a run of blanks after it."""
    order = np.argsort(name, kind="stable")
    ends = order[np.diff(name[order], append=-1) != 0]
    named = np.isfinite(column)
    repeats = np.median(np.unique(name[named], return_counts=True)[1]) > 1
    follows = np.mean(named[order][1:][named[order][:-1]]) > 0.5
    return bool(repeats and follows and np.mean(~named[ends]) > 0.5)


def _long_batch(recording: Recording, name: Rows) -> float:
    """In seconds. A name may be used again later, so where batches take turns each run of it counts alone."""
    order = np.argsort(recording.device, kind="stable")
    if np.mean(np.diff(name[order]) != 0) > 0.5:
        order = np.argsort(name, kind="stable")
    starts, time = np.flatnonzero(np.diff(name[order], prepend=-1)), recording.time[order]
    return float(np.quantile(np.maximum.reduceat(time, starts) - np.minimum.reduceat(time, starts), 0.95))


def _let_readings_last(model: Model, recording: Recording, name: Rows, marks: list[str]) -> None:
    """States, and signals that run on from one batch into the next, need not be sent again for a new name.

    Any other, such as a probe or a charge weight, would tell of the wrong batch.
    """
    order = np.argsort(recording.device, kind="stable")
    changes = (np.diff(name[order]) != 0) & (np.diff(recording.device[order]) == 0)
    afresh = np.diff(recording.time[order])[changes] < 0
    if changes.mean() > 0.5 or 2 * afresh.sum() > len(afresh):  # they overlap, or each counts time from 0
        return
    for signal in model.inputs:
        column = recording.column(signal.name)
        rows = order[np.isfinite(column[order])]
        new = (np.diff(name[rows]) != 0) & (np.diff(recording.device[rows]) == 0)
        before, first = column[rows[:-1][new]], column[rows[1:][new]]
        runs_on = new.any() and np.abs(first - before).sum() <= np.abs(first - np.median(first)).sum()
        signal.lasting = signal.name != model.timing.batch and bool(
            runs_on or signal.text or signal.name in marks
        )
