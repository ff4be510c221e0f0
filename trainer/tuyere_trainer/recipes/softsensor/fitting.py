"""Builds a soft sensor: features, the predictor, its interval, and the correction by lab results."""

import logging
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from tuyere.block import Floats
from tuyere.model import Input, Model, StageSpec
from tuyere.stages.softsensor.lab import LabSettings
from tuyere_trainer.recipes.regression import Search, calibrate, fit_stages, interval_stage, summarise
from tuyere_trainer.recipes.regression.wild import without_wild
from tuyere_trainer.recipes.softsensor.averaging import lasting_shares
from tuyere_trainer.recipes.softsensor.candidates import search_method
from tuyere_trainer.recipes.softsensor.correcting import (
    Rehearsal,
    lab_stage,
    slope_stages,
    usual_settings,
)
from tuyere_trainer.recipes.softsensor.features import Features, find_features
from tuyere_trainer.recipes.softsensor.lags import hold_of
from tuyere_trainer.recipes.softsensor.options import SoftSensorOptions
from tuyere_trainer.recipes.softsensor.samples import last_known, usual_gap
from tuyere_trainer.tables import Recording

log = logging.getLogger(__name__)

MEAN, LAST_KNOWN = "the training mean", "the last lab value"
IN_TIME = "Each of {} stretches was predicted by a model of the rows before it."
IN_BLOCKS = "Each of {} blocks of rows was predicted by a model of the others."
SPARSE = 0.5  # a target in a smaller share of the rows is taken for lab results
USUAL_PACE = 3600.0  # between lab results, where training does not show it


class Outcome(NamedTuple):
    found: Search
    held_out: dict[str, Any]
    correction: list[StageSpec]


def fit_soft_sensor(recording: Recording, options: SoftSensorOptions) -> Model:
    if wordy := np.isinf(recording.column(options.target)).sum():
        log.info(
            'Left out %d of "%s": they are no numbers. --lab reads limits like <0.05.', wordy, options.target
        )
    features = find_features(without_wild(recording, recording.names), options)
    model, problem = features.model, features.problem
    log.info('Learning "%s" from %s rows.', options.target, f"{len(problem.target):,}")
    problem, found = search_method(problem, options, features.chosen)
    naive = {MEAN: problem.typical()}
    sparse = features.held or np.isfinite(recording.column(options.target)).mean() < SPARSE
    if options.delay is not None or sparse:
        last = last_known(features.device, features.time, problem.target, options.delay or 0.0)
        naive[LAST_KNOWN] = np.where(np.isnan(last), naive[MEAN], last)
    how = (IN_BLOCKS if options.no_history else IN_TIME).format(len(problem.folds))
    if options.delay is None:
        correction = [lab_stage(_lab_settings(features, found, None), ["estimate"])]
        outcome = Outcome(found, summarise(problem, found, naive, how), correction)
    else:
        outcome = _with_late_values(features, found, options, naive, how)

    reach = calibrate(problem, outcome.found.predicted)
    interval = interval_stage(reach, "predicted", features.watched, floor=_floor(problem.target))
    model.stages += [*fit_stages(problem, outcome.found), interval, *outcome.correction]
    model.outputs = {name: f"corrected[{j}]" for j, name in enumerate(("value", "low", "high"))}
    model.method, model.target = options.method, options.target
    model.unit = recording.units.get(options.target, "")
    model.summary = {
        "held_out": outcome.held_out,
        "mean": float(problem.target.mean()),
        "lags": features.lags,
        "columns": features.columns,
        "held": features.held,
    }
    if options.delay is not None:
        _add_input(model, Input(name=model.target, unit=model.unit, optional=True))
    return model


def _with_late_values(
    features: Features, found: Search, options: SoftSensorOptions, naive: dict[str, Floats], how: str
) -> Outcome:
    """Tunes the correction, and judges every candidate with it. The target will be the model's last input."""
    problem = features.problem
    stages, slopes = slope_stages(problem.features)
    rehearsal = Rehearsal(problem, features.device, features.time, slopes)
    settings = rehearsal.tune(_lab_settings(features, found, options.delay), found.predicted)
    corrected = {name: rehearsal.run(settings, values)[:, 0] for name, values in found.predictions.items()}
    if options.method == "auto":
        found = replace(found, shares=lasting_shares(problem, corrected))
    value, low, high = rehearsal.run(settings, found.predicted, calibrate(problem, found.predicted)).T
    how += " All were corrected by late lab values."
    held_out = summarise(problem, replace(found, predictions=corrected), naive, how, value)
    held_out["coverage"] = float(((low <= problem.target) & (problem.target <= high))[problem.tested].mean())
    held_out["candidates"]["this model, with no lab values"] = problem.error(found.predicted)
    stages = stages if settings.slope_drift else []
    reads = ["estimate", *(stage.writes for stage in stages[-1:]), f"inputs[{len(features.model.inputs)}]"]
    return Outcome(found, held_out, [*stages, lab_stage(settings, reads)])


def _add_input(model: Model, signal: Input) -> None:
    """The stages so far go on reading only the inputs so far."""
    for stage in model.stages:
        stage.reads = [
            f"{name}[0:{len(model.inputs)}]" if name in ("inputs", "ages") else name for name in stage.reads
        ]
    model.inputs.append(signal)


def _floor(target: Floats) -> float | None:
    """A content that was never negative, but came near 0, is taken to be unable to go below it."""
    return 0.0 if 0 <= target.min() < 0.1 * target.mean() else None


def _lab_settings(features: Features, found: Search, delay: float | None) -> LabSettings:
    model = features.model
    period, pace = model.timing.period or 1.0, usual_gap(features.device, features.time)
    settings = usual_settings(
        features.problem, features.problem.error(found.predicted), period, hold_of(model),
        pace if delay is not None else max(pace, USUAL_PACE),
    )  # fmt: skip
    floor = _floor(features.problem.target)
    return msgspec.structs.replace(
        settings, delay=delay, floor=floor, reach=max(settings.reach, 2 * (delay or 0))
    )
