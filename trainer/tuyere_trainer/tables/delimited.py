"""CSV and its kin. Polars parses the rows; those that it rejects are first mended by the csv module."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from statistics import multimode

import polars as pl

from tuyere.errors import TuyereError
from tuyere_trainer.tables.header import HEADER_ROWS, Header, find_header
from tuyere_trainer.tables.sheet import Sheet
from tuyere_trainer.tables.text import Text

SEPARATORS = "\t;,| "  # the first that fits wins, because the later ones also occur within cells
UNREADABLE = "unreadable"  # a cell that is neither a number nor a time
EMPTY_LINES = re.compile(rb"^(?:[ \r\x1a\0]*|```\w*\r?|# [^,;|\t\n]*)(?:\n|\Z)", re.MULTILINE)


def open_delimited(name: str, text: Text, head: bytes) -> Sheet:
    lines = head.splitlines(keepends=True)[: 2 * HEADER_ROWS]
    separator, header, skip = _find_dialect(lines)
    notes = header.notes

    def frames() -> Iterator[pl.DataFrame]:
        overlong = rows = 0
        for number, block in enumerate(text.blocks()):
            frame, spoilt = parse(block if number else block[skip:], separator, header.names)
            overlong, rows = overlong + spoilt, rows + frame.height
            if overlong > max(1, rows // 10):
                raise TuyereError(
                    f"{overlong:,} rows have more cells than the {len(header.names)} that are named; "
                    "quote the cells that hold the separator, or export with another"
                )
            yield frame
        if overlong:
            notes.append(f"{overlong:,} rows with too many cells were taken as unreadable.")
        notes.extend(text.notes)

    return Sheet(name, parse(head[skip:], separator, header.names)[0], frames, header.units, notes, separator)


def _find_dialect(lines: list[bytes]) -> tuple[str, Header, int]:
    """The separator, the header, and the number of bytes before the data."""
    texts = [EMPTY_LINES.sub(b"", line).decode(errors="replace") for line in lines]
    texts = [text.replace("\0", "").rstrip(" \r\n") + "\n" for text in texts]
    found: list[tuple[str, Header, int]] = []
    for separator in SEPARATORS:
        reader = csv.reader(texts, delimiter=separator, skipinitialspace=True)
        rows, ends = [], [0]
        with suppress(csv.Error):
            for row in islice(reader, HEADER_ROWS):
                rows.append(row)
                ends.append(reader.line_num)
        if not (widths := [len(row) for row in rows if any(map(str.strip, row))]):
            continue
        divides = max(multimode(widths[len(widths) // 2 :])) > 1
        if found and not divides:
            continue
        header = find_header(rows)
        dialect = separator, header, sum(map(len, lines[: ends[header.start]]))
        if divides and header.written != 1:
            return dialect
        found.append(dialect)
    if not found:
        raise TuyereError("it holds no table; export it again")
    # One name: a lone column, unless an unnamed index stands before it.
    return next((each for each in found if each[1].names[0] == "Unnamed 1"), found[0])


def parse(block: bytes, separator: str, names: list[str]) -> tuple[pl.DataFrame, int]:
    """Also gives the number of rows that had too many cells."""
    spoilt, frame = 0, None
    if separator != " " and not re.search(re.escape(separator).encode() + b' +"', block[:4096]):
        with suppress(pl.exceptions.PolarsError):
            frame = _read(block, separator, names)
            if frame[names[-1]].has_nulls() and (shorter := EMPTY_LINES.sub(b"", block)) != block:
                frame = _read(shorter, separator, names)
    if frame is None:
        block, spoilt = _mend(EMPTY_LINES.sub(b"", block), separator, len(names))
        frame = _read(block, "\t", names)
    if (frame[names[0]] == names[0]).any():  # exports that were pasted together repeat their names
        frame = frame.filter(
            ~pl.all_horizontal(pl.nth(j).eq_missing(name) for j, name in enumerate(names[:2]))
        )
    return frame, spoilt


def _read(block: bytes, separator: str, names: list[str]) -> pl.DataFrame:
    header = separator.join(map(str, range(len(names)))).encode() + b"\n"
    frame = pl.read_csv(
        header + block, separator=separator, infer_schema=False, null_values="", truncate_ragged_lines=False
    )
    frame.columns = names
    return frame


def _mend(block: bytes, separator: str, width: int) -> tuple[bytes, int]:
    lines = io.StringIO(block.decode(errors="replace").replace("\0", ""), newline="").readlines()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    mended, spoilt, done = io.StringIO(), 0, 0
    writer = csv.writer(mended, delimiter="\t")
    try:
        for row in reader:
            if any(cell.strip() for cell in row[width:]):
                row, spoilt = [UNREADABLE] * width, spoilt + 1
            writer.writerow(row[:width])
            done = reader.line_num
    except csv.Error:
        raise TuyereError(
            f"the quotes do not pair up in the row {lines[done].strip()[:60]!r}; mend it"
        ) from None
    return mended.getvalue().encode(), spoilt
