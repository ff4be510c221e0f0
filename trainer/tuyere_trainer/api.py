"""Training and replay from Python. The commands of the same names are thin layers over these.

Keyword options are the command's flags, with `_` for `-`. Bad input raises `TuyereError`.
"""

import logging
from dataclasses import fields
from os import PathLike
from pathlib import Path
from threading import Event
from typing import Any

import polars as pl

from tuyere.engine import load_model, save_model
from tuyere.errors import TuyereError
from tuyere.files import write_atomic
from tuyere.model import Model
from tuyere.stages.recommender.ranker import Ranker
from tuyere.text import listed
from tuyere_trainer import replaying
from tuyere_trainer.jobs import jobs_on
from tuyere_trainer.keywords import Data, File, as_tables, split_options
from tuyere_trainer.modelling.findings import (
    Cancelled,
    Choice,
    ColumnLeftOut,
    Finding,
    HeldBack,
    Listener,
    Note,
    Progress,
    ReadingsLeftOut,
    RowsLeftOut,
    Status,
    TrainingEvent,
    WeakEvidence,
    emit,
    findings_of,
    listening,
    stop_if_cancelled,
)
from tuyere_trainer.outputs import beside, check_writable
from tuyere_trainer.recipes import recipe_for
from tuyere_trainer.report.report import Report, report_on
from tuyere_trainer.tables import Recording, TableOptions, Tables, announce
from tuyere_trainer.tables.files import paths_of
from tuyere_trainer.training import fit, labelled_by, read_for

__all__ = [
    "Cancelled",
    "Choice",
    "ColumnLeftOut",
    "Finding",
    "HeldBack",
    "Model",
    "Note",
    "Progress",
    "ReadingsLeftOut",
    "Report",
    "RowsLeftOut",
    "Status",
    "TrainingEvent",
    "TuyereError",
    "WeakEvidence",
    "evaluate",
    "findings",
    "load",
    "recommend",
    "replay",
    "save",
    "train",
]

log = logging.getLogger(__name__)


def train(
    task: str,
    tables: Data,
    *,
    output: File | None = None,
    report: File | None = None,
    cluster: Any = None,
    on_event: Listener | None = None,
    cancel: Event | None = None,
    **options: Any,
) -> Model:
    """Fit a model to a polars or pandas frame, a file or several files.

    `output` is the file for the model. `report` is that for its report, by default beside `output`.
    `cluster` is the address of a Dask scheduler, or a Dask client. `on_event` is called with each finding and
    each step of progress. Once `cancel` is set, training raises `Cancelled` and writes nothing.

    >>> model = train("anomaly", frame, false_alarms="1/week")
    """
    if not isinstance(task, str):
        raise TuyereError('name the task first, like train("anomaly", frame)')
    declared = recipe_for(task).Options
    data = as_tables(tables)
    table_options, own = split_options(options, TableOptions, declared)
    named = [own.get(field.name) for field in fields(declared) if field.metadata.get("metavar") == "FILE"]
    files = _files(data, *named)
    if output is not None:
        output = check_writable(output, files, "model")
        files.append(output)
        report = report or beside(output, ".html")
    if report is not None:
        report = check_writable(report, files, "report")
    chosen = TableOptions(**table_options), declared(**own)
    with listening(on_event, cancel), jobs_on(cluster):
        model, recording = fit(task, data, *chosen)
        stop_if_cancelled()
    if output:  # first, so that trouble with the report cannot cost the model
        save_model(model, output)
    evaluation = report_on(model, recording, report.stem if report else task, training=True)
    log.info("\n%s", evaluation)
    with listening(on_event):
        for warning in evaluation.warnings:
            emit(WeakEvidence(warning), quiet=log.isEnabledFor(logging.INFO))  # as the report has it
    if output:
        log.info("Wrote the model, %s (%s kB).", output, f"{output.stat().st_size / 1000:,.0f}")
    _write(evaluation, report)
    return model


def save(model: Model, path: File) -> None:
    """Write the file that a gateway runs."""
    save_model(model, check_writable(path, (), "model"))


def load(path: File) -> Model:
    """Read a model's file, and check that it gives its known answers here."""
    return load_model(Path(path))


def findings(model: Model | File) -> list[Finding]:
    """What training left out, chose and measured, in the order in which it did."""
    return findings_of(_opened(model))


def replay(model: Model | File, tables: Data, *, lab: Data | None = None, **options: Any) -> pl.DataFrame:
    """What a gateway would have said: one row for each row of the tables, in their order."""
    opened = _opened(model)
    recording = _read(opened, as_tables(tables), lab, options)
    return replaying.replay_frame(opened, recording, replaying.replay(opened, recording))


def evaluate(
    model: Model | File,
    tables: Data,
    report: File | None = None,
    *,
    label: str | None = None,
    lab: Data | None = None,
    **options: Any,
) -> Report:
    """Measure a model beside baselines, on rows that training did not see. `report` is the page's file."""
    opened = labelled_by(_opened(model), label)
    data = as_tables(tables)
    if report is not None:
        report = check_writable(report, _files(data, model, lab), "report")
    recording = _read(opened, data, lab, options)
    if label and label not in recording.names:
        raise TuyereError(f'there is no column "{label}"; the columns are {listed(recording.names)}')
    name = report.stem.removesuffix("-evaluation") if report else opened.task
    evaluation = report_on(opened, recording, name, training=False)
    _write(evaluation, report)
    return evaluation


def recommend(model: Model | File, user: str | int, top: int = 10) -> pl.DataFrame:
    """The items that a recommender suggests for a user, best first."""
    rows = Ranker.of(_opened(model)).advise(user, top).rows()
    return pl.DataFrame(rows, {"rank": int, "item": str, "score": float, "basis": str}, orient="row")


def _opened(model: Model | File) -> Model:
    if not isinstance(model, Model | str | PathLike):
        raise TuyereError("give the model, or the path of its file, first")
    return model if isinstance(model, Model) else load(model)


def _read(model: Model, tables: Tables, lab: Data | None, options: dict[str, Any]) -> Recording:
    results = lab if lab is None or isinstance(lab, str | PathLike) else as_tables(lab)
    recording = read_for(model, tables, results, **split_options(options, TableOptions)[0])
    announce(recording)
    return recording


def _files(*inputs: Any) -> list[Path]:
    named = (as_tables(each) for each in inputs if isinstance(each, str | PathLike | list))
    return [path for tables in named for path in paths_of(tables)]


def _write(report: Report, path: Path | None) -> None:
    if path:
        write_atomic(path, report.html.encode(errors="replace"))
        log.info("Wrote the report, %s.", path)
