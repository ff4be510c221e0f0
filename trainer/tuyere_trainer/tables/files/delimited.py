"""CSV and its kin. Polars parses the rows; those that it rejects are first mended by the csv module."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from statistics import multimode

import polars as pl

from tuyere.errors import TuyereError
from tuyere_trainer.tables.files.header import HEADER_ROWS, Header, find_header
from tuyere_trainer.tables.files.text import TextFile
from tuyere_trainer.tables.recording import TableOptions
from tuyere_trainer.tables.sheet import Sheet, unique_names
from tuyere_trainer.tables.vocabulary import DEVICE_NAMES, plain

SEPARATORS = "\t;,| "  # the first that fits wins, because the later ones also occur within cells
UNREADABLE = "unreadable"  # a cell that is neither a number nor a time
EMPTY_LINES = re.compile(rb"^(?: *|# [^,;|\t\n]*)(?:\n|\Z)", re.MULTILINE)  # blank, or a comment

CsvDialect = tuple[str, Header, int]  # the separator, the names, and the bytes before the data
# Annotations, then the names, which a spreadsheet may have quoted or given another separator.
INFLUX_HEADER = re.compile(rb'(?:\A|\n)(?:"?#.*\n){0,9}([",;\t ]{0,6}result"?[,;\t] ?"?table"?[,;\t].*)\n?')
INFLUX_OWN = ("Unnamed 1", "result", "table", "_start", "_stop")


def open_delimited(name: str, text: TextFile, named: Sequence[str]) -> Sheet:
    lines = text.head.splitlines(keepends=True)[: 2 * HEADER_ROWS]
    separator, header, skip = _find_dialect(lines, named)
    notes = header.notes + text.notes

    def frames() -> Iterator[pl.DataFrame]:
        overlong = rows = 0
        for number, block in enumerate(text.blocks()):
            block = _without_cut_number(block if number else block[skip:], separator.encode())
            frame, too_long = _parse(block, separator, header.names)
            overlong += too_long
            rows += frame.height
            if overlong > max(1, rows // 10):
                raise TuyereError(
                    f"{overlong:,} rows have more cells than the {len(header.names)} that are named; "
                    "quote the cells that hold the separator, or export with another"
                )
            yield frame
        if overlong:
            notes.append(f"{overlong:,} rows with too many cells were taken as unreadable.")

    first, _ = _parse(text.head[skip:], separator, header.names)
    return Sheet(name, first, frames, header.units, notes, separator)


def _without_cut_number(block: bytes, separator: bytes) -> bytes:
    """A file that was copied while it was being written may end in a short row, and in half a number."""
    if separator == b" " or not block[-1:].isdigit() or b"\n" not in block:
        return block
    before, last = block.rsplit(b"\n", 2)[-2:]
    if last.count(separator) >= before.count(separator) or b'"' in before + last:
        return block
    return block.removesuffix(last.rpartition(separator)[2]) + b"NaN"


def _find_dialect(lines: list[bytes], named: Sequence[str]) -> CsvDialect:
    texts = [EMPTY_LINES.sub(b"", line).decode().rstrip(" \n") + "\n" for line in lines]

    def cut_at(separator: str, least_width: int) -> CsvDialect | None:
        reader = csv.reader(texts, delimiter=separator, skipinitialspace=True)
        rows = []
        ends = [0]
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
    for separator in SEPARATORS:
        dialect = cut_at(separator, 2) if separator in "".join(texts) else None
        if not dialect:
            continue
        _, header, _ = dialect
        if header.written != 1:
            return dialect
        # One name is a lone column, unless an unnamed index stands before it.
        if header.names[0] == "Unnamed 1":
            indexed = indexed or dialect
    dialect = indexed or cut_at("\t", 1)
    if not dialect:
        raise TuyereError("it holds no table; export it again")
    return dialect


def _parse(block: bytes, separator: str, names: list[str]) -> tuple[pl.DataFrame, int]:
    """Also gives the number of rows that had too many cells."""
    overlong = 0
    frame = None
    if separator != " " and not re.search(re.escape(separator).encode() + b' +"', block[:4096]):
        with suppress(pl.exceptions.PolarsError):
            frame = _read(block, separator, names)
            shorter = EMPTY_LINES.sub(b"", block) if frame[names[-1]].has_nulls() else block
            if len(shorter) < len(block):
                frame = _read(shorter, separator, names)
    if frame is None:
        block, overlong = _mend(EMPTY_LINES.sub(b"", block), separator, len(names))
        frame = _read(block, "\t", names)
    if (frame[names[0]] == names[0]).any():  # exports that were pasted together repeat their names
        is_name = (pl.nth(j).eq_missing(name) for j, name in enumerate(names[:2]))
        frame = frame.filter(~pl.all_horizontal(is_name))
    return frame, overlong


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
    mended = io.StringIO()
    overlong = done = 0
    writer = csv.writer(mended, delimiter="\t")
    try:
        for row in reader:
            if any(cell.strip() for cell in row[width:]):
                row = [UNREADABLE] * width
                overlong += 1
            writer.writerow(row[:width])
            done = reader.line_num
    except csv.Error:
        start = lines[done].strip()[:60]
        raise TuyereError(f"the quotes do not pair up in the row {start!r}; mend it") from None
    return mended.getvalue().encode(), overlong


def open_influx(name: str, text: TextFile, options: TableOptions) -> Sheet:
    """InfluxDB's query results: several tables in one file, in which the tags are part of a signal's name."""

    def frames(blocks: Iterable[bytes]) -> Iterator[pl.DataFrame]:
        names: list[str] = []
        separator = ","
        for block in blocks:
            parts = INFLUX_HEADER.split(block) if b"result" in block else [block]
            for number, part in enumerate(parts):
                if number % 2:
                    separator = part.decode().partition("result")[2].lstrip('"')[0]
                    names = unique_names(name.strip(' "') for name in part.decode().split(separator))
                elif names:
                    rows = _parse(part, separator, names)[0].select(pl.all().str.strip_chars())
                    rows = rows.filter(pl.col("table").str.contains(r"^\d+$"))
                    yield _influx_names(rows.drop(INFLUX_OWN, strict=False), options)

    return Sheet(name, pl.concat(frames([text.head]), how="diagonal"), lambda: frames(text.blocks()))


def _influx_names(frame: pl.DataFrame, options: TableOptions) -> pl.DataFrame:
    """As `measurement,tag=value/field`. A pivoted result is a wide table already."""
    if not {"_field", "_value"} <= set(frame.columns):
        return frame
    kept = [name for name in frame.columns if name == options.device or plain(name) in DEVICE_NAMES]
    tags = sorted(name for name in frame.columns if name[0] != "_" and name not in (*kept, *options.ignore))
    series = [pl.col("^_measurement$"), *(pl.lit(f"{tag}=") + pl.col(tag) for tag in tags)]
    prefix = pl.concat_str(*series, pl.lit(None, pl.String), separator=",", ignore_nulls=True)
    name = pl.concat_str(prefix.replace("", None), "_field", separator="/", ignore_nulls=True)
    return frame.select(pl.col("^_time$"), *kept, "_value", name=name)
