"""From tables to a recording."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from tuyere.block import ABSENT, BAD, code_of, number_of
from tuyere.errors import TuyereError
from tuyere.times import unix_scale
from tuyere_trainer.tables.options import Roles, TableOptions
from tuyere_trainer.tables.recording import Clock, Recording

Tables: TypeAlias = Sequence[Path | str] | pl.DataFrame | Any


def _load(path: Path) -> pl.DataFrame:
    import gzip

    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1":
        return pl.read_parquet(path)
    with (gzip.open if start[:2] == b"\x1f\x8b" else open)(path, "rb") as file:
        line = file.readline().decode(errors="replace")
    return pl.read_csv(path, separator=max(",;\t", key=line.count), infer_schema=False)


def read_tables(tables: Tables, options: TableOptions = TableOptions(), roles: Roles = Roles()) -> Recording:
    if isinstance(tables, Sequence):
        frame = pl.concat([_load(Path(path)) for path in tables], how="diagonal_relaxed")
    else:
        frame = pl.DataFrame(tables)
    frame = frame.drop(options.ignore, strict=False)
    for name in roles.required:
        if name not in frame.columns:
            raise TuyereError(f'there is no column "{name}"; there are {", ".join(frame.columns)}')
    named = (n for n in frame.columns if n.lower() in ("time", "timestamp", "datetime", "date"))
    when = options.time or next(named, None)
    who = options.device or ("device" if "device" in frame.columns else None)
    clock: Clock = "rows"
    time = np.arange(frame.height, dtype=float)
    if when:
        column = frame.drop_in_place(when)
        if not column.dtype.is_temporal() and column.cast(float, strict=False).null_count() < len(column):
            time = column.cast(float, strict=False).to_numpy()
            clock = "utc" if np.nanmax(time) > 1e9 else "seconds"
            time = time / unix_scale(np.nanmax(time))
        else:
            if column.dtype == pl.String:
                zoned = column.str.contains(r"(Z|[+-]\d\d:\d\d)$").any()
                column = column.str.to_datetime(time_zone="UTC" if zoned else options.zone)
            clock = "utc" if getattr(column.dtype, "time_zone", None) else "local"
            time = column.dt.epoch("us").to_numpy() / 1e6
    devices, device = [""], np.zeros(frame.height, np.int32)
    if who and who in frame.columns:
        column = frame.drop_in_place(who).cast(str).fill_null("")
        devices = column.unique(maintain_order=True).to_list()
        device = column.cast(pl.Enum(devices)).to_physical().to_numpy().astype(np.int32)
    values, words = np.empty(frame.shape), {}
    for j, column in enumerate(frame):
        numbers = column.cast(float, strict=False)
        text = column.name in roles.text or (
            column.name not in roles.numeric and numbers.null_count() == len(column)
        )
        if text or numbers.null_count() > column.null_count():
            column = column.cast(str)
            codes = {w: (code_of if text else number_of)(w) for w in column.drop_nulls().unique()}
            values[:, j] = column.replace_strict(codes, default=ABSENT, return_dtype=pl.Float64).to_numpy()
            if text:
                words[column.name] = {code: word.strip() for word, code in codes.items()}
        else:
            values[:, j] = numbers.fill_nan(BAD).to_numpy()
            values[np.isinf(values[:, j]), j] = BAD
    rows = np.arange(frame.height)
    found = Recording(frame.columns, values, time, device, devices, rows, clock, words)
    found = replace(found, options=options)
    return found if roles.events or roles.batch else found.rows(np.argsort(time, kind="stable"))


def describe(recording: Recording) -> list[str]:
    return [f"Read {len(recording):,} rows of {len(recording.names)} columns."]
