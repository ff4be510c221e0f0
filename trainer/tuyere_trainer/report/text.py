"""Figures as people read them, in the report and on the terminal."""

import math
from collections.abc import Iterable
from dataclasses import replace
from numbers import Real

from tuyere.text import printable
from tuyere_trainer.report.parts import Part, Table, Verdict

TERMINAL_ROWS = 30
MOST_PLACES = 3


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
