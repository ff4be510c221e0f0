"""Tables with a row for each reading. Readings that have the same time come to share a row."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tuyere.block import ABSENT, BAD, Floats, Indices
from tuyere.errors import TuyereError
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.tables.cells.qualities import bad_codes
from tuyere_trainer.tables.cells.values import Lexicon
from tuyere_trainer.tables.files import errors_about
from tuyere_trainer.tables.layout import SheetLayout
from tuyere_trainer.tables.recording import Clock, Recording
from tuyere_trainer.tables.rows.arrival_order import Keys, in_arrival_order, newest_first
from tuyere_trainer.tables.rows.clocks import common_clock
from tuyere_trainer.tables.rows.grid import Grid, find_grid, slices
from tuyere_trainer.tables.rows.join import told_apart
from tuyere_trainer.tables.rows.reader import TableReader
from tuyere_trainer.tables.sheet import MAX_COLUMNS, NO_ROWS, all_names
from tuyere_trainer.tables.vocabulary import BOOKKEEPING_TAG, STOP_TAGS

MAX_CLOCK_STEPS = 100
RECENT = 20_000  # readings among which a tag's last is sought

# `time`, `tag`, `value`, `device`, and under "+NAME" any column that a task names, such as a label.
Readings = dict[str, NDArray[Any]]


def read_tall(reader: TableReader, layouts: Sequence[SheetLayout]) -> Recording:
    """All the tall sheets at once, since each may hold some of the tags, or some of the days."""
    tags = Lexicon()
    sheets: list[Readings] = []
    clocks: dict[str, Clock] = {}
    extras = all_names(layout.signals() for layout in layouts)
    for layout in layouts:
        with errors_about(layout.sheet.name):
            readings, clocks[layout.sheet.name] = _read_sheet(reader, layout, extras, tags)
        sheets.append(readings)
    clock = common_clock(clocks)
    notes: list[str] = []
    if clock in ("utc", "local") and len(reader.layouts) == len(sheets) > 1 and not reader.roles.batch:
        _tell_files_apart(reader, sheets, notes)
    readings = {key: _join([sheet.pop(key) for sheet in sheets]) for key in list(sheets[0])}

    asked = {name.casefold(): name for name in (*reader.roles.named, *reader.options.ignore)}
    words = [asked.get(tag.casefold(), tag) if tag not in asked.values() else tag for tag in tags.words]
    left_out = {tag: "--ignore names it" for tag in words if tag in reader.options.ignore}
    reader.left_out |= left_out
    real = [tag for tag in words if tag and tag not in left_out and not BOOKKEEPING_TAG.fullmatch(tag)]
    names = all_names([real, extras])
    position = {name: j for j, name in enumerate(names)}
    stop = len(names)
    column = np.array([stop if tag in STOP_TAGS else position.get(tag, -1) for tag in words], np.int16)
    readings["tag"] = column[readings["tag"]]
    undated = np.isnan(readings["time"]) & (readings["tag"] >= 0)
    keep = ~undated & (readings["tag"] >= 0)
    if not keep.any():
        raise TuyereError(f"{layouts[0].sheet.name}: no row has both a name and a time that can be read")
    if undated.any():
        notes.append(f"Skipped {np.count_nonzero(undated):,} readings whose time cannot be read.")
    if not keep.all():
        for key in readings:
            readings[key] = readings[key][keep]

    notes.append(f"{len(readings['time']):,} readings, of which those with the same time share a row.")
    grid, device = _rows_of(readings, reader.roles.batch, len(names), clock)
    values = _pivot(readings, grid, names)
    rows = np.arange(len(values))
    found = Recording(names, values, grid.time, device, [], rows, clock, notes=notes + grid.notes)
    return replace(in_arrival_order(found, reader.roles), file_row=rows)


def _tell_files_apart(reader: TableReader, sheets: list[Readings], notes: list[str]) -> None:
    """Two machines' exports have the same tags. Files are compared by the tag that varies most."""
    first = pl.DataFrame({key: sheets[0][key][:RECENT] for key in ("tag", "value")})
    tag = first.group_by("tag").n_unique().sort("value", "tag")["tag"][-1]
    samples = []
    for layout, sheet in zip(reader.layouts, sheets, strict=True):
        own = np.flatnonzero((sheet["tag"] == tag) & ~np.isnan(sheet["time"]))
        if not len(own):
            return
        sample = Recording([""], sheet["value"][own, None], sheet["time"][own], sheet["device"][own], [], own)
        samples.append((layout.sheet.name, sample))
    apart = told_apart(reader, samples, notes)
    if apart is not samples:
        for sheet, (_, sample) in zip(sheets, apart, strict=True):
            sheet["device"] = np.broadcast_to(sample.device[0], len(sheet["time"]))


