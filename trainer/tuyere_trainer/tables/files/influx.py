"""InfluxDB's query results: several tables in one file, in which the tags are part of a signal's name."""

import re
from collections.abc import Iterable, Iterator

import polars as pl

from tuyere_trainer.tables.files.delimited import parse
from tuyere_trainer.tables.files.text import Text
from tuyere_trainer.tables.recording import TableOptions
from tuyere_trainer.tables.sheet import Sheet, unique_names
from tuyere_trainer.tables.vocabulary import DEVICE_NAMES, plain

# Annotations, then the names, which a spreadsheet may have quoted or given another separator.
INFLUX_HEADER = re.compile(rb'(?:\A|\n)(?:"?#.*\n){0,9}([",;\t ]{0,6}result"?[,;\t] ?"?table"?[,;\t].*)\n?')
BOOKKEEPING = ("Unnamed 1", "result", "table", "_start", "_stop")


def open_influx(name: str, text: Text, options: TableOptions) -> Sheet:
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
                    rows = parse(part, separator, names)[0].select(pl.all().str.strip_chars())
                    rows = rows.filter(pl.col("table").str.contains(r"^\d+$"))
                    yield _named(rows.drop(BOOKKEEPING, strict=False), options)

    return Sheet(name, pl.concat(frames([text.head]), how="diagonal"), lambda: frames(text.blocks()))


def _named(frame: pl.DataFrame, options: TableOptions) -> pl.DataFrame:
    """As `measurement,tag=value/field`. A pivoted result is a wide table already."""
    if not {"_field", "_value"} <= set(frame.columns):
        return frame
    kept = [name for name in frame.columns if name == options.device or plain(name) in DEVICE_NAMES]
    tags = sorted(name for name in frame.columns if name[0] != "_" and name not in (*kept, *options.ignore))
    series = [pl.col("^_measurement$"), *(pl.lit(f"{tag}=") + pl.col(tag) for tag in tags)]
    prefix = pl.concat_str(*series, pl.lit(None, pl.String), separator=",", ignore_nulls=True)
    name = pl.concat_str(prefix.replace("", None), "_field", separator="/", ignore_nulls=True)
    return frame.select(pl.col("^_time$"), *kept, "_value", name=name)
