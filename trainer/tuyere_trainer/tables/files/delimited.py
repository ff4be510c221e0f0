"""CSV and its kin. Polars parses the rows; those that it rejects are first mended by the csv module."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from statistics import multimode

import polars as pl

from tuyere.errors import TuyereError
from tuyere_trainer.tables.files.header import HEADER_ROWS, Header, find_header
from tuyere_trainer.tables.files.text import Text
from tuyere_trainer.tables.sheet import Sheet

SEPARATORS = "\t;,| "  # the first that fits wins, because the later ones also occur within cells
UNREADABLE = "unreadable"  # a cell that is neither a number nor a time
EMPTY_LINES = re.compile(rb"^(?: *|# [^,;|\t\n]*)(?:\n|\Z)", re.MULTILINE)  # blank, or a comment


def open_delimited(name: str, text: Text, head: bytes, named: Sequence[str]) -> Sheet:
    lines = head.splitlines(keepends=True)[: 2 * HEADER_ROWS]
    separator, header, skip = _find_dialect(lines, named)
    notes = header.notes

    def frames() -> Iterator[pl.DataFrame]:
        overlong = rows = 0
        for number, block in enumerate(text.blocks()):
            block = _without_cut_number(block if number else block[skip:], separator.encode())
            frame, spoilt = parse(block, separator, header.names)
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


def _without_cut_number(block: bytes, separator: bytes) -> bytes:
    """A file that was copied while it was being written may end in a short row, and in half a number."""
    if separator == b" " or not block[-1:].isdigit() or len(lines := block.rsplit(b"\n", 2)) < 2:
        return block
    if lines[-1].count(separator) >= lines[-2].count(separator) or b'"' in lines[-2] + lines[-1]:
        return block
    return block.removesuffix(lines[-1].rpartition(separator)[2]) + b"NaN"


def _find_dialect(lines: list[bytes], named: Sequence[str]) -> tuple[str, Header, int]:
    """The separator, the header, and the number of bytes before the data."""
    texts = [EMPTY_LINES.sub(b"", line).decode().rstrip(" \n") + "\n" for line in lines]

    def cut_at(separator: str, least_width: int) -> tuple[str, Header, int] | None:
        reader = csv.reader(texts, delimiter=separator, skipinitialspace=True)
        rows, ends = [], [0]
        with suppress(csv.Error):
            for row in islice(reader, HEADER_ROWS):
                rows.append(row)
                ends.append(reader.line_num)
        widths = [len(row) for row in rows if any(map(str.strip, row))]
        if not widths or max(multimode(widths[len(widths) // 2 :])) < least_width:
            return None
        header = find_header(rows, named)
        return separator, header, sum(map(len, lines[: ends[header.start]]))

    indexed = None
    for separator in filter("".join(texts).__contains__, SEPARATORS):
        if dialect := cut_at(separator, 2):
            if dialect[1].written != 1:
                return dialect
            # One name: a lone column, unless an unnamed index stands before it.
            indexed = indexed or (dialect if dialect[1].names[0] == "Unnamed 1" else None)
    if not (dialect := indexed or cut_at("\t", 1)):
        raise TuyereError("it holds no table; export it again")
    return dialect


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
    lines = io.StringIO(block.decode()).readlines()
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
