"""Lays parts out as one HTML page, which needs no network and runs no script."""

import math
import shlex
import time
from collections.abc import Sequence
from dataclasses import fields
from importlib.resources import files
from numbers import Real

import jinja2
import numpy as np

from tuyere import __version__, quality
from tuyere.engine import Pipeline
from tuyere.model import Model, file
from tuyere.text import listed
from tuyere.times import format_duration
from tuyere_trainer.modelling.findings import findings_of
from tuyere_trainer.recipes import RECIPES, recipe_for
from tuyere_trainer.replaying import Replay, busiest_device
from tuyere_trainer.report.charts import SIDE, plot_chart, timeline_chart
from tuyere_trainer.report.parts import (
    Bars,
    Part,
    Table,
    Verdict,
    format_cell,
    format_rows,
    numeric_columns,
    without_blank_columns,
)
from tuyere_trainer.tables import Recording, describe

GATEWAY_BLOCK = 50  # rows; about what a busy gateway takes in at once
TIMED_BLOCKS = 40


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


def facts(model: Model, recording: Recording, replay: Replay) -> list[Table]:
    tables = [
        _model(model, recording),
        Table("What training found", [""], [[str(finding)] for finding in findings_of(model)]),
        Table("What was read", [""], [[line] for line in describe(recording)]),
        _qualities(replay),
        _inputs(model, recording),
    ]
    return [table for table in tables if table.rows]


def _qualities(replay: Replay) -> Table:
    counts = np.bincount(replay.quality).tolist()
    rows: list[list[str | float]] = [
        [name, count, round(100 * count / len(replay.quality), 2)]
        for name, count in zip(quality.NAMES, counts, strict=False)
        if count
    ]
    return Table("How the rows were taken", ["Quality", "Rows", "%"], rows)


def _inputs(model: Model, recording: Recording) -> Table:
    rows: list[list[str | float | None]] = []
    for signal in model.inputs:
        present = signal.name in recording.names
        readings = int(np.isfinite(recording.column(signal.name)).sum()) if present else 0
        rows.append([signal.name, "text" if signal.text else signal.unit, signal.low, signal.high, readings])
    used = {signal.name for signal in model.inputs}
    others = listed([name for name in recording.names if name not in used], 50)
    columns = ["Name", "Unit", "Lowest in training", "Highest in training", "Valid readings here"]
    return Table("Inputs", columns, rows, f"Not inputs: {others}." if others else "")


def _model(model: Model, recording: Recording) -> Table:
    rows = [
        ["Task", model.task],
        ["Method", model.method],
        ["Stages", ", ".join(dict.fromkeys(stage.kind for stage in model.stages))],
        ["Alarms", ", ".join(dict.fromkeys(rule.name for rule in model.alarms))],
        ["Options", " ".join(_flags(model))],
        ["Usual step", format_duration(model.timing.period) if model.timing.period else ""],
        ["Size", f"{format_cell(round(len(file.encode(model)) / 1000, 1))} kB"],
        ["Cost a row", f"{format_cell(round(1e6 * _seconds_a_row(model, recording), 1))} µs"],
    ]
    note = (
        f"The cost is that of the model alone, on the machine that wrote this report, in blocks of "
        f"{GATEWAY_BLOCK} rows. A small gateway is slower."
    )
    return Table("The model", ["", ""], [row for row in rows if row[1]], note)


def _flags(model: Model) -> list[str]:
    """Those that differ from their defaults."""
    flags = []
    declared = fields(recipe_for(model.task).Options) if model.task in RECIPES else ()
    usual = {field.name: field.default for field in declared}
    for name, given in model.options.items():
        for value in given if isinstance(given, list | tuple) else [given]:
            if value != usual.get(name):
                flags.append(f"--{name.replace('_', '-')}" + ("" if value is True else f" {_quoted(value)}"))
    return flags


def _quoted(value: object) -> str:
    return f"{value:.12g}" if isinstance(value, float) else shlex.quote(str(value))


def _seconds_a_row(model: Model, recording: Recording) -> float:
    """The median over the later blocks, when the model has warmed up."""
    name, own = busiest_device(recording)
    rows = recording.rows(own[: GATEWAY_BLOCK * TIMED_BLOCKS])
    values = rows.columns([signal.name for signal in model.inputs])
    pipeline = Pipeline(model)
    index = np.full(len(rows), pipeline.admit(name), np.int32)
    spent = []
    for start in range(0, len(rows), GATEWAY_BLOCK):
        block = slice(start, start + GATEWAY_BLOCK)
        began = time.perf_counter()
        pipeline.run(index[block], rows.time[block], values[block])
        spent.append((time.perf_counter() - began) / len(index[block]))
    return float(np.median(spent[len(spent) // 2 :]))
