"""Builds a soft sensor: features, the predictor, its interval, and the correction by lab results."""

import numpy as np

from tuyere.model import Input, Model
from tuyere.stages import Chain
from tuyere.stages.predictors.interval import IntervalSettings
from tuyere.stages.softsensor.lab import lab_spec
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.modelling.findings import ReadingsLeftOut, Status, emit
from tuyere_trainer.modelling.search import out_of_fold
from tuyere_trainer.recipes.recipe import Recipe
from tuyere_trainer.recipes.regression.ensemble import add_ensemble
from tuyere_trainer.recipes.regression.evaluation import summarise_held_out
from tuyere_trainer.recipes.regression.interval import calibrate
from tuyere_trainer.recipes.regression.outliers import without_outliers
from tuyere_trainer.recipes.softsensor.candidates import auto_ensemble, best_rbf
from tuyere_trainer.recipes.softsensor.evaluation import LAST_KNOWN, MEAN, SoftSensorSummary, evaluate
from tuyere_trainer.recipes.softsensor.features import find_features
from tuyere_trainer.recipes.softsensor.lab_correction import Backtest, usual_settings
from tuyere_trainer.recipes.softsensor.options import SoftSensorOptions
from tuyere_trainer.recipes.softsensor.samples import last_known, with_lab
from tuyere_trainer.tables import Recording, Roles, TableOptions, Tables

IN_TIME = "Each of {} stretches was predicted by a model of the rows before it."
IN_BLOCKS = "Each of {} blocks of rows was predicted by a model of the others."
SPARSE = 0.5  # a target in a smaller share of the rows is taken for lab results


class SoftSensorRecipe(Recipe):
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
        emit(Status(f'Learning "{options.target}" from {len(features.time):,} rows.'))
        problem = features.problem
        if options.method == "auto":
            ensemble = auto_ensemble(problem, features.lagged, options.centres)
        else:
            ensemble = best_rbf(problem, options.method == "rbf", options.centres)
        means = [problem.target[fold.train].mean() for fold in problem.folds]
        naive = {MEAN: out_of_fold(problem.folds, means, len(problem.target))}
        if options.delay is not None or features.held or np.isfinite(target).mean() < SPARSE:
            delay = options.delay or 0.0
            naive[LAST_KNOWN] = last_known(features.device, features.time, problem.target, delay, naive[MEAN])
        how = (IN_BLOCKS if options.no_history else IN_TIME).format(len(problem.folds))
        # A content that was never negative, but came near 0, is taken to be unable to go below it.
        floor = 0.0 if 0 <= problem.target.min() < 0.1 * problem.target.mean() else None
        settings = usual_settings(features, ensemble.predicted, options.delay, floor)
        if options.delay is None:
            held_out = summarise_held_out(ensemble, ensemble.predicted, naive, how)
        else:
            backtest = Backtest(features)
            settings = backtest.tune(settings, ensemble.predicted)
            ensemble, held_out = backtest.judge(settings, ensemble, options.method == "auto", naive, how)

        builder = features.builder
        model = builder.model
        model.method = options.method
        model.target = options.target
        model.unit = recording.units.get(options.target, "")
        predicted = add_ensemble(builder, ensemble)
        interval = calibrate(problem, ensemble.predicted).spec(
            IntervalSettings(floor), features.watched.values()
        )
        reads = [builder.add(interval, predicted, *features.watched, writes="estimate")]
        if settings.slope_drift:
            columns = list(problem.features)
            for name, spec in backtest.stages.items():
                columns = [builder.add(spec, *columns, writes=name)]
            reads += columns
        if options.delay is not None:
            builder = _with_input(builder, Input(name=model.target, unit=model.unit, optional=True))
            reads.append(builder.input(model.target))
        estimate = builder.add(lab_spec(settings), *reads, writes="corrected")
        builder.set_outputs(value=estimate["value"], low=estimate["low"], high=estimate["high"])
        mean = float(problem.target.mean())
        SoftSensorSummary(held_out, mean, features.lags, features.names, features.held).store(model)
        return model


def _with_input(builder: ModelBuilder, signal: Input) -> ModelBuilder:
    """The stages so far go on reading only the inputs so far."""
    model = builder.model
    model.inputs.append(signal)
    narrowed = {name: str(every[:-1]) for name, every in Chain(len(model.inputs)).columns.items()}
    for spec in model.stages:
        spec.reads = [narrowed.get(reference, reference) for reference in spec.reads]
    return ModelBuilder(model)
