"""What is asked of the table reader, and what it gives: any table, once it has been read."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tuyere.block import ABSENT, Floats, Indices, Mask
from tuyere.options import option
from tuyere.text import counted, listed
from tuyere.times import EPOCH, format_duration
from tuyere_trainer.modelling.findings import Status, emit

# utc: Unix seconds. local: a wall clock of unknown zone, stored as if it were UTC.
# seconds: counted from some start. rows: there was no time column, so rows are a second apart.
Clock = Literal["utc", "local", "seconds", "rows"]


@dataclass(frozen=True)
class TableOptions:
    """The flags of every command that reads a table."""

    time: str | None = option("the time column, if it is not found by itself", None, metavar="COL")
    device: str | None = option("the column that says which device a row is from", None, metavar="COL")
    ignore: tuple[str, ...] = option("a column to leave out; may be repeated", (), metavar="COL")
    zone: str | None = option(
        "the zone of times that have no offset, like Europe/Berlin", None, metavar="NAME"
    )
    day_first: bool = option("read 01/02/2026 as the first of February", False)
    month_first: bool = option("read 01/02/2026 as January the second", False)
    decimal: str | None = option(
        "the decimal mark, where 1,234 leaves it open", None, choices=("point", "comma")
    )
    encoding: str | None = option(
        "the code page of text that is not Unicode, if not cp1252", None, metavar="NAME"
    )
    sheet: str | None = option("the sheet of a workbook, if not its largest", None, metavar="NAME")
    tag_column: str | None = option("in a tall table, the column of signal names", None, metavar="COL")
    value_column: str | None = option("in a tall table, the column of their values", None, metavar="COL")
    good_code: str | None = option("what a quality column holds for a good reading", None, metavar="CODE")


@dataclass(frozen=True)
class Roles:
    """What a task already knows of the columns that it wants."""

    required: tuple[str, ...] = ()  # the lack of one is an error that lists the columns there are
    text: tuple[str, ...] = ()  # if present: read as codes, with their spelling kept, even if all are numbers
    numeric: tuple[str, ...] = ()  # if present: read as numbers, any text being a bad reading
    batch: str | None = None  # time order is kept within each of its values
    events: bool = False  # rows stand alone: they stay in the file's order, and none is a repeat
    lenient: bool = False  # the options were chosen for another table, so their columns may be lacking

    @property
    def named(self) -> tuple[str, ...]:
        """These are signals, whatever their names suggest."""
        return tuple(dict.fromkeys([*self.required, *self.text, *self.numeric, *filter(None, [self.batch])]))


@dataclass(frozen=True)
class Recording:
    """Rows in the order in which a gateway would have met them. Values are as in `tuyere.block`."""

    names: list[str]  # every column but time, device and those left out
    values: Floats  # ABSENT for a blank; BAD for an invalid reading; `code_of` in a text column
    time: Floats
    device: Indices
    devices: list[str]  # [""] where no column names the device
    file_row: NDArray[np.int64]  # where each row stood among the data rows of the files
    clock: Clock = "rows"
    words: dict[str, dict[float, str]] = field(default_factory=dict)  # each text column's word for a code
    units: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # column: why
    notes: list[str] = field(default_factory=list)  # what the reader decided, for the user
    options: TableOptions = field(default_factory=TableOptions)
    # The `file_row` of rows whose time could not be read. Each has been given its neighbour's.
    undated: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.time)

    @property
    def dated(self) -> bool:
        return self.clock in ("utc", "local")

    def column(self, name: str) -> Floats:
        return self.values[:, self.names.index(name)]

    def columns(self, names: Sequence[str], rows: slice = slice(None)) -> Floats:
        """A C-contiguous copy, in which a column that the recording lacks is ABSENT."""
        position = {name: j for j, name in enumerate(self.names)}
        chosen = np.take(self.values[rows], [position.get(name, 0) for name in names], axis=1)
        chosen[:, [name not in position for name in names]] = ABSENT
        return np.ascontiguousarray(chosen)

    def rows(self, which: slice | Mask | NDArray[np.integer]) -> "Recording":
        return replace(
            self,
            values=self.values[which],
            time=self.time[which],
            device=self.device[which],
            file_row=self.file_row[which],
        )

    def where(self, marked: Mask) -> "Recording":
        """As `rows`, but it is not copied if every row is marked."""
        return self if marked.all() else self.rows(marked)


def describe(recording: Recording) -> list[str]:
    """What was read and what was decided, in a few lines however wide the table."""
    read = f"Read {counted(len(recording), 'row')} of {counted(len(recording.names), 'signal')}"
    if any(recording.devices):
        read += f" from {counted(len(recording.devices), 'device')}"
    if len(recording) and recording.clock != "rows":
        first = recording.time.min()
        last = recording.time.max()
        read += f", over {format_duration(last - first)}"
        if recording.dated:
            start, end = (f"{EPOCH + timedelta(seconds=each):%Y-%m-%d %H:%M:%S}" for each in (first, last))
            read += f" from {start} to {end}{' UTC' if recording.clock == 'utc' else ''}"
    reasons = defaultdict(list)
    for name, why in recording.left_out.items():
        reasons[why].append(name)
    left_out = [f"Left out {listed(names, 6)}: {why}." for why, names in reasons.items()]
    return [f"{read}.", *recording.notes, *left_out]


def announce(recording: Recording) -> None:
    for line in describe(recording):
        emit(Status(line))
