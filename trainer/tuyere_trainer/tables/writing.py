"""Times, text and frames as they are written out."""

import sys
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tuyere.block import Floats
from tuyere.text import FORMULA
from tuyere_trainer.tables.recording import Clock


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


def print_csv(frame: pl.DataFrame, header: bool = True) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers are exact."""
    columns = []
    for name, kind in frame.schema.items():
        column = pl.col(name)
        if isinstance(kind, pl.Datetime):
            column = column.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("Z" if kind.time_zone else ""))
        elif isinstance(kind, pl.Enum):
            words = kind.categories
            risky = words.filter(words.str.contains(FORMULA) & words.cast(float, strict=False).is_null())
            if len(risky):
                column = column.cast(str).replace(risky, "'" + risky)
        elif kind == pl.String:
            risky_cell = column.str.contains(FORMULA) & column.cast(float, strict=False).is_null()
            column = pl.when(risky_cell).then("'" + column).otherwise(column).alias(name)
        columns.append(column)
    for start in range(0, max(frame.height, 1), 200_000):
        part = frame.slice(start, 200_000).select(columns)
        sys.stdout.buffer.write(part.write_csv(include_header=header and not start).encode())
