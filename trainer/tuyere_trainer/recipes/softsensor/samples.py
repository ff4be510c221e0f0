"""Lab samples, from a column or from the table of `--lab`, matched with the steps that they describe."""

import re
from dataclasses import replace

import numpy as np

from tuyere.block import ABSENT, Floats, Indices, Mask, RowNumbers
from tuyere.errors import TuyereError
from tuyere.model import Model
from tuyere_trainer.modelling.findings import Note, Status, emit
from tuyere_trainer.modelling.groups import Groups, usual_gap
from tuyere_trainer.recipes.inputs import HOLD_GAPS
from tuyere_trainer.tables import Recording, Roles, Tables, describe, read_tables
from tuyere_trainer.tables.rows.clocks import common_clock

HELD_ROWS = 5  # a target whose usual value stands for so many rows is a result that a historian repeats
LEAST_ROWS = 12
SAMPLED = re.compile(r"sampl|collect|taken|probe", re.I)
CENSORED = re.compile(r"[<>≤≥]=?\s*(?![1-9]\d{0,2},\d{3}$)(-?\d*[.,]?\d+)")  # 1,000 could be 1 or a thousand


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


def pace_of(device: Indices, time: Floats) -> float:
    """The usual gap between the times of one device; a second if there are none."""
    return usual_gap(Groups(device, np.argsort(time)).differences(time))


def means_at(row: RowNumbers, values: Floats, rows: int) -> Floats:
    counts = np.bincount(row, minlength=rows)
    return np.where(counts > 0, np.bincount(row, values, rows) / np.maximum(counts, 1), ABSENT)


def with_lab(recording: Recording, tables: Tables, target: str) -> Recording:
    """Each result goes on the last row before its sample was taken. They replace any such column."""
    lab, results = _read_lab(recording, tables, target)
    if "rows" in (recording.clock, lab.clock):
        raise TuyereError(
            "--lab joins on the time sampled, so both tables need a time column; name it with --time"
        )
    common_clock({"the process data": recording.clock, "the lab results": lab.clock})
    known = {name: index for index, name in enumerate(recording.devices)}
    if len(known) == len(lab.devices) == 1 and "" in (*known, *lab.devices):
        known = {lab.devices[0]: 0}
    device = np.array([known.get(name, -1) for name in lab.devices], np.int32)[lab.device]
    row = latest_before(recording.device, recording.time, device, lab.time)
    # The signals of one scan may each have a row, moments apart.
    scans = ~np.isnan(recording.values[:, np.isnan(recording.values).sum(axis=0).argmin()])
    oldest = HOLD_GAPS * pace_of(recording.device[scans], recording.time[scans])
    matched = np.isfinite(results) & (row >= 0) & (lab.time - recording.time[row] <= oldest)
    if not matched.any():
        raise TuyereError(
            f'no result for "{target}" was sampled while the process data was recorded; compare the times '
            "and devices of the two tables with `tuyere inspect`"
        )
    emit(Note(f"Matched {matched.sum():,} of {np.sum(~np.isnan(results)):,} lab results with process data."))
    names = [name for name in recording.names if name != target]
    column = means_at(row[matched], results[matched], len(recording))
    return replace(
        recording,
        names=[*names, target],
        values=np.column_stack([recording.columns(names), column]),
        units={**recording.units, target: lab.units.get(target, "")},
    )


def _read_lab(recording: Recording, tables: Tables, target: str) -> tuple[Recording, Floats]:
    options = replace(recording.options, ignore=(), sheet=None)
    roles = Roles(required=(target,), numeric=(target,), lenient=True)
    lab = read_tables(tables, options, roles)
    # A lab's table often has the times of receipt and of the report too.
    sampled = [name for name, why in lab.left_out.items() if "holds dates" in why and SAMPLED.search(name)]
    if sampled:
        options = replace(options, time=sampled[0])
        lab = read_tables(tables, options, roles)
    emit(Status(f"Lab results: {' '.join(describe(lab))}"))
    results = lab.column(target).copy()
    wordy = np.flatnonzero(np.isinf(results))
    if len(wordy):  # read again as text, for the censored results among them
        spelt = read_tables(tables, options, replace(roles, numeric=(), text=(target,)))
        matches = ((code, CENSORED.fullmatch(word)) for code, word in spelt.words.get(target, {}).items())
        limits = {code: float(match[1].replace(",", ".")) for code, match in matches if match}
        codes = dict(zip(spelt.file_row.tolist(), spelt.column(target).tolist(), strict=True))
        for row in wordy:
            results[row] = limits.get(codes.get(lab.file_row[row], np.nan), np.inf)
        if count := np.isfinite(results[wordy]).sum():
            why = "leaving them out would bias the model"
            emit(Note(f"Took {count} results such as <0.05 at their limit; {why}."))
    return lab, results
