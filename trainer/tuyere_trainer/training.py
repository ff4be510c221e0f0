"""From tables to a finished model, and from a model back to the tables that it can read."""

from dataclasses import asdict, fields, replace
from os import PathLike
from typing import Any

import msgspec
import polars as pl

from tuyere.errors import TuyereError
from tuyere.model import Input, Model
from tuyere_trainer.modelling.findings import (
    ColumnLeftOut,
    Finding,
    Findings,
    TrainingEvent,
    emit,
    listening,
)
from tuyere_trainer.modelling.summary import plain
from tuyere_trainer.recipes import RECIPES, TrainOptions, recipe_for
from tuyere_trainer.recipes.inputs import set_known_answers
from tuyere_trainer.replaying import busiest_device
from tuyere_trainer.tables import Recording, Roles, TableOptions, Tables, announce, read_tables

KNOWN_ROWS = 128
KNOWN_CELLS = 8192
MAX_SEED = 4_000_000_000  # scikit-learn's end at 2**32, and recipes count on from the one given


def fit(
    task: str, tables: Tables, table_options: TableOptions, options: TrainOptions
) -> tuple[Model, Recording]:
    if not 0 <= options.seed <= MAX_SEED:
        raise TuyereError(f"--seed must be from 0 to {MAX_SEED:,}")
    recipe = recipe_for(task)
    events: list[TrainingEvent] = []
    with listening(events.append):
        recording = recipe.read(tables, table_options, options)
        announce(recording)
        for name, why in recording.left_out.items():
            emit(ColumnLeftOut(name, why), quiet=True)  # `announce` has listed them
        model = recipe.fit(recording, options)
    model.summary |= _stored(plain(Findings([event for event in events if isinstance(event, Finding)])))
    model.table_options = asdict(recording.options)
    model.options = {field.name: _stored(getattr(options, field.name)) for field in fields(options)}
    if model.known is None:
        add_known_answers(model, recording)
    return model, recording


def _stored(value: Any) -> Any:
    """A table's rows stay out of the model, and what was typed may not be Unicode."""
    if isinstance(value, pl.DataFrame | pl.LazyFrame):
        return "(a data frame)"
    if isinstance(value, dict):
        return {key: _stored(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_stored(each) for each in value]
    return str(value).encode(errors="replace").decode() if isinstance(value, str | PathLike) else value


def add_known_answers(model: Model, recording: Recording) -> None:
    """The first rows of the device that has the most."""
    name, own = busiest_device(recording)
    count = min(KNOWN_ROWS, max(32, KNOWN_CELLS // len(model.inputs)))
    set_known_answers(model, name, recording.rows(own[:count]))


def options_of(model: Model) -> Any:
    """The options that the model was trained with, as its recipe's dataclass."""
    declared = recipe_for(model.task).Options
    return declared(**{f.name: model.options[f.name] for f in fields(declared) if f.name in model.options})


def _withheld(signal: Input) -> Input:
    """A label that marked nothing in training was taken for a signal that never changed."""
    if signal.low is None or signal.low != signal.high:
        raise TuyereError(f'"{signal.name}" is an input of the model; train again with --ignore for it')
    return Input(name=f"{signal.name} (withheld)", optional=True)


def labelled_by(model: Model, label: str | None) -> Model:
    """The same model, to be judged by this column."""
    if not label:
        return model
    if "label" not in model.options:
        raise TuyereError(f"this {model.task} model is not judged by labels; leave out --label")
    inputs = [_withheld(signal) if signal.name == label else signal for signal in model.inputs]
    ignored = [name for name in model.table_options.get("ignore", ()) if name != label]
    return msgspec.structs.replace(
        model,
        inputs=inputs,
        options=model.options | {"label": label},
        table_options=model.table_options | {"ignore": ignored},
    )


def read_for(model: Model, tables: Tables, lab: Any = None, **table_options: Any) -> Recording:
    """Read tables as the model's training tables were read, but for the options given."""
    if lab is not None and "lab" not in model.options:
        raise TuyereError(f"this {model.task} model takes no lab results; leave out --lab")
    remembered = msgspec.convert(model.table_options, TableOptions)
    if table_options.keys() & {"day_first", "month_first"}:
        remembered = replace(remembered, day_first=False, month_first=False)
    known = recipe_for(model.task).roles(options_of(model)) if model.task in RECIPES else Roles()
    roles = Roles(
        required=tuple(signal.name for signal in model.inputs if not signal.optional),
        text=(*known.text, *(signal.name for signal in model.inputs if signal.text)),
        numeric=(*known.numeric, *(signal.name for signal in model.inputs if not signal.text)),
        batch=model.timing.batch,
        events=model.timing.events,
        lenient=True,
    )
    recording = read_tables(tables, replace(remembered, **table_options), roles)
    if lab is not None:
        from tuyere_trainer.recipes.softsensor.samples import with_lab

        return with_lab(recording, lab, model.options["target"])
    return recording
