"""A table's time columns as seconds, the kind of clock that those are on, and its zone."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import polars as pl

from tuyere.block import Floats, Mask
from tuyere.errors import TuyereError
from tuyere.times import LAST_TIME, unix_scale
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.tables.cells import dates
from tuyere_trainer.tables.cells.values import Numbers
from tuyere_trainer.tables.layout import SheetLayout
from tuyere_trainer.tables.recording import Clock, TableOptions
from tuyere_trainer.tables.rows.arrival_order import Keys, newest_first
from tuyere_trainer.tables.rows.grid import slices
from tuyere_trainer.tables.sheet import as_text, column_or_blanks
from tuyere_trainer.tables.vocabulary import WINCC_SERIAL, plain

DAY = 86_400
DOTTED_DATE = r"^\D*\d\d?\. ?\d\d?\. ?\d\d"  # those who write dates with dots put the day first
SERIAL_EPOCH = 25_569  # 1970, in a spreadsheet's days
SERIAL_DAYS = 32_874, 62_094  # 1990 to 2070
CLOCK_KINDS = {
    "utc": "times with an offset",
    "local": "times without an offset",
    "seconds": "times that count seconds",
    "rows": "no time column",
}
QUARTER = 900  # clocks change on the quarter hour


def common_clock(clocks: Mapping[str, Clock]) -> Clock:
    """Refuses to join tables, given by name, whose times cannot be compared."""
    examples = {clock: name for name, clock in reversed(list(clocks.items()))}
    if examples.keys() == {"rows", "seconds"}:
        return "seconds"
    if len(examples) == 1:
        return next(iter(examples))
    cause = " and ".join(f"{name} has {CLOCK_KINDS[clock]}" for clock, name in examples.items())
    if examples.keys() == {"utc", "local"}:
        raise TuyereError(f"{cause}; give --zone, like Europe/Berlin, to say where the clock without one was")
    raise TuyereError(f"{cause}, so they cannot be joined; give each a column of dates, or name it by --time")


class DateOrder:
    """Says whether the day comes first. Unless told, it reads on through the tables until a date shows it."""

    def __init__(self, layouts: Sequence[SheetLayout], options: TableOptions) -> None:
        if options.day_first and options.month_first:
            raise TuyereError("--day-first and --month-first contradict each other; give one")
        self._layouts = layouts
        self.day_first = options.day_first if options.day_first or options.month_first else None
        self._harmless = False

    def __call__(self) -> bool:
        if self.day_first is None and not self._harmless:
            self._search()
        return self.day_first is not False

    def _search(self) -> None:
        example = None
        for layout in self._layouts:
            for frame in layout.sheet.frames() if layout.time else ():
                texts = as_text(frame.get_column(layout.time or "", default=pl.Series([""])))
                fields = texts.str.extract_groups(dates.DAY_AND_MONTH)
                first, second, year = fields.struct.unnest().cast(pl.Int32)
                if year.n_unique() > max(first.n_unique(), second.n_unique()) and (year < 32).all():
                    raise TuyereError(
                        f'"{texts[0]}" may have its year first; export it with a four-digit year, '
                        "or give --day-first or --month-first"
                    )
                votes = ((first > 12) & (second <= 12)).sum(), ((second > 12) & (first <= 12)).sum()
                if WINCC_SERIAL in frame and not any(votes):
                    days = as_text(frame[WINCC_SERIAL]).str.extract(r"^(\d{5})\d{6}\b").cast(pl.Int32)
                    day = (days - SERIAL_EPOCH).cast(pl.Date).dt.day()
                    votes = (day == first).sum(), (day == second).sum()
                if votes[0] != votes[1] or (first > 12).any():
                    self.day_first = votes[0] >= votes[1]
                    return
                doubtful = texts.filter((first != second) & ~texts.str.contains(DOTTED_DATE))
                example = example or next(iter(doubtful.head(1)), None)
        if example:
            raise TuyereError(
                f'"{example}" may have its day or its month first; give --day-first or --month-first'
            )
        self._harmless = True


class Times:
    """Reads the times of one sheet, frame by frame."""

    def __init__(self, layout: SheetLayout, numbers: Numbers, day_first: DateOrder) -> None:
        self._layout = layout
        self._numbers = numbers
        self._day_first = day_first
        self._rows = 0
        self._scale = 1.0
        self._serial = False
        self._latest = 0.0
        self.clock: Clock = "seconds" if layout.times else "rows"  # "local" stands for any dates
        if layout.time:
            self._judge(layout.time)

    def _judge(self, name: str) -> None:
        column = self._layout.sheet.head[name]
        examples = self._layout.sheet.examples(name)
        day_named = plain(name).startswith("dat")
        compact = all(dates.COMPACT.fullmatch(text) and (len(text) > 8 or day_named) for text in examples)
        if column.dtype in (pl.Datetime, pl.Date) or any(map(dates.is_date, examples)) or compact:
            self.clock = "local"
            return
        figures = self._figures(column)
        figures = figures[np.isfinite(figures)]
        if not len(figures):
            raise TuyereError(
                f'"{examples[0]}" in "{name}" is not a time that can be read; write it like '
                f'2026-03-10 08:15:00, name another column by --time, or --ignore "{name}"'
            )
        # A spreadsheet's days come to whole seconds, where a count of seconds would be a rounder number.
        whole_seconds = np.abs(figures * DAY - np.rint(figures * DAY)).max() < 0.05
        fine = np.count_nonzero(np.abs(figures * 1000 - np.rint(figures * 1000)) > 1e-4) > 1
        in_range = SERIAL_DAYS[0] < figures.min() and figures.max() < SERIAL_DAYS[1]
        self._serial = bool(in_range and (day_named or (whole_seconds and fine)))
        size = float(np.median(figures))
        self._scale = unix_scale(size)
        if self._serial:
            self.clock = "local"
        elif size >= dates.UNIX_SIZE:
            self.clock = "utc"

    def _figures(self, column: pl.Series) -> Floats:
        if column.dtype == pl.Duration:
            return np.asarray(column.dt.total_microseconds().to_numpy() / 1e6)
        if not column.dtype.is_numeric():
            column = self._numbers.read(as_text(column))
        return column.cast(pl.Float64).to_numpy(writable=True)

    def read(self, frame: pl.DataFrame) -> tuple[Floats, Mask]:
        """Seconds, NaN where unreadable, and for each whether it is a date that lacks a zone."""
        layout = self._layout
        rows = frame.height
        seconds = np.zeros(rows)
        local = np.full(rows, self._serial)
        if layout.time:
            column = column_or_blanks(frame, layout.time)
            if column.dtype in (pl.Datetime, pl.Date):
                seconds = column.dt.epoch("us").to_numpy() / 1e6
                local[:] = not getattr(column.dtype, "time_zone", None)
            elif self._serial:
                seconds = np.round((self._figures(column) - SERIAL_EPOCH) * DAY, 2)
            elif self.clock == "local":
                seconds, local = dates.read_dates(as_text(column), self._day_first)
            else:
                seconds = self._figures(column) / self._scale
        elif not layout.times:
            seconds = np.arange(self._rows, self._rows + rows, dtype=float)
            self._rows += rows
        if layout.time_of_day:
            clock = dates.read_times_of_day(as_text(column_or_blanks(frame, layout.time_of_day)))
            seconds = seconds + clock if layout.time else self._past_midnights(clock)
        if layout.milliseconds:
            milliseconds = self._figures(column_or_blanks(frame, layout.milliseconds))
            seconds = np.where(np.isnan(milliseconds), seconds, np.floor(seconds) + milliseconds / 1000)
        seconds[(seconds < dates.EARLIEST) | (seconds > LAST_TIME)] = np.nan
        return seconds, local

    def _past_midnights(self, clock: Floats) -> Floats:
        """Without a date, a clock that falls by over half a day has passed midnight."""
        known = np.isfinite(clock)
        if known.any():
            days, before = divmod(self._latest, DAY) if clock[known].max() < DAY else (0, 0)
            clock[known] += DAY * (days + np.cumsum(np.diff(clock[known], prepend=before) < -DAY / 2))
            self._latest = float(clock[known][-1])
        return clock


def localise(time: Floats, local: Mask, series: Keys, zone: str) -> None:
    """Wall-clock times, in the file's order, become UTC in place. One that was skipped becomes NaN."""
    twice = []
    shifts = []
    for part in slices(len(time)):
        rows = part.start + np.flatnonzero(local[part] & np.isfinite(time[part]))
        quarters = (time[rows] // QUARTER).astype(np.int64)
        runs = np.flatnonzero(np.diff(quarters, prepend=quarters[:1] - 1))
        wall = pl.Series(quarters[runs] * QUARTER * 1000).cast(pl.Datetime("ms"))
        lengths = np.diff(runs, append=len(rows))
        early = np.repeat(_to_utc(wall, zone, "earliest"), lengths)
        late = np.repeat(_to_utc(wall, zone, "latest"), lengths)
        time[rows] += early
        twice.append(rows[late > early])
        shifts.append((late - early)[late > early])
    if not sum(map(len, twice)):
        return
    rows = np.concatenate(twice)
    shift = np.concatenate(shifts)
    if newest_first(time, series):
        rows = rows[::-1]
        shift = shift[::-1]
    nights = np.rint((time[rows] - time[rows[0]]) / (30 * DAY))
    for night in np.unique(nights):
        own = rows[nights == night]
        time[own] += shift[nights == night] * _second_pass(time[own], series[own])


def _to_utc(wall: pl.Series, zone: str, ambiguous: Literal["earliest", "latest"]) -> Floats:
    """The seconds to add to each wall-clock time."""
    placed = wall.dt.replace_time_zone(zone, ambiguous=ambiguous, non_existent="null")
    return (placed.dt.epoch("s") - wall.dt.epoch("s")).to_numpy()


def _second_pass(time: Floats, series: Keys) -> Mask:
    """Only the order of the rows tells the two passes apart: the second begins where a series steps back."""
    second = np.zeros(len(time), bool)
    members = Groups(series).members().values()
    mixed = np.count_nonzero(np.diff(series)) >= len(members)
    shared = _turn(time) if mixed else None  # for a series that has too few rows to show its own
    for rows in members:
        turn = _turn(time[rows])
        if turn is not None:
            second[rows[turn:]] = True
        elif shared is not None:
            second[rows[rows >= shared]] = True
    return second


def _turn(time: Floats) -> int | None:
    steps = np.diff(time)
    hourly = len(steps) == 1 and steps[0] == 0
    return int(steps.argmin()) + 1 if hourly or steps.min(initial=0) < -60 else None
