"""Training and replay from Python. The commands of the same names are thin layers over these.

Keyword options are the command's flags, with `_` for `-`. Bad input raises `tuyere.errors.TuyereError`.
"""

import logging
from pathlib import Path
from typing import Any

import polars as pl
from msgspec.structs import replace

from tuyere.engine import load_model as load
from tuyere.engine import save_model as save
from tuyere.errors import TuyereError
from tuyere.model import Model
from tuyere.options import keyword_options, names_of
from tuyere.registry import either
from tuyere_trainer import replaying
from tuyere_trainer.recipes import recipe_for
from tuyere_trainer.replay_table import replay_frame
from tuyere_trainer.report.text import terminal_text
from tuyere_trainer.report.writing import write_report
from tuyere_trainer.tables import TableOptions, Tables, describe
from tuyere_trainer.training import fit, read_for

__all__ = ["Model", "evaluate", "load", "replay", "save", "train"]

log = logging.getLogger(__name__)


def train(
    task: str, tables: Tables | Path | str, *, report: Path | str | None = None, **options: Any
) -> Model:
    """Fit a model to a polars or pandas frame, a file or several files.

    >>> model = train("anomaly", frame, false_alarms="1/week")
    """
    declared = recipe_for(task).Options
    table_options, own = _split(options, TableOptions, declared)
    model, recording = fit(task, tables, TableOptions(**table_options), declared(**own))
    if report:
        log.info("\n%s", terminal_text(write_report(model, recording, Path(report), training=True)))
    return model


def replay(model: Model, tables: Tables | Path | str, **options: Any) -> pl.DataFrame:
    """What a gateway would have said: one row for each row of the tables, in their order."""
    recording = read_for(model, tables, **_split(options, TableOptions)[0])
    for line in describe(recording):
        log.info("%s", line)
    return replay_frame(model, recording, replaying.replay(model, recording))


def evaluate(
    model: Model, tables: Tables | Path | str, report: Path | str, *, label: str | None = None, **options: Any
) -> str:
    """Write the HTML report on rows that training did not see, and give its figures as text."""
    if label:
        if "label" not in model.options:
            raise TuyereError(f"this {model.task} model is not judged by labels; leave out --label")
        if label in [signal.name for signal in model.inputs]:
            raise TuyereError(f'"{label}" is an input of the model; train again with --ignore for it')
        ignored = [name for name in model.table_options.get("ignore", ()) if name != label]
        table_options = {**model.table_options, "ignore": ignored}
        model = replace(model, options={**model.options, "label": label}, table_options=table_options)
    recording = read_for(model, tables, **_split(options, TableOptions)[0])
    if label and label not in recording.names:
        raise TuyereError(f'there is no column "{label}"; the columns are {", ".join(recording.names)}')
    return terminal_text(write_report(model, recording, Path(report), training=False))


def _split(options: dict[str, Any], *kinds: type) -> list[dict[str, Any]]:
    known = set().union(*map(names_of, kinds))
    for unknown in options.keys() - known:
        raise TuyereError(f'unknown option "{unknown}"; choose {either(known)}')
    return [keyword_options(options, kind) for kind in kinds]
