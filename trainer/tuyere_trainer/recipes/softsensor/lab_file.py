"""`--lab`: joins a table of lab results with the process data, on the time sampled."""

import re
from dataclasses import replace

import numpy as np

from tuyere.block import Floats
from tuyere.errors import TuyereError
from tuyere_trainer.modelling.findings import Note, Status, emit
from tuyere_trainer.recipes.inputs import HOLD_GAPS
from tuyere_trainer.recipes.softsensor.samples import latest_before, means_at, usual_gap
from tuyere_trainer.tables import Recording, Roles, Tables, describe, read_tables
from tuyere_trainer.tables.rows.clocks import common_clock

SAMPLED = re.compile(r"sampl|collect|taken|probe", re.I)
CENSORED = re.compile(r"[<>≤≥]=?\s*(?![1-9]\d{0,2},\d{3}$)(-?\d*[.,]?\d+)")  # 1,000 could be 1 or a thousand


def with_lab(recording: Recording, tables: Tables, target: str) -> Recording:
    """Each result goes on the last row before its sample was taken. They replace any such column."""
    lab, results = _read(recording, tables, target)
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
    oldest = HOLD_GAPS * usual_gap(recording.device[scans], recording.time[scans])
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


def _read(recording: Recording, tables: Tables, target: str) -> tuple[Recording, Floats]:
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
