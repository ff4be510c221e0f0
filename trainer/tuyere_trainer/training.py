"""From tables to a finished model, and from a model back to the tables that it can read."""

import logging
from dataclasses import asdict, replace
from typing import Any

import msgspec
import numpy as np

from tuyere.engine.opening import answers
from tuyere.model import KnownAnswers, Model
from tuyere_trainer.recipes import RECIPES, TrainOptions, recipe_for
from tuyere_trainer.tables import Recording, Roles, TableOptions, Tables, describe, read_tables

log = logging.getLogger(__name__)

KNOWN_ROWS = 128
KNOWN_CELLS = 8192


def fit(
    task: str, tables: Tables, table_options: TableOptions, options: TrainOptions
) -> tuple[Model, Recording]:
    recipe = recipe_for(task)
    recording = recipe.read(tables, table_options, options)
    for line in describe(recording):
        log.info("%s", line)
    model = recipe.fit(recording, options)
    model.table_options = asdict(recording.options)
    model.options = msgspec.to_builtins(asdict(options), enc_hook=str)
    if model.known is None:
        add_known_answers(model, recording)
    return model, recording


def add_known_answers(model: Model, recording: Recording) -> None:
    """The first rows of the device that has the most."""
    device = int(np.bincount(recording.device).argmax())
    count = min(KNOWN_ROWS, max(32, KNOWN_CELLS // len(model.inputs)))
    rows = recording.rows(np.flatnonzero(recording.device == device)[:count])
    name, values = recording.devices[device], rows.columns([signal.name for signal in model.inputs])
    outputs = answers(model, name, rows.time, values)
    model.known = KnownAnswers(device=name, time=rows.time, values=values, outputs=outputs)


def options_of(model: Model) -> Any:
    """The options that the model was trained with, as its recipe's dataclass."""
    return recipe_for(model.task).Options(**model.options)


def read_for(model: Model, tables: Tables, **table_options: Any) -> Recording:
    """Read tables as the model's training tables were read, but for the options given."""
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
    return read_tables(tables, replace(remembered, **table_options), roles)
