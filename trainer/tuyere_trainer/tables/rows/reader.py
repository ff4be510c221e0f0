"""Reads the sheets of one recording, which share their devices, words and date order.

A wide sheet, with a column for each signal, needs no more than this.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from time import monotonic

import numpy as np
import polars as pl

from tuyere.block import ABSENT, BAD, Floats, Indices, Mask
from tuyere.errors import TuyereError
from tuyere.formats.flows import are_flow_features
from tuyere.text import counted, printable
from tuyere.times import find_zone
from tuyere_trainer.modelling.findings import Status, emit, stop_if_cancelled
from tuyere_trainer.tables.cells.qualities import bad_codes
from tuyere_trainer.tables.cells.values import Cells, Lexicon, Numbers
from tuyere_trainer.tables.files import Tables, errors_about, open_sheets
from tuyere_trainer.tables.layout import SheetLayout, find_layouts
from tuyere_trainer.tables.recording import Clock, Recording, Roles, TableOptions
from tuyere_trainer.tables.rows.arrival_order import Keys, in_arrival_order
from tuyere_trainer.tables.rows.clocks import DateOrder, Times, localise
from tuyere_trainer.tables.sheet import NO_ROWS, all_names, column_or_blanks

PROGRESS_SECONDS = 5
MAX_NOTES = 12


@dataclass
class RowChunk:
    """Some rows of a sheet, of which the time and the device have been read."""

    frame: pl.DataFrame
    time: Floats
    local: Mask  # the time is a date without a zone
    device: Indices
    clock: Clock
    numbers: Numbers

    def column(self, name: str) -> pl.Series:
        return column_or_blanks(self.frame, name)


class TableReader:
    def __init__(self, tables: Tables, options: TableOptions, roles: Roles) -> None:
        if options.zone:
            find_zone(options.zone)
        sheets = open_sheets(tables, options, roles.named)
        if any(are_flow_features(sheet.head.columns) for sheet in sheets):
            roles = replace(roles, events=True, lenient=True)
        self.options = options
        self.roles = roles
        self.layouts: list[SheetLayout] = []
        for sheet in sheets:
            with errors_about(sheet.name):
                if sheet.head.height:
                    self.layouts += find_layouts(sheet, options, roles)
        if not self.layouts:
            raise TuyereError(f"{sheet.name}: {NO_ROWS}")
        self.cells = Cells(roles.text, roles.numeric)
        self.devices = Lexicon()
        self.units = {name: unit for layout in self.layouts for name, unit in layout.sheet.units.items()}
        self.left_out = {name: why for layout in self.layouts for name, why in layout.left_out.items()}
        self._order = DateOrder(self.layouts, options)
        self._rows = 0
        self._said_at = monotonic()

    def chunks(self, layout: SheetLayout) -> Iterator[RowChunk]:
        numbers = Numbers(layout.sheet, self.options.decimal)
        times = Times(layout, numbers, self._order)
        for frame in layout.sheet.frames():
            stop_if_cancelled()
            time, local = times.read(frame)
            unread = np.flatnonzero(np.isnan(time))
            if len(unread):  # a row with nothing in it is no row
                filled = pl.any_horizontal(pl.all().cast(str).str.strip_chars() != "").fill_null(False)
                keep = np.ones(len(time), bool)
                keep[unread] = frame[unread].select(filled).to_series().to_numpy()
                frame = frame.filter(keep)
                time = time[keep]
                local = local[keep]
            if not frame.height:
                continue
            if layout.device:
                device = self.devices.places(column_or_blanks(frame, layout.device))
            else:
                device = np.broadcast_to(np.int32(self.devices.place("")), len(time))
            yield RowChunk(frame, time, local, device, times.clock, numbers)
            self._rows += len(time)
            if monotonic() - self._said_at > PROGRESS_SECONDS:
                emit(Status(f"Reading: {self._rows:,} rows so far."))
                self._said_at = monotonic()

    def clock(self, kind: Clock, time: Floats, local: Mask, series: Keys) -> Clock:
        """Puts a sheet's dates into UTC, in place, if the zone is known."""
        if kind != "local":
            return kind
        zoneless = local[np.isfinite(time)]
        if self.options.zone:
            localise(time, local, series, self.options.zone)
        elif zoneless.all():
            return "local"
        elif zoneless.any():
            raise TuyereError(
                "some of its times have an offset and some have none; give --zone for the latter"
            )
        return "utc"

    def finish(self, recording: Recording) -> Recording:
        """Adds what was learnt on the way. A date order that the data showed is kept for shorter files."""
        self.cells.resolve(recording.names, recording.values)
        options = self.options
        day_first = self._order.day_first
        if day_first is not None:
            options = replace(options, day_first=day_first, month_first=not day_first)
        return replace(
            recording,
            devices=self.devices.words,
            words=self.cells.spellings(recording.names),
            units={name: self.units[name] for name in recording.names if self.units.get(name)},
            left_out={name: why for name, why in self.left_out.items() if name not in recording.names},
            notes=self._notes(recording, options),
            options=options,
        )

    def _notes(self, recording: Recording, options: TableOptions) -> list[str]:
        notes = [note for layout in self.layouts for note in layout.notes(recording.clock, options)]
        notes = list(dict.fromkeys(notes + recording.notes))
        if len(notes) > MAX_NOTES:
            more = len(notes) - MAX_NOTES
            notes[MAX_NOTES:] = [f"And {more} more such notes; inspect each file to see them."]
        if count := len(recording.undated):
            rows = ", ".join(str(row + 1) for row in recording.undated[:3]) + (", ..." if count > 3 else "")
            notes.append(f"The time cannot be read in {counted(count, 'row')} (data row {rows}).")
        return notes


