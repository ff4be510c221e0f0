"""From a model and a recording to the report."""

from collections.abc import Callable, Sequence
from functools import cached_property
from html import escape

import polars as pl

from tuyere.model import Model
from tuyere.text import counted, printable
from tuyere_trainer.recipes import RECIPES, recipe_for
from tuyere_trainer.replaying import Replay, busiest_device, replay
from tuyere_trainer.report.parts import Part, Table, Timeline, Verdict, terminal_text
from tuyere_trainer.tables import Recording
from tuyere_trainer.tables.sheet import unique_names

CLOCK_NAMES = {"utc": "UTC", "local": "local time"}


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
        return {
            part.title: pl.DataFrame(
                [
                    pl.Series(name, [row[j] for row in part.rows], strict=False)
                    for j, name in enumerate(unique_names(part.columns))
                ]
            )
            for part in self._parts
            if isinstance(part, Table)
        }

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
        parts = recipe_for(model.task).evaluate(model, recording, replayed, training)
    else:
        parts = _outputs_alone(recording, replayed)

    def render() -> str:
        from tuyere_trainer.report.page import facts, render_page

        rows = counted(len(recording), "row")
        rows += f" from {len(recording.devices):,} devices" if len(recording.devices) > 1 else ""
        lead = f"The {model.task} model, {'trained' if training else 'run'} on {rows}."
        if training:
            lead += " Charts of these rows flatter it: judge it by the figures on held-back rows."
        title = f"{'Training report' if training else 'Evaluation'}: {name}"
        shared = facts(model, recording, replayed)
        return render_page(title, lead, parts, shared, CLOCK_NAMES.get(recording.clock, ""))

    report = Report(terminal_text(parts))
    report._parts = parts
    report._render = render
    return report


def _outputs_alone(recording: Recording, replayed: Replay) -> list[Part]:
    """For a model that no recipe fitted, such as a wrapped ONNX file."""
    device, own = busiest_device(recording)
    rows = own[replayed.stepped[own]]
    dated = recording.clock in CLOCK_NAMES
    spans = {"alarm": replayed.alarm[rows]} if replayed.changes else {}
    whose = f" of {device}" if len(recording.devices) > 1 else ""
    return [
        Verdict(
            "This model was not fitted by tuyere, so the report shows its outputs but cannot judge them."
        ),
        *(
            Timeline(name + whose, recording.time[rows], {name: values[rows]}, spans=spans, dated=dated)
            for name, values in replayed.outputs.items()
        ),
    ]
