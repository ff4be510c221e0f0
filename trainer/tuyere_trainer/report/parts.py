"""What a recipe may put in a report. Parts are data; all text in them is shown as text."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Literal

from numpy.typing import ArrayLike

from tuyere.text import printable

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


Part = Verdict | Table | Timeline | Plot | Bars


def format_cell(value: str | float | None) -> str:
    if isinstance(value, str):
        return value
    if value is None or math.isnan(value):
        return "-"
    if abs(value) < 1e12 and (abs(value) >= 1000 or value == round(value)):
        return f"{value:,.0f}"
    return f"{value:.4g}" if abs(value) >= 10 else f"{value:.3g}"


def format_rows(table: Table) -> list[list[str]]:
    """The fractions in a column get the same number of places, where few are enough."""
    rows = [[format_cell(value) for value in row] for row in table.rows]
    for j in range(len(table.columns)):
        fractions = [
            (cells, value)
            for cells, value in zip(rows, (row[j] for row in table.rows), strict=True)
            if isinstance(value, float) and abs(value) < 1000
        ]
        places = max((len(cells[j].partition(".")[2]) for cells, _ in fractions), default=0)
        if places <= MOST_PLACES and not any("e" in cells[j] for cells, _ in fractions):
            for cells, fraction in fractions:
                cells[j] = f"{fraction:z.{places}f}"
    return rows


def without_blank_columns(table: Table) -> Table:
    """Such as the device's, where there is only one."""
    kept = [j for j in range(len(table.columns)) if not table.rows or any(row[j] != "" for row in table.rows)]
    rows = [[row[j] for j in kept] for row in table.rows]
    return replace(table, columns=[table.columns[j] for j in kept], rows=rows)


def numeric_columns(table: Table) -> list[bool]:
    return [any(isinstance(row[j], Real) for row in table.rows) for j in range(len(table.columns))]


def _table_lines(table: Table) -> Iterable[str]:
    shown = format_rows(replace(table, rows=table.rows[:TERMINAL_ROWS]))
    cells = [list(map(printable, row)) for row in (table.columns, *shown)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    forms = [f"{'>' if right else '<'}{w}" for right, w in zip(numeric_columns(table), widths, strict=True)]
    yield from ("", table.title)
    for row in cells:
        yield "  " + "  ".join(map(format, row, forms)).rstrip()
    if len(table.rows) > TERMINAL_ROWS:
        yield f"  and {len(table.rows) - TERMINAL_ROWS:,} more rows in the report"
    if table.note:
        yield f"  {table.note}"


def terminal_text(parts: Iterable[Part]) -> str:
    """The tables, and then the verdicts, which thus stay in sight."""
    tables: list[str] = []
    verdicts = [""]
    for part in parts:
        if isinstance(part, Table):
            tables += _table_lines(without_blank_columns(part))
        elif isinstance(part, Verdict):
            verdicts.append(("Warning: " if part.warning else "") + part.text)
    return "\n".join(map(printable, tables + verdicts)).strip()
