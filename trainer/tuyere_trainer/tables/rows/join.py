"""Several files as one recording: the same signals over time, or different ones side by side."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from tuyere.block import ABSENT
from tuyere_trainer.tables.cells.values import Lexicon
from tuyere_trainer.tables.recording import Recording
from tuyere_trainer.tables.rows.arrival_order import in_arrival_order
from tuyere_trainer.tables.rows.clocks import common_clock
from tuyere_trainer.tables.rows.grid import find_grid
from tuyere_trainer.tables.rows.reader import TableReader, concatenate
from tuyere_trainer.tables.sheet import all_names
from tuyere_trainer.tables.vocabulary import VALUE_NAMES, plain

ByFile = list[tuple[str, Recording]]  # each after its file's name


def join(reader: TableReader, parts: ByFile) -> Recording:
    if len(parts) == 1:
        return parts[0][1]
    clock = common_clock({name: part.clock for name, part in parts})
    notes = [note for _, part in parts for note in part.notes]
    if clock in ("utc", "local") and not (reader.roles.events or reader.roles.batch):
        parts = told_apart(reader, parts, notes)
    recordings = [part for _, part in parts]
    beside = not reader.roles.events and _are_side_by_side(recordings)
    whole = _side_by_side(recordings) if beside else _one_after_another(reader, recordings)
    return replace(whole, clock=clock, notes=notes + whole.notes)


def _overlap(one: Recording, other: Recording) -> float:
    """The share of the shorter one's span that lies within the other's."""
    shared = min(one.time.max(), other.time.max()) - max(one.time.min(), other.time.min())
    shorter = min(np.ptp(one.time), np.ptp(other.time))
    return float(shared / shorter if shorter else shared >= 0)


def told_apart(reader: TableReader, parts: ByFile, notes: list[str]) -> ByFile:
    """Files that give the same columns other values over the same time are not about the same thing."""
    ordered = sorted((part for _, part in parts), key=lambda part: part.time.min())
    if len(reader.devices.words) > 1 or not any(_disagree(*pair) for pair in pairwise(ordered)):
        return parts
    stems = [Path(name.removesuffix(".gz")).stem for name, _ in parts]
    stems = stems if len(set(stems)) == len(stems) else [name for name, _ in parts]
    lone = (len(part.names) == 1 and plain(part.names[0]) in VALUE_NAMES for part in ordered)
    if all(lone) and ordered[0].names[0] not in reader.roles.named:
        notes.append("The files cover the same time, so each signal is named after its file.")
        return [(name, replace(part, names=[stem])) for (name, part), stem in zip(parts, stems, strict=True)]
    notes.append("The files give different readings for the same time, so each is taken for a device.")
    reader.devices = Lexicon()
    return [
        (name, replace(part, device=np.full(len(part), reader.devices.place(stem), np.int32)))
        for (name, part), stem in zip(parts, stems, strict=True)
    ]


def _disagree(one: Recording, other: Recording) -> bool:
    if set(one.names) != set(other.names) or _overlap(one, other) < 0.5 or min(len(one), len(other)) < 3:
        return False
    _, mine, theirs = np.intersect1d(one.time, other.time, return_indices=True)
    if not len(mine):
        return True
    first = one.values[mine]
    second = other.rows(theirs).columns(one.names)
    return bool(np.isclose(first, second, rtol=1e-4, equal_nan=True).all(axis=1).mean() < 0.5)


def _are_side_by_side(parts: list[Recording]) -> bool:
    if parts[0].clock == "rows":
        names = [name for part in parts for name in part.names]
        return len(set(names)) == len(names) and len({len(part) for part in parts}) == 1
    return any(
        _overlap(one, other) >= 0.5 and set(one.names) != set(other.names)
        for one, other in pairwise(sorted(parts, key=lambda part: part.time.min()))
    )


def _side_by_side(parts: list[Recording]) -> Recording:
    names = all_names(part.names for part in parts)
    time = np.concatenate([part.time for part in parts])
    device = np.concatenate([part.device for part in parts])
    readings = sum(part.values.size for part in parts)
    grid = find_grid(time, device if device.any() else None, len(names), readings)
    values = np.full((len(grid.time), len(names)), ABSENT)
    position = {name: j for j, name in enumerate(names)}
    for part, rows in zip(parts, np.split(grid.row, np.cumsum([*map(len, parts)])), strict=False):
        for name, column in zip(part.names, part.values.T, strict=True):
            values[rows[~np.isnan(column)], position[name]] = column[~np.isnan(column)]
    notes = ["The files hold different signals, and were joined by time.", *grid.notes]
    device = grid.group.astype(np.int32)
    return Recording(names, values, grid.time, device, [], np.arange(len(values)), notes=notes)


def _one_after_another(reader: TableReader, parts: list[Recording]) -> Recording:
    whole = concatenate(list(parts))
    start = 0
    for part in parts:
        if part.clock == "rows":
            whole.time[start : start + len(part)] += start
        start += len(part)
    if reader.roles.events or not whole.dated:  # runs that each count from zero stay apart
        return in_arrival_order(whole, reader.roles)
    # Merged by the latest time that each file has reached, so that a file's own order is kept.
    reached = np.concatenate([np.maximum.accumulate(part.time) for part in parts])
    if (np.diff(reached) >= 0).all():
        return whole
    by_device = len(reader.devices.words) > 1 or reader.roles.batch
    order = np.argsort(whole.time if by_device else reached, kind="stable")
    return in_arrival_order(whole.rows(order), reader.roles)
