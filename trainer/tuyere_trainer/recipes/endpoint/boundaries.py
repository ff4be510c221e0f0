"""The first stages of an end-point model: its signals, and what begins and ends a batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tuyere.block import Floats, Mask, RowNumbers
from tuyere.errors import TuyereError
from tuyere.expressions import expression_spec, parse
from tuyere.model import Model
from tuyere.stages import Columns
from tuyere.stages.batch.clock import BatchSettings, clock_spec
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.modelling.findings import Choice, Note, emit
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.recipes.endpoint.batches import MATRIX, Batches, find_batches
from tuyere_trainer.recipes.endpoint.options import EndpointOptions
from tuyere_trainer.recipes.inputs import usable_signals
from tuyere_trainer.recipes.preparing import Prepared, check_expression, prepare
from tuyere_trainer.recipes.regression.one_hot import add_one_hot
from tuyere_trainer.replaying import groups, replay
from tuyere_trainer.tables import Recording

ABANDON_AFTER = 4  # long batches: a name that returns after so long a silence is a new batch
FOR_EVER = 1e12
TELLING_SHARE = 0.4  # of all rows, that a signal must tell from first rows to be any use


class Signals(NamedTuple):
    """Some of a run of columns, which hold plain numbers."""

    among: Columns
    places: Sequence[int]
    names: list[str]

    @property
    def reads(self) -> list[Columns]:
        run = self.among[self.places[0] : self.places[-1] + 1]
        return [run] if run.count == len(self.places) else [self.among[j] for j in self.places]

    @property
    def columns(self) -> dict[str, Columns]:
        return {name: self.among[j] for name, j in zip(self.names, self.places, strict=True)}

    def chosen(self, which: list[int]) -> "Signals":
        return Signals(self.among, [self.places[j] for j in which], [self.names[j] for j in which])


@dataclass(frozen=True)
class MarkedBatches:
    builder: ModelBuilder
    recording: Recording
    options: EndpointOptions
    signals: Signals
    states: list[Columns]  # the one-hot columns of text signals
    batches: Batches
    allowed: Mask  # the rows that --when and --exclude leave


def mark_batches(recording: Recording, options: EndpointOptions) -> MarkedBatches:
    one_row_each = not options.marked
    if options.batch:
        if not np.isfinite(recording.column(options.batch)).any():
            raise TuyereError(f'the batch column "{options.batch}" is empty; name another with --batch')
        one_row_each = bool(np.mean(Groups(groups(recording, options.batch)).sizes == 1) > 0.9)
    if one_row_each and not options.target:
        raise TuyereError(
            f'nearly every "{options.batch}" has a single row, so no time left can be worked out; '
            "give the column that holds each batch's length as --target"
        )
    names = usable_signals(recording, [options.batch, options.target])
    if one_row_each:
        prepared = prepare("endpoint", recording, options, names)
        prepared.model.timing.events = True
        prepared.model.timing.silence = None
        signals, states = _as_numbers(prepared, recording)
        batches = find_batches(prepared.model, recording)
        return MarkedBatches(prepared.builder, recording, options, signals, states, batches, prepared.rows)
    target = options.target
    if not target:
        return _follow_batches(recording, options, names)
    marked = _follow_batches(recording, options, [*names, target])
    if marked.batches.varies_within(recording.column(target)):
        return marked
    text = f'"{target}" is no input: it has one value for each batch, known at its end.'
    emit(Choice(text, "target is an input", False))
    marked = _follow_batches(recording, options, names)
    if target in [signal.name for signal in marked.builder.model.inputs]:
        raise TuyereError(f'no expression can use "{target}", which is known only after its batch')
    if marked.batches.trails(recording.column(target)):
        text = "It changes between batches, so each new value is taken as the result of the batch before."
        emit(Note(text))
    return marked


def _as_numbers(prepared: Prepared, recording: Recording) -> tuple[Signals, list[Columns]]:
    names = prepared.names
    if not any(name in recording.words for name in names):
        return Signals(prepared.signals, range(len(names)), names), []
    numbers, names = add_one_hot(prepared.builder, recording, names, prepared.signals, "numbers")
    numeric = [j for j, name in enumerate(names) if name in prepared.names]
    states = [numbers[j] for j in range(numbers.count) if j not in numeric]
    return Signals(numbers, range(len(names)), names), states


def _follow_batches(recording: Recording, options: EndpointOptions, names: list[str]) -> MarkedBatches:
    batch = options.batch
    conditions = [parse(text) for text in (options.start, options.end) if text]
    for condition in conditions:
        check_expression(condition, recording)
    extra = [column for condition in conditions for column in condition.names]
    prepared = prepare("endpoint", recording, options, names, batch=batch, extra=extra)
    builder = prepared.builder
    model = builder.model
    model.timing.spacing = 0.0  # every row gets a value, however soon it follows another
    inputs = [signal.name for signal in model.inputs]
    signals, states = _as_numbers(prepared, recording)
    reads = signals.reads
    settings = BatchSettings(bool(batch), bool(options.start), bool(options.end), recording.clock == "rows")
    if batch:
        name = groups(recording, batch).astype(np.intp)
        blanks_are_pauses = _blanks_are_pauses(recording.column(batch), name)
        model.inputs[inputs.index(batch)].hold = 0.0 if blanks_are_pauses else FOR_EVER
        model.timing.period = model.timing.period or 1.0
        reads.append(builder.input(batch))
        if not settings.counts_rows:
            settings.abandon = ABANDON_AFTER * _long_batch(recording, name) or None
        if not options.independent_batches:
            _let_readings_last(model, recording, name, options.marks)
    if conditions:
        reads.append(builder.add(expression_spec(conditions, inputs), writes="marks"))
    written = builder.add(clock_spec(settings, len(signals.names)), *reads, writes=MATRIX)
    held = signals._replace(among=written["signals"])
    batches = find_batches(model, recording)
    return MarkedBatches(builder, recording, options, held, states, batches, prepared.rows)


def _blanks_are_pauses(column: Floats, name: RowNumbers) -> bool:
    """A table that names the batch on row after row means no batch by a run of blanks after it."""
    batches = Groups(name)
    named = np.isfinite(column[batches.order])
    repeats = np.median(Groups(name, np.isfinite(column)).sizes) > 1
    follows = np.mean(named[1:][named[:-1]]) > 0.5
    return bool(repeats and follows and np.mean(~named[batches.starts + batches.sizes - 1]) > 0.5)


def _long_batch(recording: Recording, name: RowNumbers) -> float:
    """In seconds. A name may be used again later, so where batches take turns each run of it counts alone."""
    order = Groups(recording.device).order
    if np.mean(np.diff(name[order]) != 0) > 0.5:
        order = Groups(name).order
    starts = np.flatnonzero(np.diff(name[order], prepend=-1))
    time = recording.time[order]
    return float(np.quantile(np.maximum.reduceat(time, starts) - np.minimum.reduceat(time, starts), 0.95))


def _let_readings_last(model: Model, recording: Recording, name: RowNumbers, marks: list[str | None]) -> None:
    """States, and signals that run on from one batch into the next, need not be sent again for a new name.

    Any other, such as a probe or a charge weight, would tell of the wrong batch.
    """

    def across_changes(values: Floats) -> tuple[Floats, Floats]:
        earlier, later = Groups(recording.device, np.isfinite(values)).pairs()
        changes = name[earlier] != name[later]
        return values[earlier[changes]], values[later[changes]]

    ended, began = across_changes(recording.time)
    overlap = 2 * len(began) > len(name) - 1
    if overlap or 2 * np.sum(began < ended) > len(began):  # or each counts time from 0
        return
    for signal in model.inputs:
        last, first = across_changes(recording.column(signal.name))
        runs_on = len(first) and np.abs(first - last).sum() <= np.abs(first - np.median(first)).sum()
        lasts = runs_on or signal.text or signal.name in marks
        signal.lasting = bool(lasts) and signal.name != model.timing.batch


def learn_starts(marked: MarkedBatches, whole: Mask) -> bool:
    """Tell the last stage, `batch`, how batches begin. True if it can then notice joining one late."""
    model = marked.builder.model
    batches = marked.batches
    arrays = model.stages[-1].arrays
    (values,) = replay(model, marked.recording, [marked.signals.among]).kept.values()
    rows = batches.before_the_end(whole)
    for j, column in enumerate(values.T):
        valid = Groups(batches.number, rows & np.isfinite(column))
        readings = column[valid.order]
        if not len(readings):
            arrays["usual"][j] = 0.0
            continue
        firsts = readings[valid.first]
        arrays["usual"][j] = np.median(firsts)
        margin = np.ptp(firsts) / 2 + 0.02 * np.ptp(readings)
        low = firsts.min() - margin
        high = firsts.max() + margin
        if np.mean((readings < low) | (readings > high)) > TELLING_SHARE:
            arrays["low"][j] = low
            arrays["high"][j] = high
    notices = bool(np.isfinite(arrays["low"]).any())
    _allow_for_pauses(model, marked.recording, batches, notices)
    return notices


def _allow_for_pauses(model: Model, recording: Recording, batches: Batches, notices_late: bool) -> None:
    earlier, following = Groups(batches.device).pairs()
    pauses = recording.time[batches.first[following]] - recording.time[batches.last[earlier]]
    if recording.clock == "rows" or not (pauses > 0).any():
        return
    if batches.running.mean() > 0.99:  # the device says nothing between batches, and is not stale for that
        model.timing.silence = max(model.timing.silence or 0, 2 * float(np.quantile(pauses, 0.95)))
    if not model.timing.batch:
        # A silence as long as a pause may hide one. That is safe to assume if joining late is noticed.
        hidden = pauses[pauses > 0].min() if notices_late else np.median(batches.lengths)
        gaps = Groups(batches.number, batches.running).differences(batches.elapsed)
        model.stages[-1].settings["abandon"] = float(max(hidden, 2 * gaps.max(initial=1)))
