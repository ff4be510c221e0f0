"""Runs a recording through the gateway's own engine. The trainer gets its features no other way."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from tuyere.block import Floats
from tuyere.engine import Change, Pipeline
from tuyere.engine.pipeline import MAX_ROWS
from tuyere.model import Model
from tuyere.quality import MERGED, REPEAT
from tuyere.stages.steps import Columns
from tuyere.times import find_zone
from tuyere_trainer.tables import Recording

BLOCK_CELLS = 2**20  # of all the stages' matrices together


@dataclass(frozen=True)
class Replay:
    """Arrays have an entry for each row of the recording.

    It is NaN where the row made no step, except that a merged or repeated row has the last step's outputs.
    """

    stepped: NDArray[np.bool_]
    quality: NDArray[np.int8]
    alarm: NDArray[np.bool_]  # any condition holds; a row that made no step has its device's last state
    outputs: dict[str, Floats]
    kept: dict[str, Floats]  # the matrices asked for, by reference
    changes: list[Change]  # `step` is the row of the recording


def replay(
    model: Model, recording: Recording, keep: Sequence[str] = (), block_rows: int = MAX_ROWS,
    only: NDArray[np.bool_] | None = None,
) -> Replay:  # fmt: skip
    """`model` may be half built: a recipe replays its first stages to get the features for the next.

    With `only`, the kept matrices have just those rows.
    """
    zone = recording.options.zone
    if recording.clock != "utc":  # such times already are the wall clock
        model, zone = replace(model, timing=replace(model.timing, zone=None)), None
    pipeline = Pipeline(model, find_zone(zone) if zone else None if recording.clock == "utc" else UTC)
    for name in recording.devices:
        pipeline.admit(name)
    rows, names = len(recording), [signal.name for signal in model.inputs]
    wanted = {reference: Columns.parse(reference, pipeline.widths) for reference in keep}
    only = np.ones(rows, bool) if only is None else only
    place = np.cumsum(only) - 1
    kept = {name: np.full((only.sum(), columns.count), np.nan) for name, columns in wanted.items()}
    outputs = {name: np.full(rows, np.nan) for name in model.outputs}
    stepped, alarm, quality = np.zeros(rows, bool), np.zeros(rows, bool), np.empty(rows, np.int8)
    changes: list[Change] = []
    block_rows = min(block_rows, max(64, BLOCK_CELLS // sum(pipeline.widths.values())))
    for start in range(0, rows, block_rows):
        block = slice(start, start + block_rows)
        device, time = (
            np.ascontiguousarray(recording.device[block]),
            np.ascontiguousarray(recording.time[block]),
        )
        result = pipeline.run(device, time, recording.columns(names, block))
        at = start + result.row
        quality[block] = result.verdicts
        stepped[at], quality[at], alarm[at] = True, result.steps.quality, result.alarm
        for name, values in outputs.items():
            values[at] = pipeline.output(result, name)
        for reference, columns in wanted.items():
            kept[reference][place[at[only[at]]]] = columns.of(result.matrices)[only[at]]
        changes += [replace(change, step=int(at[change.step])) for change in result.changes]
    if not stepped.all():  # what a gateway said last still stands
        alarm = alarm[last_marked_row(recording, stepped)]
        source = last_marked_row(recording, stepped, model.timing.batch)
        standing = np.isin(quality, [MERGED, REPEAT])
        for values in outputs.values():
            values[standing] = values[source[standing]]
    return Replay(stepped, quality, alarm, outputs, kept, changes)


def last_marked_row(
    recording: Recording, marked: NDArray[np.bool_], batch: str | None = None
) -> NDArray[np.int64]:
    """For each row, the latest marked row so far of its device or batch, or else the first."""
    group = groups(recording, batch)
    order = np.argsort(group, kind="stable")
    counts = marked[order] | (np.diff(group[order], prepend=-1) != 0)
    found = np.empty(len(order), np.int64)
    found[order] = order[np.maximum.accumulate(np.where(counts, np.arange(len(order)), 0))]
    return found


def groups(recording: Recording, batch: str | None) -> NDArray[np.integer]:
    """A number for each row's device, or for its batch of that device. A blank batch is the one before."""
    if not batch:
        return recording.device
    names = recording.column(batch)
    names = names[last_marked_row(recording, ~np.isnan(names))]
    return np.unique(names, return_inverse=True)[1] * len(recording.devices) + recording.device