def _join(parts: list[NDArray[Any]]) -> NDArray[Any]:
    if not any(part.strides[0] or part[0] != parts[0][0] for part in parts):  # one device takes no memory
        return np.broadcast_to(parts[0][0], sum(map(len, parts)))
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _read_sheet(
    reader: TableReader, layout: SheetLayout, extras: list[str], tags: Lexicon
) -> tuple[Readings, Clock]:
    """It adds to `tags`."""
    assert layout.tag and layout.value
    parts = defaultdict[str, list[NDArray[Any]]](list)
    qualities = Lexicon()
    for chunk in reader.chunks(layout):
        tag = tags.places(chunk.column(layout.tag))
        if len(tags.words) > MAX_COLUMNS:
            raise TuyereError(f'"{layout.tag}" names more than {MAX_COLUMNS:,} signals; export fewer')
        value = reader.cells.read(chunk.column(layout.value), chunk.numbers)
        value[np.isnan(value)] = BAD  # the row is there to give a reading, and has none
        own = {"time": chunk.time, "local": chunk.local, "device": chunk.device, "value": value}
        own |= {f"+{name}": reader.cells.read(chunk.column(name), chunk.numbers) for name in extras}
        if layout.quality:
            quality = qualities.places(chunk.column(layout.quality))
            own["quality"] = quality.astype(np.min_scalar_type(len(qualities.words)))
        for key, part in (own | {"tag": tag.astype(np.int16)}).items():
            parts[key].append(part)
        if layout.unit:
            pairs = chunk.frame.select(layout.tag, layout.unit).cast(pl.String).drop_nulls()
            reader.units |= {name.strip(): unit.strip() for name, unit in pairs.unique(layout.tag).rows()}
    if not parts:
        raise TuyereError(NO_ROWS)
    readings = {key: _join(parts.pop(key)) for key in list(parts)}
    if layout.quality:
        bad = bad_codes(layout.quality, qualities.words, reader.options.good_code)
        readings["value"][bad[readings.pop("quality")]] = BAD
    series = readings["tag"]
    if layout.device:
        series = readings["device"] * np.int64(MAX_COLUMNS) + series
    clock = reader.clock(chunk.clock, readings["time"], readings.pop("local"), series)
    if newest_first(readings["time"], series):
        readings = {key: part[::-1] for key, part in readings.items()}
    return readings, clock


def _rows_of(readings: Readings, batch: str | None, width: int, clock: Clock) -> tuple[Grid, Indices]:
    """Each device has rows of its own; so has each segment: a batch, or what follows a clock's step back."""
    time = readings.pop("time")
    device = readings.pop("device")
    devices = int(device.max()) + 1
    if f"+{batch}" in readings and clock == "seconds":
        segment = Lexicon().places(pl.Series(readings[f"+{batch}"]))
    else:
        steps = _clock_steps(time, readings["tag"], device)
        if not len(steps):
            grid = find_grid(time, device if devices > 1 else None, width, len(time))
            return grid, grid.group.astype(np.int32)
        lengths = np.diff(steps, prepend=0, append=len(time))
        segment = np.repeat(np.arange(len(steps) + 1, dtype=np.int32), lengths)
    grid = find_grid(time, segment * np.int64(devices) + device, width, len(time))
    order = Groups(grid.group // devices).order
    grid = Grid(np.argsort(order).astype(np.int32)[grid.row], grid.time[order], grid.group[order], grid.notes)
    return grid, (grid.group % devices).astype(np.int32)


def _clock_steps(time: Floats, tag: Keys, device: Keys) -> NDArray[np.int64]:
    """Where a log in order of arrival steps back. Nowhere if it is sorted some other way, such as by tag."""
    steps = np.flatnonzero(time[1:] < time[:-1]) + 1
    if len(steps) > min(MAX_CLOCK_STEPS, max(1, len(time) // 20)):
        return steps[:0]
    for at in steps:
        recent = slice(max(at - RECENT, 0), at)
        own = time[recent][(tag[recent] == tag[at]) & (device[recent] == device[at])]
        if not len(own) or own[-1] < time[at]:
            return steps[:0]
    return steps


def _pivot(readings: Readings, grid: Grid, names: list[str]) -> Floats:
    """Of two readings for one cell, the later in the file stays."""
    values = np.full((len(grid.time), len(names)), ABSENT)
    tag = readings["tag"]
    stops = tag == len(names)
    values[grid.row[stops]] = BAD
    for part in slices(len(tag)):
        cells = grid.row[part] * np.int64(len(names)) + tag[part]
        value = readings["value"][part]
        wanted = ~stops[part] if stops[part].any() else slice(None)
        values.put(cells[wanted], value[wanted])
    for j, name in enumerate(names):
        column = readings.get(f"+{name}")
        if column is not None:
            values[grid.row[~np.isnan(column)], j] = column[~np.isnan(column)]
    return values
