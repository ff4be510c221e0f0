"""JSON Lines, or one JSON array: an object for each row."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import polars as pl

from tuyere.errors import PayloadError, TuyereError
from tuyere.formats.nesting import flatten
from tuyere_trainer.tables.files.text import TextFile
from tuyere_trainer.tables.sheet import Sheet, unique_names, unnested

# A first line that opens with other punctuation than a table's or JSON's own is a comment.
JSON_START = re.compile(rb'(?:[^\w\s",;\[{].*\n)?\s*(?P<array>\[\s*)?\{\s*["}]')
NULL = re.compile(rb'"\s*:\s*null(?=\s*[,}])')
# Numbers stay text, so that they are read exactly as the cells of a CSV file are.
DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
CONSTANTS: dict[object, str] = {None: "NaN", True: "true", False: "false"}


def open_json(name: str, text: TextFile) -> Sheet:
    start = JSON_START.match(text.head)
    if start and start["array"]:
        try:
            whole = b"".join(text.blocks())[start.start("array") :]
            frame = _frame(DECODER.decode(whole.decode()))
        except (ValueError, RecursionError) as error:
            raise TuyereError(f"it is not valid JSON ({error}); export it again") from None
        return Sheet(name, frame, lambda: iter([frame]))
    notes: list[str] = []

    def frames() -> Iterator[pl.DataFrame]:
        damaged: list[str] = []
        yield from (_read_block(block, damaged) for block in text.blocks())
        if damaged:
            notes.append(f"Skipped {len(damaged):,} lines that are not JSON objects, such as {damaged[0]!r}.")

    first = _read_block(text.head, [])
    if not first.height:
        raise TuyereError("no line of it is a whole JSON object; write one object on each line")
    return Sheet(name, first, frames, notes=notes)


def _read_block(block: bytes, damaged: list[str]) -> pl.DataFrame:
    """Polars is far quicker, but takes no lists, and would not tell null from a field left out.

    It turns an object into text if another row has a plain value in its place.
    """
    with suppress(pl.exceptions.PolarsError):
        no_nulls = NULL.sub(b'":"NaN"', block) if b"null" in block else block
        frame = unnested(pl.read_ndjson(no_nulls, infer_schema_length=None).lazy()).collect()
        mixed = (it.str.contains(r"^[\[{]").any() for it in frame if it.dtype == pl.String)
        if not any(kind.is_nested() for kind in frame.dtypes) and not any(mixed):
            frame.columns = unique_names(frame.columns)
            return frame
    return _frame(_objects(block, damaged))


def _objects(block: bytes, damaged: list[str]) -> Iterator[Any]:
    for line in block.decode().split("\n"):
        try:
            yield DECODER.decode(line.strip().rstrip(","))
        except (ValueError, RecursionError):
            if line.strip():
                damaged.append(line[:60])


def _frame(objects: Iterable[Any]) -> pl.DataFrame:
    """Nested fields get the names that they have on a gateway."""
    try:
        rows = [flatten(each) for each in objects if type(each) is dict]
    except PayloadError as error:
        raise TuyereError(f"an object is too large to be a row ({error.reason}); flatten it") from None
    keys = list({key: None for row in rows for key in row})
    columns = []
    for name, key in zip(unique_names(keys), keys, strict=True):
        cells = (row.get(key, "") for row in rows)
        columns.append(pl.Series(name, [CONSTANTS.get(c, c) for c in cells], pl.String).replace("", None))
    return pl.DataFrame(columns)
