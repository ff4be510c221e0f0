"""The order in which a gateway would have met a table's rows.

The file's order is kept wherever it can be that of arrival, late rows and clocks that were set back
included, since the engine deals with those as it would live.
"""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tuyere.block import Floats, Mask, RowNumbers
from tuyere_trainer.modelling.groups import steps_within
from tuyere_trainer.tables.recording import Recording, Roles

Keys = NDArray[np.integer]  # for each row, the number of its group

UNSORTED_SHARE = 0.1  # of steps that go back in time


def in_arrival_order(recording: Recording, roles: Roles) -> Recording:
    if roles.events or recording.clock == "rows":
        return recording
    group = _device_and_batch(recording, roles.batch)
    order, note = _arrival_order(recording.time, group, recording.values, dated=recording.clock != "seconds")
    return recording if order is None else replace(recording.rows(order), notes=[*recording.notes, note])


def _device_and_batch(recording: Recording, batch: str | None) -> Keys:
    """Rows that share a device and a batch, numbered in their order of appearance."""
    if batch is None or batch not in recording.names:
        return recording.device
    rows = pl.DataFrame({"device": recording.device, "batch": recording.column(batch)}).with_row_index()
    rows = rows.with_columns(pl.col("batch").fill_nan(None).forward_fill().over("device"))
    return rows.select(pl.col("index").min().over("device", "batch")).to_series().to_numpy().astype(np.int64)


def newest_first(time: Floats, group: Keys) -> bool:
    steps = steps_within(time[:1_000_000], group[:1_000_000])
    return bool(np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0))


def _arrival_order(time: Floats, group: Keys, values: Floats, dated: bool) -> tuple[RowNumbers | None, str]:
    """None if it is the file's own; else also what was wrong with that."""
    steps = steps_within(time, group)
    back = np.count_nonzero(steps < 0)
    if not back:
        return None, ""
    forward = np.count_nonzero(steps > 0)
    if back > 9 * forward:
        rows = np.arange(len(time))[::-1]
        order, _ = _arrival_order(time[rows], group[rows], values[::-1], dated)
        order = rows if order is None else rows[order]
        return order, "The rows were newest first, and have been turned round."
    if back > max(1, UNSORTED_SHARE * (back + forward)) or _signal_by_signal(time, group, values):
        # Batches that each count from zero stay apart.
        order = np.argsort(time, kind="stable") if dated else np.lexsort((time, group))
        return order, "The rows were not in time order, and have been sorted."
    return _repeats_beside_originals(time, group, values)


def _late(time: Floats, group: Keys) -> Mask:
    rows = pl.DataFrame({"time": time, "group": group})
    return rows.select(pl.col("time") < pl.col("time").cum_max().over("group")).to_series().to_numpy()


def _signal_by_signal(time: Floats, group: Keys, values: Floats) -> bool:
    """All of one signal's rows and then all of the next's: many are late, yet no signal ever steps back."""
    if _late(time, group).mean() < UNSORTED_SHARE:
        return False
    present = (~np.isnan(column) for column in values.T)
    return not any((steps_within(time[rows], group[rows]) < 0).any() for rows in present)


def _repeats_beside_originals(time: Floats, group: Keys, values: Floats) -> tuple[RowNumbers | None, str]:
    """Left where it stands, a stretch that was exported twice would pass for a clock that was set back."""
    rows = np.arange(len(time))
    cells = pl.DataFrame(values).hash_rows()
    keys = pl.DataFrame({"time": time, "group": group, "cells": cells, "row": rows})
    original = keys.select(pl.col("row").min().over("time", "group", "cells")).to_series().to_numpy()
    place = np.where(_late(time, group), original, rows)
    repeats = np.count_nonzero(place != rows)
    if not repeats:
        return None, ""
    return np.argsort(place, kind="stable"), f"{repeats:,} rows repeat earlier ones."
