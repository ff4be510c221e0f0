"""What a recipe may put in a report, and how its figures are written. All text in it is shown as text."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Literal

import polars as pl
from numpy.typing import ArrayLike

from tuyere.text import printable
from tuyere_trainer.tables.sheet import unique_names

TERMINAL_ROWS = 30
MOST_PLACES = 3


@dataclass(frozen=True)
class Verdict:
    """A sentence that the reader must not miss. It is printed on the terminal too."""

    text: str
    warning: bool = False


@dataclass(frozen=True)
class Table:
    """Figures, printed on the terminal too. With `shaded`, cells are tinted by their share of the row."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | float | None]]
    note: str = ""
    shaded: bool = False

    def column(self, j: int) -> list[str | float | None]:
        return [row[j] for row in self.rows]

    def frame(self) -> pl.DataFrame:
        names = unique_names(self.columns)
        return pl.DataFrame([pl.Series(name, self.column(j), strict=False) for j, name in enumerate(names)])

    def without_blank_columns(self) -> "Table":
        """Such as the device's, where there is only one."""
        kept = [j for j in range(len(self.columns)) if set(self.column(j)) != {""}]
        rows = [[row[j] for j in kept] for row in self.rows]
        return replace(self, columns=[self.columns[j] for j in kept], rows=rows)

    def numeric_columns(self) -> list[bool]:
        return [any(isinstance(cell, Real) for cell in self.column(j)) for j in range(len(self.columns))]

    def formatted_rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(_format_column(self.column(j)) for j in range(len(self.columns))), strict=True))

    def tints(self, row: int) -> list[float]:
        sizes = list(map(_size, self.rows[row]))
        total = sum(sizes) if self.shaded else 0
        return [round(0.6 * size / total, 2) if total else 0 for size in sizes]

    def terminal_lines(self) -> Iterable[str]:
        shown = replace(self, rows=self.rows[:TERMINAL_ROWS]).formatted_rows()
        cells = [list(map(printable, row)) for row in (self.columns, *shown)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        forms = [
            f"{'>' if right else '<'}{w}" for right, w in zip(self.numeric_columns(), widths, strict=True)
        ]
        yield from ("", self.title)
        for row in cells:
            yield "  " + "  ".join(map(format, row, forms)).rstrip()
        if len(self.rows) > TERMINAL_ROWS:
            yield f"  and {len(self.rows) - TERMINAL_ROWS:,} more rows in the report"
        if self.note:
            yield f"  {self.note}"


@dataclass(frozen=True)
class Timeline:
    """Series over time, of any length: drawing thins them and keeps their peaks. NaN leaves a gap."""

    title: str
    time: ArrayLike
    lines: Mapping[str, ArrayLike]
    dots: Mapping[str, ArrayLike] = field(default_factory=dict)
    band: tuple[ArrayLike, ArrayLike] | None = None
    limits: Mapping[str, float] = field(default_factory=dict)
    spans: Mapping[str, ArrayLike] = field(default_factory=dict)  # masks, such as alarms and labelled events
    dated: bool = True  # else time is in plain seconds
    note: str = ""
    ceiling: float | None = None  # higher values are drawn at the top, so that a spike cannot hide a limit


@dataclass(frozen=True)
class Plot:
    """y against x, such as a ROC curve, or predictions against the truth."""

    title: str
    x_label: str
    y_label: str
    series: Mapping[str, tuple[ArrayLike, ArrayLike]]
    style: Literal["lines", "dots"] = "lines"
    diagonal: bool = False
    note: str = ""


@dataclass(frozen=True)
class Bars:
    title: str
    values: Mapping[str, float]
    note: str = ""

    def lengths(self) -> list[float]:
        """In per cent of the longest."""
        sizes = list(map(_size, self.values.values()))
        longest = max(sizes, default=0) or 1
        return [round(100 * size / longest, 1) for size in sizes]


Part = Verdict | Table | Timeline | Plot | Bars


def format_cell(value: str | float | None) -> str:
    if isinstance(value, str):
        return value
    if value is None or math.isnan(value):
        return "-"
    if abs(value) < 1e12 and (abs(value) >= 1000 or value == round(value)):
        return f"{value:,.0f}"
    return f"{value:.4g}" if abs(value) >= 10 else f"{value:.3g}"


def _format_column(cells: Sequence[str | float | None]) -> list[str]:
    """Its fractions get the same number of places, where few are enough."""
    texts = list(map(format_cell, cells))
    fractions = [i for i, cell in enumerate(cells) if isinstance(cell, float) and abs(cell) < 1000]
    places = max((len(texts[i].partition(".")[2]) for i in fractions), default=0)
    if places <= MOST_PLACES and not any("e" in texts[i] for i in fractions):
        for i in fractions:
            texts[i] = f"{cells[i]:z.{places}f}"
    return texts


def _size(cell: str | float | None) -> float:
    return abs(cell) if isinstance(cell, Real) and math.isfinite(cell) else 0.0


def terminal_text(parts: Iterable[Part]) -> str:
    """The tables, and then the verdicts, which thus stay in sight."""
    tables: list[str] = []
    verdicts = [""]
    for part in parts:
        if isinstance(part, Table):
            tables += part.without_blank_columns().terminal_lines()
        elif isinstance(part, Verdict):
            verdicts.append(("Warning: " if part.warning else "") + part.text)
    return "\n".join(map(printable, tables + verdicts)).strip()
