"""Matches true values with the steps that they describe."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tuyere.block import ABSENT, Floats, Indices
from tuyere.errors import TuyereError
from tuyere_trainer.recipes.inputs import HOLD_GAPS
from tuyere_trainer.tables import Recording, Roles, read_tables, require_same_clock

log = logging.getLogger(__name__)


def latest_before(device: Indices, time: Floats, of_device: Indices, of_time: Floats) -> NDArray[np.intp]:
    """For each device and time asked `of`, the latest row of that device at or before it, or -1."""
    order = np.lexsort(
        (np.r_[time, of_time], np.r_[device, of_device])
    )  # stable, so rows come first in a tie
    is_row = order < len(time)
    last = np.maximum.accumulate(np.where(is_row, np.arange(len(order)), -1))[~is_row]
    found = np.empty(len(of_time), np.intp)
    found[order[~is_row] - len(time)] = np.where(last >= 0, order[last], -1)
    return np.where(np.append(device, -1)[found] == of_device, found, -1)


def with_lab(recording: Recording, file: Path | str, target: str) -> Recording:
    """Each result goes on the last row before its sample was taken. They replace any such column."""
    roles = Roles(required=(target,), numeric=(target,), events=True, lenient=True)
    lab = read_tables([Path(file)], replace(recording.options, ignore=(), sheet=None), roles)
    if "rows" in (recording.clock, lab.clock):
        raise TuyereError(
            "--lab joins on the time sampled, so both tables need a time column; name it with --time"
        )
    require_same_clock({"the process data": recording, str(file): lab})
    known = {name: index for index, name in enumerate(recording.devices)}
    if len(known) == len(lab.devices) == 1 and "" in (*known, *lab.devices):
        known = {lab.devices[0]: 0}
    lab = lab.rows(np.isfinite(lab.column(target)))
    device = np.array([known.get(name, -1) for name in lab.devices], np.int32)[lab.device]
    row = latest_before(recording.device, recording.time, device, lab.time)
    matched = (row >= 0) & (
        lab.time - recording.time[row] <= HOLD_GAPS * usual_gap(recording.device, recording.time)
    )
    if not matched.any():
        raise TuyereError(
            f"no result in {file} was sampled while the process data was recorded; compare their times and "
            "devices with `tuyere inspect`"
        )
    log.info("Matched %s of %s lab results with process data.", f"{matched.sum():,}", f"{len(lab):,}")
    names = [name for name in recording.names if name != target]
    column = _means_at(row[matched], lab.column(target)[matched], len(recording))
    return replace(
        recording,
        names=[*names, target],
        values=np.column_stack([recording.columns(names), column]),
        units={**recording.units, target: lab.units.get(target, "")},
    )


def truth_at_steps(recording: Recording, target: str, stepped: NDArray[np.bool_], hold: float) -> Floats:
    """The target for each row, or NaN. A value whose row made no step is moved to the step before it."""
    column = recording.columns([target])[:, 0]
    sampled, steps = np.flatnonzero(np.isfinite(column)), np.flatnonzero(stepped)
    before = latest_before(
        recording.device[steps], recording.time[steps], recording.device[sampled], recording.time[sampled]
    )
    row = np.where(stepped[sampled], sampled, np.append(steps, -1)[before])
    near = (row >= 0) & (recording.time[sampled] - recording.time[row] <= hold)
    return _means_at(row[near], column[sampled[near]], len(recording))


def last_known(device: Indices, time: Floats, truth: Floats, delay: float) -> Floats:
    """The naive rule of a plant with a lab: for each row, the latest true value that is `delay` old."""
    known = np.flatnonzero(np.isfinite(truth))
    row = latest_before(device[known], time[known], device, time - max(delay, 1e-4))
    return np.asarray(np.append(truth[known], np.nan)[row])


def usual_gap(device: Indices, time: Floats) -> float:
    """Between the times of one device; a second if there are none."""
    order = np.lexsort((time, device))
    gaps = np.diff(time[order])[np.diff(device[order]) == 0]
    return float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else 1.0


def _means_at(row: NDArray[np.intp], values: Floats, rows: int) -> Floats:
    counts = np.bincount(row, minlength=rows)
    return np.where(counts > 0, np.bincount(row, values, rows) / np.maximum(counts, 1), ABSENT)
