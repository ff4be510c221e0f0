"""What a Python caller gives, taken as the command line's files and flags would be."""

import dataclasses
from collections.abc import Mapping, Sequence
from datetime import timedelta
from os import PathLike
from typing import Any, Protocol, TypeAlias

import numpy as np
import polars as pl

from tuyere.errors import TuyereError
from tuyere.registry import either
from tuyere_trainer.tables import Tables
from tuyere_trainer.tables.sheet import unique_names


class PandasFrame(Protocol):
    """pandas is no dependency, so its frame is known by what it can do."""

    def reset_index(self) -> Any: ...


File: TypeAlias = str | PathLike[str]
Data: TypeAlias = File | Sequence[File] | pl.DataFrame | pl.LazyFrame | PandasFrame


def as_tables(data: Data) -> Tables:
    """A polars frame, or a list of paths."""
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data
    if hasattr(data, "reset_index"):
        return _from_pandas(data.to_frame() if hasattr(data, "to_frame") else data)
    several = not isinstance(data, str | Mapping) and hasattr(data, "__iter__")
    paths: list[Any] = list(data) if several else [data]  # type: ignore[arg-type]
    if not all(isinstance(path, str | PathLike) for path in paths):
        raise TuyereError("give one polars or pandas frame, a path, or a list of paths")
    return paths


def _from_pandas(frame: Any) -> pl.DataFrame:
    """Column by column, which needs no pyarrow. An index counts if it has a name or holds times."""
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    columns = [
        (level.name or "time", level.to_series())
        for level in levels
        if (level.name or level.dtype.kind in "Mm" or hasattr(level, "to_timestamp"))
        and (level.name or "time") not in frame.columns
    ]
    columns += [("/".join(map(str, n)) if isinstance(n, tuple) else n, cells) for n, cells in frame.items()]
    names = unique_names([str(name) for name, _ in columns])
    return pl.DataFrame([_series(cells).alias(name) for name, (_, cells) in zip(names, columns, strict=True)])


def _series(cells: Any) -> pl.Series:
    """NaN is how pandas writes a blank."""
    kind = cells.dtype.kind
    if kind == "M" and getattr(cells.dt, "tz", None):
        return _series(cells.dt.tz_convert("UTC").dt.tz_localize(None)).dt.replace_time_zone("UTC")
    if kind in "Mm":
        return pl.Series(cells.to_numpy(f"{kind}8[us]"))
    if kind == "f":
        return pl.Series(cells.to_numpy(float, na_value=np.nan), nan_to_null=True)
    if kind in "biu":  # not through floats, in which long ids would run together
        whole = np.dtype(bool if kind == "b" else f"{kind}8")
        series = pl.Series(cells.to_numpy(whole, na_value=whole.type()))
        return series.scatter(np.flatnonzero(cells.isna()), None)
    return pl.Series(cells.astype("string").to_numpy(object, na_value=None).tolist(), dtype=pl.String)


def split_options(keywords: Mapping[str, Any], *kinds: type) -> list[dict[str, Any]]:
    """For each dataclass of options, the values that were given."""
    known = [field.name for kind in kinds for field in dataclasses.fields(kind)]
    if unknown := keywords.keys() - known:
        raise TuyereError(f'unknown option "{min(unknown)}"; choose {either(known)}')
    return [_given(keywords, kind) for kind in kinds]


def _given(keywords: Mapping[str, Any], kind: type) -> dict[str, Any]:
    given = {}
    for field in dataclasses.fields(kind):
        value = keywords.get(field.name)
        if value is None:
            if field.default is dataclasses.MISSING:
                raise TuyereError(f"give {field.name}, {field.metadata['help']}")
        elif field.default == ():
            several = not isinstance(value, str) and hasattr(value, "__iter__")
            given[field.name] = tuple(_value(each, field) for each in (value if several else [value]))
        else:
            given[field.name] = _value(value, field)
    return given


def _value(value: Any, field: dataclasses.Field[Any]) -> Any:
    how = field.metadata
    parse = how.get("type", str)
    if how.get("metavar") == "FILE":
        return value if isinstance(value, str | PathLike) else as_tables(value)
    if isinstance(value, timedelta | np.timedelta64):
        value = float(np.timedelta64(value) / np.timedelta64(1, "s"))
    value = value.item() if isinstance(value, np.generic) else value
    if field.default is False:
        if value not in (True, False):
            raise TuyereError(f"{field.name} is True or False, not {value!r}")
        return bool(value)
    try:
        value = parse(str(value)) if isinstance(value, str) or parse in (str, int) else value
    except ValueError:
        number = "whole number" if parse is int else "number"
        raise TuyereError(f"{field.name} must be a {number}, not {value!r}") from None
    if "choices" in how and value not in how["choices"]:
        raise TuyereError(f'unknown {field.name} "{value}"; choose {either(map(str, how["choices"]))}')
    return value
