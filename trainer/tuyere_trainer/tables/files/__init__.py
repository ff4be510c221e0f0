"""From a file or a data frame to a `Sheet`. The content decides the format, whatever the file is called."""

import gzip
import io
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

import polars as pl
from polars.exceptions import PanicException, PolarsError

from tuyere.errors import TuyereError
from tuyere.model.file import is_model
from tuyere.text import printable
from tuyere_trainer.tables.files.delimited import INFLUX_HEADER, open_delimited, open_influx
from tuyere_trainer.tables.files.flow_logs import as_flows, open_flow_log
from tuyere_trainer.tables.files.json_lines import JSON_START, open_json
from tuyere_trainer.tables.files.text import TextFile
from tuyere_trainer.tables.recording import TableOptions
from tuyere_trainer.tables.sheet import HEAD_ROWS, Sheet, all_names, unique_names, unnested

Tables: TypeAlias = Sequence[Path | str] | Path | str | pl.DataFrame | pl.LazyFrame

FRAME_CELLS = 2**22
GZIP = b"\x1f\x8b"
PARQUET = b"PAR1"
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Polars panics on a Parquet file whose index points past its end.
DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError, PolarsError, PanicException)


@contextmanager
def errors_about(name: str) -> Iterator[None]:
    """Whatever is wrong with a table becomes one line that names it."""
    try:
        yield
    except TuyereError as error:
        raise TuyereError(printable(f"{name}: {error}")) from None
    except DAMAGE as error:
        cause = str(error).partition("\n")[0][:100]
        raise TuyereError(f"{name}: it is damaged or cut short ({cause}); export or copy it again") from None
    except OSError as error:
        raise TuyereError(f"{name}: {error.strerror or error}; give the path of a table") from None


def paths_of(tables: Tables) -> list[Path]:
    """No paths for a data frame. Patterns are expanded here because Windows shells leave them be."""
    if isinstance(tables, str | Path):
        tables = [tables]
    paths: list[Path] = []
    for path in map(Path, tables if isinstance(tables, Sequence) else []):
        is_pattern = not path.exists() and any(mark in path.name for mark in "*?")
        matches = sorted(path.parent.glob(path.name)) if is_pattern else []
        paths += matches or [path]
    return paths


def open_sheets(tables: Tables, options: TableOptions, named: Sequence[str] = ()) -> list[Sheet]:
    """`named` are the columns that a task wants, which a flow log would otherwise lose."""
    if isinstance(tables, pl.DataFrame | pl.LazyFrame):
        return [as_flows(_typed("the data frame", tables.lazy()), named)]
    sheets = []
    for path in paths_of(tables):
        with errors_about(str(path)):
            sheets.append(as_flows(_open(path, options, named), named))
    if not sheets:
        raise TuyereError("there is no table to read; give paths or a data frame")
    return sheets


def column_names(tables: Tables, options: TableOptions) -> list[str]:
    """The columns as they are written. Only the first rows of each file are read."""
    return all_names(sheet.head.columns for sheet in open_sheets(tables, options))


def _open(path: Path, options: TableOptions, named: Sequence[str]) -> Sheet:
    name = str(path)
    piped = None if path.is_file() else path.read_bytes()  # a pipe can be read only once

    def raw() -> IO[bytes]:
        return path.open("rb") if piped is None else io.BytesIO(piped)

    def unzipped() -> Any:
        return gzip.open(path if piped is None else raw())

    with raw() as file:
        magic = file.read(4)
        if magic in WORKBOOKS:
            if piped is None and is_model(path):
                raise TuyereError("it is a model, where a table should be; check the order of the arguments")
            from tuyere_trainer.tables.files.workbook import open_workbook

            return open_workbook(name, magic + file.read(), options.sheet, named)
    if magic == PARQUET:
        return _typed(name, pl.scan_parquet(piped or path.resolve(), glob=False))
    text = TextFile(unzipped if magic.startswith(GZIP) else raw, options.encoding or "cp1252")
    if not text.head.strip():
        raise TuyereError("it is empty; export it again")
    if flows := open_flow_log(name, text, named):
        return flows
    if JSON_START.match(text.head):
        return open_json(name, text)
    if INFLUX_HEADER.search(text.head, 0, 2**16):
        return open_influx(name, text, options)
    return open_delimited(name, text, named)


def _typed(name: str, table: pl.LazyFrame) -> Sheet:
    table = unnested(table)
    schema = table.collect_schema()
    odd = [key for key, kind in schema.items() if kind.is_nested() or kind in (pl.Binary, pl.Object)]
    table = table.drop(odd).rename(dict(zip(schema, unique_names(schema), strict=True)), strict=False)
    step = FRAME_CELLS // max(len(schema), 1)

    def frames() -> Iterator[pl.DataFrame]:
        for start in range(0, table.select(pl.len()).collect().item(), step):
            yield table.slice(start, step).collect()

    notes = [f'Left out "{key}": its cells are neither numbers nor text.' for key in odd]
    return Sheet(name, table.head(HEAD_ROWS).collect(), frames, notes=notes)
