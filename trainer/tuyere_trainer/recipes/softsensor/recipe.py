"""Builds a soft sensor: features, the predictor, its interval, and the correction by lab results."""

from dataclasses import replace
from typing import Any

import numpy as np

from tuyere.block import Floats
from tuyere.model import Input, Model
from tuyere.stages.softsensor.lab import LabSettings
from tuyere_trainer.modelling.findings import ReadingsLeftOut, Status, emit
from tuyere_trainer.recipes.recipe import Recipe
from tuyere_trainer.recipes.regression import (
    Ensemble,
    calibrate,
    cross_validate,
    fit_stages,
    interval_stage,
    screen_features,
    summarise,
    without_outliers,
)
from tuyere_trainer.recipes.softsensor.candidates import auto_candidates, best_rbf, robust_weights
from tuyere_trainer.recipes.softsensor.evaluation import LAST_KNOWN, MEAN, SoftSensorSummary, evaluate
from tuyere_trainer.recipes.softsensor.features import find_features
from tuyere_trainer.recipes.softsensor.lab_correction import (
    Backtest,
    lab_stage,
    regressor_stages,
    usual_settings,
)
from tuyere_trainer.recipes.softsensor.lab_file import with_lab
from tuyere_trainer.recipes.softsensor.options import SoftSensorOptions
from tuyere_trainer.recipes.softsensor.samples import last_known
from tuyere_trainer.tables import Recording, Roles, TableOptions, Tables

IN_TIME = "Each of {} stretches was predicted by a model of the rows before it."
IN_BLOCKS = "Each of {} blocks of rows was predicted by a model of the others."
SPARSE = 0.5  # a target in a smaller share of the rows is taken for lab results


class SoftSensor(Recipe):
    """Estimate a value that is measured rarely or late, such as a lab result, from live signals.

    example:
      tuyere train softsensor column.csv --target butane --lab assays.csv -o butane.tuyere
    """

    Options = SoftSensorOptions
    evaluate = staticmethod(evaluate)

    def roles(self, options: SoftSensorOptions) -> Roles:
        required = (options.target,) if options.lab is None else ()
        return Roles(required=required, numeric=(options.target,), events=options.no_history)

    def read(self, tables: Tables, table_options: TableOptions, options: SoftSensorOptions) -> Recording:
        recording = super().read(tables, table_options, options)
        return recording if options.lab is None else with_lab(recording, options.lab, options.target)

    def fit(self, recording: Recording, options: SoftSensorOptions) -> Model:
        target = recording.column(options.target)
        if wordy := np.isinf(target).sum():
            emit(ReadingsLeftOut(options.target, wordy, "they are no numbers. --lab reads limits like <0.05"))
        features = find_features(without_outliers(recording, recording.names), options)
        model = features.model
        problem = features.problem
        emit(Status(f'Learning "{options.target}" from {len(problem.target):,} rows.'))
        if options.method == "auto":
            problem, screened = screen_features(problem)
            candidates = auto_candidates(features.problem, screened, features.lagged, options.centres)
            ensemble = cross_validate(problem, candidates)
            ensemble = replace(ensemble, weights=robust_weights(problem, ensemble))
        else:
            ensemble = best_rbf(problem, options.method == "rbf", options.centres)

        naive = {MEAN: problem.baseline()}
        if options.delay is not None or features.held or np.isfinite(target).mean() < SPARSE:
            delay = options.delay or 0.0
            naive[LAST_KNOWN] = last_known(features.device, features.time, problem.target, delay, naive[MEAN])
        how = (IN_BLOCKS if options.no_history else IN_TIME).format(len(problem.folds))
        # A content that was never negative, but came near 0, is taken to be unable to go below it.
        floor = 0.0 if 0 <= problem.target.min() < 0.1 * problem.target.mean() else None
        settings = usual_settings(features, ensemble.predicted, options.delay, floor)
        if options.delay is None:
            held_out = summarise(problem, ensemble, naive, how)
            correction = [lab_stage(settings, ["estimate"])]
        else:
            stages, regressors = regressor_stages(features.problem.features)
            backtest = Backtest(features, regressors)
            settings = backtest.tune(settings, ensemble.predicted)
            ensemble, held_out = _judge_corrected(backtest, settings, ensemble, options, naive, how)
            stages = stages if settings.slope_drift else []
            reads = ["estimate", *(stage.writes for stage in stages[-1:]), f"inputs[{len(model.inputs)}]"]
            correction = [*stages, lab_stage(settings, reads)]

        interval = interval_stage(
            calibrate(problem, ensemble.predicted), "predicted", features.watched, floor=floor
        )
        model.stages += [*fit_stages(problem, ensemble), interval, *correction]
        model.outputs = {name: f"corrected[{j}]" for j, name in enumerate(("value", "low", "high"))}
        model.method = options.method
        model.target = options.target
        model.unit = recording.units.get(options.target, "")
        mean = float(problem.target.mean())
        SoftSensorSummary(held_out, mean, features.lags, features.columns, features.held).store(model)
        if options.delay is not None:
            _add_input(model, Input(name=model.target, unit=model.unit, optional=True))
        return model


def _judge_corrected(
    backtest: Backtest,
    settings: LabSettings,
    ensemble: Ensemble,
    options: SoftSensorOptions,
    naive: dict[str, Floats],
    how: str,
) -> tuple[Ensemble, dict[str, Any]]:
    """Weights and judges the candidates as they are once late values have corrected them."""
    problem = backtest.features.problem
    corrected = {name: backtest.run(settings, own)[:, 0] for name, own in ensemble.predictions.items()}
    if options.method == "auto":
        ensemble = replace(
            ensemble, weights=robust_weights(problem, replace(ensemble, predictions=corrected))
        )
    value, low, high = backtest.run(settings, ensemble.predicted, calibrate(problem, ensemble.predicted)).T
    how += " All were corrected by late lab values."
    held_out = summarise(problem, replace(ensemble, predictions=corrected), naive, how, value)
    held_out["coverage"] = float(((low <= problem.target) & (problem.target <= high))[problem.tested].mean())
    held_out["candidates"]["this model, with no lab values"] = problem.error(ensemble.predicted)
    return ensemble, held_out


def _add_input(model: Model, signal: Input) -> None:
    """The stages so far go on reading only the inputs so far."""
    for stage in model.stages:
        stage.reads = [
            f"{name}[0:{len(model.inputs)}]" if name in ("inputs", "ages") else name for name in stage.reads
        ]
    model.inputs.append(signal)


RECIPE = SoftSensor()
