"""From a model and a recording to the report's file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tuyere.errors import TuyereError
from tuyere.files import write_atomic
from tuyere.model import Model
from tuyere_trainer.recipes import RECIPES, recipe_for
from tuyere_trainer.replaying import Replay, replay
from tuyere_trainer.report.facts import facts
from tuyere_trainer.report.page import render_page
from tuyere_trainer.report.parts import Part, Timeline, Verdict
from tuyere_trainer.tables import Recording

CLOCK_NAMES = {"utc": "UTC", "local": "local time"}


def beside(model: Path, suffix: str) -> Path:
    return model.with_name(model.name.removesuffix(".tuyere") + suffix)


def check_writable(path: Path, others: Sequence[Path]) -> None:
    """Before the long work, and before anything is written over."""
    if path.resolve() in [other.resolve() for other in others]:
        raise TuyereError(f"{path} would be written over; write to another file")
    if path.is_dir():
        raise TuyereError(f"{path} is a folder; name a file to write")
    if not path.parent.is_dir():
        raise TuyereError(f"there is no folder {path.parent} to write {path.name} in; make it first")


def write_report(model: Model, recording: Recording, path: Path, training: bool) -> Sequence[Part]:
    """Gives the parts that judge the model, for the terminal."""
    replayed = replay(model, recording)
    if model.task in RECIPES and model.options:
        parts = recipe_for(model.task).evaluate(model, recording, replayed, training)
    else:
        parts = _outputs_alone(recording, replayed)
    devices = f" from {len(recording.devices):,} devices" if len(recording.devices) > 1 else ""
    lead = f"The {model.task} model, {'trained' if training else 'run'} on {len(recording):,} rows{devices}."
    if training:
        lead += " Charts of these rows flatter it: judge it by the figures on held-back rows."
    title = f"{'Training report' if training else 'Evaluation'}: {path.stem.removesuffix('-evaluation')}"
    shared = facts(model, recording, replayed)
    page = render_page(title, lead, parts, shared, CLOCK_NAMES.get(recording.clock, ""))
    write_atomic(path, page.encode(errors="replace"))
    return parts


def _outputs_alone(recording: Recording, replayed: Replay) -> list[Part]:
    """For a model that no recipe fitted, such as a wrapped ONNX file."""
    device = int(np.bincount(recording.device).argmax())
    rows, dated = replayed.stepped & (recording.device == device), recording.clock in CLOCK_NAMES
    spans = {"alarm": replayed.alarm[rows]} if replayed.changes else {}
    whose = f" of {recording.devices[device]}" if len(recording.devices) > 1 else ""
    return [
        Verdict(
            "This model was not fitted by tuyere, so the report shows its outputs but cannot judge them."
        ),
        *(
            Timeline(name + whose, recording.time[rows], {name: values[rows]}, spans=spans, dated=dated)
            for name, values in replayed.outputs.items()
        ),
    ]
