"""One table, whatever kind of file it came from."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from itertools import chain

import polars as pl

from tuyere.errors import TuyereError
from tuyere.model.schema import MAX_INPUTS
from tuyere.text import listed

MAX_COLUMNS = 4 * MAX_INPUTS
HEAD_ROWS = 10_000  # of a file that is not text
NO_ROWS = "it has column names but no rows; export it again"


@dataclass(frozen=True)
class Sheet:
    """Cells are text, unless the file has types of its own. A blank is null."""

    name: str
    head: pl.DataFrame  # the first rows, from which the layout is judged
    frames: Callable[[], Iterator[pl.DataFrame]]  # all the rows, a bounded number at a time
    units: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    separator: str = ""

    def changed(self, change: Callable[[pl.DataFrame], pl.DataFrame]) -> "Sheet":
        return replace(self, head=change(self.head), frames=lambda: map(change, self.frames()))

    def examples(self, column: str, count: int = 50, distinct: bool = False) -> list[str]:
        """Its first values that are not blank."""
        cells = self.head[column].unique(maintain_order=True) if distinct else self.head[column]
        if cells.has_nulls():
            cells = cells.drop_nulls()
        return list(filter(None, map(str.strip, as_text(cells.head(count)).to_list())))


def column_or_blanks(frame: pl.DataFrame, name: str) -> pl.Series:
    """Some rows may lack a column altogether, as those of JSON Lines do."""
    if name in frame:
        return frame[name]
    return pl.repeat(None, frame.height, dtype=pl.String, eager=True).alias(name)


def as_text(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return column
    return column.dt.to_string() if column.dtype.is_temporal() else column.cast(pl.String)


def unnested(table: pl.LazyFrame) -> pl.LazyFrame:
    """A struct's members get the names that they have on a gateway."""
    while structs := [key for key, kind in table.collect_schema().items() if kind == pl.Struct]:
        table = table.unnest(structs, separator="/")
    return table


def unique_names(written: Iterable[str]) -> list[str]:
    """Without stray spaces and invisible characters, and made distinct."""
    names: dict[str, None] = {}
    for position, cell in enumerate(written, 1):
        if position > MAX_COLUMNS:
            raise TuyereError(f"it has more than {MAX_COLUMNS:,} columns; export fewer")
        visible = re.sub("[\0\ufeff]", "", unicodedata.normalize("NFC", cell))
        name = " ".join(visible.split()) or f"Unnamed {position}"
        while name in names or name == "*" or name[0] + name[-1] == "^$":  # polars takes those for patterns
            name += f" ({position})"
        names[name] = None
    return list(names)


def all_names(tables: Iterable[Iterable[str]]) -> list[str]:
    """The names of several tables, each once, in their order of appearance."""
    return list(dict.fromkeys(chain.from_iterable(tables)))


def suggestions(names: Iterable[str], sought: str) -> str:
    """The nearest names, listed for a message. `Charge` may be short for `Ofen1/Charge`."""

    def distance(name: str) -> float:
        similarity = SequenceMatcher(None, name.casefold()[:256], sought.casefold()[:256]).ratio()
        return -(sought.casefold() in name.casefold()) - (similarity if similarity > 0.6 else 0)

    return listed(sorted(names, key=distance))
