"""Matches the true values of samples with the steps that they describe."""

import numpy as np

from tuyere.block import ABSENT, Floats, Indices
from tuyere.model import Model
from tuyere_trainer.modelling.groups import Groups, Mask, RowNumbers
from tuyere_trainer.tables import Recording

HELD_ROWS = 5  # a target whose usual value stands for so many rows is a result that a historian repeats
LEAST_ROWS = 12


def period_of(model: Model) -> float:
    return model.timing.period or 1.0


def hold_of(model: Model) -> float:
    """How long a step stands for the process: as long as all its readings do."""
    return min(signal.hold for signal in model.inputs if not signal.optional)


def latest_before(device: Indices, time: Floats, of_device: Indices, of_time: Floats) -> RowNumbers:
    """An as-of join. For each device and time asked `of`, that device's latest row at or before it, or -1."""
    order = np.lexsort((np.r_[time, of_time], np.r_[device, of_device]))  # rows come first in a tie
    is_row = order < len(time)
    last = np.maximum.accumulate(np.where(is_row, np.arange(len(order)), -1))[~is_row]
    found = np.empty(len(of_time), np.intp)
    found[order[~is_row] - len(time)] = np.where(last >= 0, order[last], -1)
    return np.where(np.append(device, -1)[found] == of_device, found, -1)


def repeats(recording: Recording, column: Floats) -> RowNumbers:
    """The rows that only repeat the last result, if this is such a target."""
    devices = Groups(recording.device, np.isfinite(column))
    rows = devices.order
    same = (np.diff(column[rows], prepend=np.nan) == 0) & ~devices.first
    runs = np.diff(np.flatnonzero(~same), append=len(rows))
    return rows[same] if len(runs) >= LEAST_ROWS and np.median(runs) >= HELD_ROWS else rows[:0]


def truth_at_steps(recording: Recording, column: Floats, stepped: Mask, hold: float) -> Floats:
    """The target for each row, or NaN. A value whose row made no step is moved to the step before it."""
    device = recording.device
    time = recording.time
    sampled = np.flatnonzero(np.isfinite(column))
    steps = np.flatnonzero(stepped)
    before = latest_before(device[steps], time[steps], device[sampled], time[sampled])
    row = np.where(stepped[sampled], sampled, np.append(steps, -1)[before])
    near = (row >= 0) & (time[sampled] - time[row] <= hold)
    return means_at(row[near], column[sampled[near]], len(recording))


def last_known(
    device: Indices, time: Floats, truth: Floats, delay: float, otherwise: Floats | float = np.nan
) -> Floats:
    """The naive rule of a plant with a lab: for each row, the latest true value that is `delay` old."""
    known = np.flatnonzero(np.isfinite(truth))
    row = latest_before(device[known], time[known], device, time - max(delay, 1e-4))
    return np.where(row >= 0, np.append(truth[known], np.nan)[row], otherwise)


def usual_gap(device: Indices, time: Floats) -> float:
    """Between the times of one device; a second if there are none."""
    gaps = Groups(device, np.argsort(time)).differences(time)
    return float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else 1.0


def means_at(row: RowNumbers, values: Floats, rows: int) -> Floats:
    counts = np.bincount(row, minlength=rows)
    return np.where(counts > 0, np.bincount(row, values, rows) / np.maximum(counts, 1), ABSENT)
