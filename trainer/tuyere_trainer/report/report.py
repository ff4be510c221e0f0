"""The report on a model and a recording.

The task's recipe gives its figures and charts. The page adds what every report says: what was read and found,
and what the model takes and costs.
"""

import shlex
import time
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import cached_property, partial
from html import escape

import numpy as np
import polars as pl

from tuyere import __version__, quality
from tuyere.engine import Pipeline
from tuyere.model import Model, file
from tuyere.text import counted, listed, printable
from tuyere.times import format_duration
from tuyere_trainer.modelling.findings import findings_of
from tuyere_trainer.recipes import RECIPES, recipe_for
from tuyere_trainer.replaying import Replay, busiest_device, replay
from tuyere_trainer.report.charts import SIDE, plot_chart, timeline_chart
from tuyere_trainer.report.parts import Part, Table, Timeline, Verdict, format_cell, terminal_text
from tuyere_trainer.tables import Recording, describe

FLATTERY = "Charts of these rows flatter it: judge it by the figures on held-back rows."
CLOCK_NAMES = {"utc": "UTC", "local": "local time"}
GATEWAY_BLOCK = 50  # rows; about what a busy gateway takes in at once
TIMED_BLOCKS = 40


class Report(str):
    """The figures as text. A notebook shows it as the whole page."""

    _parts: Sequence[Part]
    _render: Callable[[], str]

    @cached_property
    def html(self) -> str:
        return self._render()

    @property
    def warnings(self) -> list[str]:
        return [printable(part.text) for part in self._parts if isinstance(part, Verdict) and part.warning]

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        """By title."""
        return {part.title: part.frame() for part in self._parts if isinstance(part, Table)}

    def __getstate__(self) -> dict[str, object]:
        """A pickle has the page, in place of the recording that it is made from."""
        return {"_parts": self._parts, "html": self.html}

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        """In a frame, so that its style sheet leaves the notebook's alone."""
        style = "width:100%;height:45rem;border:0"
        return f'<iframe sandbox style="{style}" srcdoc="{escape(self.html)}"></iframe>'


def report_on(model: Model, recording: Recording, name: str, training: bool) -> Report:
    replayed = replay(model, recording)
    if model.task in RECIPES and model.options:
        parts = list(recipe_for(model.task).evaluate(model, recording, replayed, training))
    else:
        parts = _outputs_alone(recording, replayed)
    report = Report(terminal_text(parts))
    report._parts = parts
    report._render = partial(_page, model, recording, replayed, parts, name, training)
    return report


def _page(
    model: Model, recording: Recording, replayed: Replay, parts: Sequence[Part], name: str, training: bool
) -> str:
    rows = counted(len(recording), "row")
    rows += f" from {len(recording.devices):,} devices" if len(recording.devices) > 1 else ""
    if training:
        title = f"Training report: {name}"
        lead = f"The {model.task} model, trained on {rows}. {FLATTERY}"
    else:
        title = f"Evaluation: {name}"
        lead = f"The {model.task} model, run on {rows}."
    facts = [
        _model(model, recording),
        Table("What training found", [""], [[str(finding)] for finding in findings_of(model)]),
        Table("What was read", [""], [[line] for line in describe(recording)]),
        _qualities(replayed),
        _inputs(model, recording),
    ]
    shown = [*parts, *(table for table in facts if table.rows)]
    return render_page(title, lead, shown, CLOCK_NAMES.get(recording.clock, ""))


def render_page(title: str, lead: str, parts: Sequence[Part], clock_name: str) -> str:
    """One HTML page, which needs no network and runs no script. Verdicts come first."""
    import jinja2

    folder = jinja2.PackageLoader(__package__, "")
    environment = jinja2.Environment(
        loader=folder, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["cell"] = format_cell
    return environment.get_template("page.html").render(
        title=title,
        lead=lead,
        verdicts=[part for part in parts if isinstance(part, Verdict)],
        parts=[(type(part).__name__, part) for part in parts if not isinstance(part, Verdict)],
        version=__version__,
        side=SIDE,
        timeline_chart=partial(timeline_chart, clock_name=clock_name),
        plot_chart=plot_chart,
    )


def _outputs_alone(recording: Recording, replayed: Replay) -> list[Part]:
    """For a model that no recipe fitted, such as a wrapped ONNX file."""
    device, own = busiest_device(recording)
    rows = own[replayed.stepped[own]]
    spans = {"alarm": replayed.alarm[rows]} if replayed.changes else {}
    whose = f" of {device}" if len(recording.devices) > 1 else ""
    charts = [
        Timeline(name + whose, recording.time[rows], {name: values[rows]}, spans=spans, dated=recording.dated)
        for name, values in replayed.outputs.items()
    ]
    caveat = "This model was not fitted by tuyere, so the report shows its outputs but cannot judge them."
    return [Verdict(caveat), *charts]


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
