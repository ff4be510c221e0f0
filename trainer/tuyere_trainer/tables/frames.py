"""Times, text and readings as polars frames, and frames as CSV."""

import sys
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tuyere.block import BAD, Floats
from tuyere.text import FORMULA
from tuyere_trainer.tables.recording import Clock, Recording

CHUNK_CELLS = 2**21


def time_column(seconds: Floats, clock: Clock) -> pl.Series:
    """Dates where the table had dates, else seconds. NaN is null."""
    time = pl.Series("time", seconds, nan_to_null=True)
    if clock in ("seconds", "rows"):
        return time
    return (time * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC" if clock == "utc" else None))


def text_column(name: str, words: Sequence[str], which: NDArray[np.integer]) -> pl.Series:
    """`words[which]`, stored once each. A negative index, or an empty word, is null."""
    distinct = pl.Series(name, words, pl.String).replace("", None)
    column = distinct.cast(pl.Enum(distinct.drop_nulls().unique(maintain_order=True)))
    return column.extend_constant(None, 1).gather(np.where(which < 0, len(words), which))


def readings(recording: Recording) -> Iterator[pl.DataFrame]:
    """A tall table, a piece at a time. Of two readings of one name at one time, the later is kept."""
    order = np.lexsort((recording.device, recording.time))
    time = recording.time[order]
    start = 0
    while start < len(order):
        last = min(start + CHUNK_CELLS // len(recording.names), len(order)) - 1
        end = int(np.searchsorted(time, time[last], side="right"))
        part = recording.rows(order[start:end])
        start = end
        row, column = np.nonzero(~np.isnan(part.values))
        figures = part.values[row, column]
        value = pl.Series("value", np.where(figures == BAD, np.nan, figures)).cast(str).str.strip_suffix(".0")
        for name, words in recording.words.items():
            own = np.flatnonzero((column == recording.names.index(name)) & (figures != BAD))
            value.scatter(own, pl.Series([words[code] for code in figures[own].tolist()], dtype=pl.String))
        when = time_column(part.time[row], recording.clock)
        device = text_column("device", recording.devices, part.device[row])
        frame = pl.DataFrame([when, device, text_column("name", recording.names, column), value])
        frame = frame.unique(["time", "device", "name"], keep="last", maintain_order=True)
        yield frame if any(recording.devices) else frame.drop("device")


def print_csv(frame: pl.DataFrame, header: bool = True) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers are exact."""
    columns = []
    for name, kind in frame.schema.items():
        column = pl.col(name)
        if isinstance(kind, pl.Datetime):
            column = column.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("Z" if kind.time_zone else ""))
        elif kind in (pl.Enum, pl.String):
            words = kind.categories if isinstance(kind, pl.Enum) else frame[name]
            risky = words.filter(
                words.str.contains(FORMULA) & words.cast(float, strict=False).is_null()
            ).unique()
            if len(risky):
                column = column.cast(str).replace(risky, "'" + risky)
        columns.append(column)
    for start in range(0, max(frame.height, 1), 200_000):
        part = frame.slice(start, 200_000).select(columns)
        sys.stdout.buffer.write(part.write_csv(include_header=header and not start).encode())