def read_wide(reader: TableReader, layout: SheetLayout) -> Recording:
    for recording in wide_batches(reader, layout, np.inf, names=()):
        return in_arrival_order(recording, reader.roles)
    raise TuyereError(printable(f"{layout.sheet.name}: {NO_ROWS}"))


def wide_batches(
    reader: TableReader, layout: SheetLayout, rows: float, names: Sequence[str]
) -> Iterator[Recording]:
    """In the file's order, and in batches of about `rows`."""
    parts: list[Recording] = []
    local: list[Mask] = []
    with errors_about(layout.sheet.name):
        for chunk in reader.chunks(layout):
            parts.append(_parse(reader, layout, chunk))
            local.append(chunk.local)
            if sum(map(len, parts)) >= rows:
                yield _dated(reader, concatenate(parts, names), np.concatenate(local))
                local.clear()
        if parts:
            yield _dated(reader, concatenate(parts, names), np.concatenate(local))


def _parse(reader: TableReader, layout: SheetLayout, chunk: RowChunk) -> Recording:
    names = layout.signals(chunk.frame.columns)
    columns = np.empty((len(names), chunk.frame.height))
    for j, name in enumerate(names):
        columns[j] = reader.cells.read(chunk.frame[name], chunk.numbers)
    position = {name: j for j, name in enumerate(names)}
    for name, (sample, judged) in layout.qualities.items():
        codes = Lexicon()
        codes.place(sample)  # which these rows may lack
        places = codes.places(chunk.column(name))
        bad = bad_codes(name, codes.words, reader.options.good_code)[places]
        for signal in position.keys() & judged:
            columns[position[signal], bad] = BAD
    return Recording(names, columns.T, chunk.time, chunk.device, [], np.arange(len(chunk.time)), chunk.clock)


def concatenate(parts: list[Recording], names: Sequence[str] = ()) -> Recording:
    """One below another, with these columns or else all. It empties the list, so nothing is held twice."""
    names = list(names) or all_names(part.names for part in parts)
    position = {name: j for j, name in enumerate(names)}
    *starts, rows = accumulate(map(len, parts), initial=0)
    whole = Recording(
        names,
        np.empty((rows, len(names))),
        np.concatenate([part.time for part in parts]),
        np.concatenate([part.device for part in parts]),
        [],
        np.concatenate([part.file_row + start for part, start in zip(parts, starts, strict=True)]),
        parts[0].clock,
        undated=np.concatenate([part.undated + start for part, start in zip(parts, starts, strict=True)]),
    )
    for start in starts:
        part = parts.pop(0)
        values = whole.values[start : start + len(part)]
        if part.names == names:
            values[:] = part.values
        else:
            values[:] = ABSENT
            shared = [j for j, name in enumerate(part.names) if name in position]
            values[:, [position[part.names[j]] for j in shared]] = part.values[:, shared]
    return whole


def _dated(reader: TableReader, recording: Recording, local: Mask) -> Recording:
    """With its zone applied, and a time in every row."""
    time = recording.time
    clock = reader.clock(recording.clock, time, local, recording.device)
    undated = np.flatnonzero(np.isnan(time))
    if len(undated) == len(time):
        raise TuyereError(
            "none of its times can be read; write them like 2026-03-10 08:15:00, or give --time"
        )
    if len(undated):
        neighbour = pl.col("time").fill_nan(None).forward_fill().backward_fill()
        rows = pl.DataFrame({"time": time, "device": recording.device})
        time = rows.select(neighbour.over("device").fill_null(neighbour)).to_series().to_numpy(writable=True)
        if not reader.roles.events:  # readings that cannot be placed in time are of no use
            recording.values[undated] = ABSENT
    return replace(recording, time=time, clock=clock, undated=undated)
