"""Runs a recording through the gateway's own engine. The trainer gets its features no other way."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import NDArray

from tuyere.block import Floats, Mask, RowNumbers
from tuyere.engine import Change, Pipeline
from tuyere.engine.pipeline import MAX_ROWS
from tuyere.model import Model
from tuyere.quality import MERGED, NAMES, REPEAT
from tuyere.stages import Columns
from tuyere.times import find_zone
from tuyere_trainer.modelling.findings import stop_if_cancelled
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.tables import Recording
from tuyere_trainer.tables.frames import text_column, time_column

BLOCK_CELLS = 2**19  # of all the stages' matrices together


@dataclass(frozen=True)
class Replay:
    """Arrays have an entry for each row of the recording.

    It is NaN where the row made no step, except that a merged or repeated row has the last step's outputs.
    """

    stepped: Mask
    quality: NDArray[np.int8]
    alarm: Mask  # any condition holds; a row that made no step has its device's last state
    outputs: dict[str, Floats]
    kept: dict[Any, Floats]  # the columns that were asked for, by what was given
    changes: list[Change]  # `step` is the row of the recording


def replay(
    model: Model,
    recording: Recording,
    keep: Iterable[Columns | str] = (),
    block_rows: int = MAX_ROWS,
    only: Mask | None = None,
) -> Replay:
    """`model` may be half built: a recipe replays its first stages to get the features for the next.

    With `only`, the kept matrices have just those rows.
    """
    pipeline = _pipeline(model, recording)
    rows = len(recording)
    names = [signal.name for signal in model.inputs]
    wanted = {key: pipeline.chain.place_of(key) for key in keep}
    only = np.ones(rows, bool) if only is None else only
    place = np.cumsum(only) - 1
    kept = {key: np.full((only.sum(), own.stop - own.start), np.nan) for key, own in wanted.items()}
    outputs = {name: np.full(rows, np.nan) for name in model.outputs}
    stepped = np.zeros(rows, bool)
    alarm = np.zeros(rows, bool)
    quality = np.empty(rows, np.int8)
    changes: list[Change] = []
    block_rows = min(block_rows, pipeline.rows_within(BLOCK_CELLS))
    for start in range(0, rows, block_rows):
        stop_if_cancelled()
        block = slice(start, start + block_rows)
        device = np.ascontiguousarray(recording.device[block])
        time = np.ascontiguousarray(recording.time[block])
        result = pipeline.run(device, time, recording.columns(names, block))
        at = start + result.steps.row
        stepped[at] = True
        alarm[at] = result.alarm
        quality[block] = result.verdicts
        quality[at] = result.steps.quality
        for name, values in outputs.items():
            values[at] = pipeline.output(result, name)
        for key, own in wanted.items():
            kept[key][place[at[only[at]]]] = result.matrices.table[only[at], own]
        changes += [replace(change, step=int(at[change.step])) for change in result.changes]
    if not stepped.all():  # what a gateway said last still stands
        alarm = alarm[last_marked_row(recording, stepped)]
        source = last_marked_row(recording, stepped, model.timing.batch)
        standing = np.isin(quality, [MERGED, REPEAT])
        for values in outputs.values():
            values[standing] = values[source[standing]]
    return Replay(stepped, quality, alarm, outputs, kept, changes)


def _pipeline(model: Model, recording: Recording) -> Pipeline:
    if recording.clock == "utc":
        zone = recording.options.zone
        pipeline = Pipeline(model, find_zone(zone) if zone else None)
    else:  # such times already are the wall clock
        pipeline = Pipeline(replace(model, timing=replace(model.timing, zone=None)), UTC)
    for name in recording.devices:
        pipeline.admit(name)
    return pipeline


def last_marked_row(recording: Recording, marked: Mask, batch: str | None = None) -> RowNumbers:
    """For each row, the latest marked row so far of its device or batch, or else the first."""
    return Groups(groups(recording, batch)).last_marked(marked)


def groups(recording: Recording, batch: str | None) -> NDArray[np.integer]:
    """A number for each row's device, or for its batch of that device. A blank batch is the one before."""
    if not batch:
        return recording.device
    names = recording.column(batch)
    names = names[last_marked_row(recording, ~np.isnan(names))]
    return np.unique(names, return_inverse=True)[1] * len(recording.devices) + recording.device


def busiest_device(recording: Recording) -> tuple[str, RowNumbers]:
    """The name and the rows of the device that has the most."""
    device = np.bincount(recording.device).argmax()
    return recording.devices[device], np.flatnonzero(recording.device == device)


def replay_frame(model: Model, recording: Recording, replayed: Replay) -> pl.DataFrame:
    """A row for each of the files' rows, in their order."""
    time = np.where(np.isin(recording.file_row, recording.undated), np.nan, recording.time)
    columns = [
        time_column(time, recording.clock),
        text_column("device", recording.devices, recording.device),
        text_column("quality", NAMES, replayed.quality),
    ]
    for name, values in replayed.outputs.items():
        if name == "label" and model.classes:
            columns.append(text_column(name, model.classes, np.nan_to_num(values, nan=-1).astype(np.int64)))
        else:
            columns.append(pl.Series(name, values, nan_to_null=True))
    if model.alarms:
        advisories = {rule.name for rule in model.alarms if rule.advisory}
        alarms = [change for change in replayed.changes if change.name not in advisories]
        columns += [pl.Series("alarm", replayed.alarm.astype(np.int8)), _named("causes", recording, alarms)]
        if model.task == "anomaly":
            drifts = [change for change in replayed.changes if change.name in advisories]
            columns.append(_named("drift", recording, drifts))
    return pl.DataFrame(columns)[np.argsort(recording.file_row, kind="stable")]


def _named(title: str, recording: Recording, changes: list[Change]) -> pl.Series:
    """The signals that each row's standing conditions name."""
    standing: dict[str, dict[tuple[str, str | None], list[str]]] = {}
    texts: list[str] = []
    which = np.full(len(recording), -1)
    for change in changes:
        own = standing.setdefault(change.device, {})
        if change.on:
            own[change.name, change.signal] = [cause.signal for cause in change.causes]
        else:
            own.pop((change.name, change.signal), None)
        which[change.step] = len(texts)
        texts.append(";".join(dict.fromkeys(signal for signals in own.values() for signal in signals)))
    return text_column(title, texts, which[last_marked_row(recording, which >= 0)] if texts else which)
