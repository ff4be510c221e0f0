"""Lays parts out as one HTML page, which needs no network and runs no script."""

import math
from collections.abc import Sequence
from importlib.resources import files
from numbers import Real

import jinja2

from tuyere import __version__
from tuyere_trainer.report.charts import SIDE, plot_chart, timeline_chart
from tuyere_trainer.report.parts import Bars, Part, Table, Verdict
from tuyere_trainer.report.text import format_cell, format_rows, numeric_columns, without_blank_columns


def _tints(table: Table, row: Sequence[str | float | None]) -> list[float]:
    sizes = [abs(cell) if isinstance(cell, Real) and math.isfinite(cell) else 0.0 for cell in row]
    total = sum(sizes) if table.shaded else 0
    return [round(0.6 * size / total, 2) if total else 0 for size in sizes]


def _lengths(bars: Bars) -> list[float]:
    sizes = [abs(value) if math.isfinite(value) else 0.0 for value in bars.values.values()]
    longest = max(sizes, default=0) or 1
    return [round(100 * size / longest, 1) for size in sizes]


def render_page(title: str, lead: str, parts: Sequence[Part], facts: Sequence[Table], clock_name: str) -> str:
    """Verdicts come first, and `facts` last."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["cell"] = format_cell
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(
        title=title,
        lead=lead,
        verdicts=[part for part in parts if isinstance(part, Verdict)],
        parts=[(type(part).__name__, part) for part in parts if not isinstance(part, Verdict)],
        facts=facts,
        version=__version__,
        side=SIDE,
        style=files(__package__).joinpath("page.css").read_text("utf-8"),
        timeline_chart=lambda part: timeline_chart(part, clock_name),
        plot_chart=plot_chart,
        numeric_columns=numeric_columns,
        format_rows=format_rows,
        without_blank_columns=without_blank_columns,
        tints=_tints,
        lengths=_lengths,
    )
