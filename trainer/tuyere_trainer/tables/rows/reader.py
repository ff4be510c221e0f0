"""What the sheets of one reading have in common."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from time import monotonic

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tuyere.block import Floats, Indices
from tuyere.errors import TuyereError
from tuyere.formats.flows import are_flow_features
from tuyere.text import counted
from tuyere.times import find_zone
from tuyere_trainer.modelling.findings import Status, emit, stop_if_cancelled
from tuyere_trainer.tables.cells.numbers import Numbers
from tuyere_trainer.tables.cells.values import Cells, Lexicon
from tuyere_trainer.tables.files import Tables, errors_about, open_sheets
from tuyere_trainer.tables.layout import Layout, find_layouts
from tuyere_trainer.tables.recording import Clock, Recording, Roles, TableOptions
from tuyere_trainer.tables.rows.arrival_order import Keys
from tuyere_trainer.tables.rows.clocks import DateOrder, Times, localise
from tuyere_trainer.tables.sheet import NO_ROWS, column_or_blanks

PROGRESS_SECONDS = 5
MAX_NOTES = 12


@dataclass
class Chunk:
    """Some rows of a sheet, of which the time and the device have been read."""

    frame: pl.DataFrame
    time: Floats
    local: NDArray[np.bool_]  # the time is a date without a zone
    device: Indices
    clock: Clock
    numbers: Numbers

    def column(self, name: str) -> pl.Series:
        return column_or_blanks(self.frame, name)


class Reader:
    def __init__(self, tables: Tables, options: TableOptions, roles: Roles) -> None:
        if options.zone:
            find_zone(options.zone)
        sheets = open_sheets(tables, options, roles.named)
        if any(are_flow_features(sheet.head.columns) for sheet in sheets):
            roles = replace(roles, events=True, lenient=True)
        self.options = options
        self.roles = roles
        self.layouts: list[Layout] = []
        for sheet in sheets:
            with errors_about(sheet.name):
                if sheet.head.height:
                    self.layouts += find_layouts(sheet, options, roles)
        if not self.layouts:
            raise TuyereError(f"{sheet.name}: {NO_ROWS}")
        self.cells = Cells(roles.text, roles.numeric)
        self.devices = Lexicon()
        self._order = DateOrder(self.layouts, options)
        self._rows = 0
        self._said_at = monotonic()

    def chunks(self, layout: Layout) -> Iterator[Chunk]:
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
            yield Chunk(frame, time, local, device, times.clock, numbers)
            self._rows += len(time)
            if monotonic() - self._said_at > PROGRESS_SECONDS:
                emit(Status(f"Reading: {self._rows:,} rows so far."))
                self._said_at = monotonic()

    def clock(self, kind: Clock, time: Floats, local: NDArray[np.bool_], series: Keys) -> Clock:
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
        units = {name: unit for layout in self.layouts for name, unit in layout.sheet.units.items()}
        units |= recording.units
        left_out = {name: why for layout in self.layouts for name, why in layout.left_out.items()}
        left_out |= recording.left_out
        return replace(
            recording,
            devices=self.devices.words,
            words=self.cells.spellings(recording.names),
            units={name: units[name] for name in recording.names if units.get(name)},
            left_out={name: why for name, why in left_out.items() if name not in recording.names},
            notes=self._notes(recording, options),
            options=options,
        )

    def _notes(self, recording: Recording, options: TableOptions) -> list[str]:
        notes = [note for layout in self.layouts for note in layout.notes(recording.clock, options)]
        notes = list(dict.fromkeys(notes + recording.notes))
        if len(notes) > MAX_NOTES:
            notes[MAX_NOTES:] = [
                f"And {len(notes) - MAX_NOTES} more such notes; inspect each file to see them."
            ]
        if count := len(recording.undated):
            rows = ", ".join(str(row + 1) for row in recording.undated[:3]) + (", ..." if count > 3 else "")
            notes.append(f"The time cannot be read in {counted(count, 'row')} (data row {rows}).")
        return notes
