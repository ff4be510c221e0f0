"""One table, whatever kind of file it came from."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import polars as pl

from tuyere.errors import TuyereError
from tuyere.model.schema import MAX_INPUTS

MAX_COLUMNS = 4 * MAX_INPUTS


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

    def examples(self, column: str, count: int = 50) -> list[str]:
        """Its first values that are not blank."""
        cells = as_text(self.head[column].drop_nulls().head(count)).to_list()
        return [text for cell in cells if (text := cell.strip())]


def as_text(column: pl.Series) -> pl.Series:
    return column.dt.to_string() if column.dtype.is_temporal() else column.cast(pl.String)


def column_names(written: Iterable[str]) -> list[str]:
    """Trimmed, and made distinct."""
    names: dict[str, None] = {}
    for position, cell in enumerate(written, 1):
        if position > MAX_COLUMNS:
            raise TuyereError(f"it has more than {MAX_COLUMNS:,} columns; export fewer")
        name = (
            " ".join(unicodedata.normalize("NFC", cell).replace("\ufeff", "").split())
            or f"Unnamed {position}"
        )
        names[f"{name} ({position})" if name in names else name] = None
    return list(names)


def listed(names: Iterable[str], most: int = 12) -> str:
    quoted = [f'"{name[:60]}"' for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")
