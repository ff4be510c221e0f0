"""`tuyere train endpoint`."""

from itertools import compress

import numpy as np

from tuyere.block import Floats
from tuyere.errors import TuyereError
from tuyere.model import AlarmRule, Model
from tuyere.stages import Columns
from tuyere.stages.batch.either import either_spec
from tuyere.stages.predictors.interval import IntervalSettings
from tuyere.times import format_duration
from tuyere_trainer.modelling.findings import Choice, Note, emit
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.published import grey_bp
from tuyere_trainer.recipes.endpoint import auto, evaluation, previous_batches
from tuyere_trainer.recipes.endpoint.boundaries import learn_starts, mark_batches
from tuyere_trainer.recipes.endpoint.examples import BatchExamples, choose_examples
from tuyere_trainer.recipes.endpoint.options import EndpointOptions
from tuyere_trainer.recipes.inputs import choose_columns
from tuyere_trainer.recipes.recipe import Recipe
from tuyere_trainer.recipes.regression.ensemble import Ensemble, add_ensemble, select_ensemble
from tuyere_trainer.recipes.regression.interval import calibrate
from tuyere_trainer.tables import Recording, Roles

CLOCK_NAMES = "rows so far", "time so far", "time since the row before", "joined late"


class EndpointRecipe(Recipe):
    """Predict how long a batch has left, or what a column will be at its end, from its course so far.

    examples:
      tuyere train endpoint heats.csv -o heats.tuyere --batch heat --warn 5min
      tuyere train endpoint dryer.csv -o dryer.tuyere --start 'speed > 5' --end 'speed < 1' --target moisture
    """

    Options = EndpointOptions
    evaluate = staticmethod(evaluation.evaluate)

    def roles(self, options: EndpointOptions) -> Roles:
        batch = (options.batch,) if options.batch else ()
        target = (options.target,) if options.target else ()
        return Roles(
            required=batch + target,
            text=batch,
            numeric=target,
            batch=options.batch,
            events=not options.marked,
        )

    def fit(self, recording: Recording, options: EndpointOptions) -> Model:
        unscreened = choose_examples(mark_batches(recording, options))
        emit(Note(_describe_batches(unscreened)))
        followed = unscreened.batches.clock is not None
        notices_late = followed and learn_starts(unscreened, unscreened.whole)
        examples = _of_use(unscreened)
        builder = examples.builder
        model = builder.model
        model.method = options.method
        model.target = options.target or "remaining"
        seconds = "rows" if recording.clock == "rows" else "s"
        model.unit = recording.units.get(options.target, "") if options.target else seconds
        every = unscreened.signals
        unused = set(every.names) - {*examples.signals.names, *options.marks}
        for signal in model.inputs:
            derived_from = any(signal.name in text for text in options.derive)
            signal.optional = signal.name in unused and not derived_from

        ensemble, prediction = _fit_method(examples)
        predicted = ensemble.predicted if options.target else np.clip(ensemble.predicted, 0, options.horizon)
        # An end value grows surer as its batch goes on, and the time left as it runs out.
        along = [examples.clock["elapsed"]] if options.target and examples.have_course else []
        by = examples.elapsed if along else None
        watched = _watched(examples)
        settings = IntervalSettings(options.floor, options.horizon, bool(along))
        interval = calibrate(ensemble.problem, predicted, by=by).spec(settings, watched.values())
        estimate = builder.add(interval, prediction, *along, *watched, writes="estimate")
        if examples.have_course:
            if notices_late:
                estimate = _add_late_stand_in(examples, estimate)
            previous_batches.start_where_training_ended(examples)
            estimate = previous_batches.add_adaptive_interval(unscreened, estimate)
        builder.set_outputs(value=estimate[0], low=estimate[1], high=estimate[2])
        if options.warn:
            model.alarms = [_ending_alarm(model, options.warn)]
        summary = evaluation.summarise(examples, ensemble, predicted, by)
        summary.columns = {every.among.matrix: [*CLOCK_NAMES, *every.names] if followed else every.names}
        summary.store(model)
        return model


def _of_use(examples: BatchExamples) -> BatchExamples:
    """Without a running flag and its like, and without a number that counts the batches."""
    readings = examples.readings()
    batches = Groups(examples.batches.number[examples.rows])
    counts = (batches.differences(readings) == 0).all(axis=0)
    counts &= (np.diff(readings[batches.order[batches.first]], axis=0) > 0).all(axis=0)
    counts &= (readings == np.round(readings)).all(axis=0)
    names = examples.signals.names
    why = dict.fromkeys(compress(names, counts), "it counts the batches")
    chosen = choose_columns(examples.recording, names, lambda _, name: why.get(name))
    varies = np.fmax.reduce(readings) > np.fmin.reduce(readings)
    useful = [j for j, name in enumerate(names) if name in chosen and varies[j]]
    return examples.with_signals(useful) if useful else examples


def _fit_method(examples: BatchExamples) -> tuple[Ensemble, Columns]:
    """Adds the stages up to the prediction, and gives its column last."""
    method = examples.options.method
    if method == "auto" and examples.have_course:
        return auto.fit_history(examples)
    if method == "auto":
        ensemble = auto.fit_rows_alone(examples)
    elif examples.have_course and method != "bp":
        ensemble = grey_bp.fit_grey(examples, blend=method == "grey-bp")
    elif method == "grey":
        raise TuyereError(
            "the grey model follows a batch's course, and these rows stand alone; use auto or bp"
        )
    else:
        if method == "grey-bp":
            text = "These rows stand alone, with no course for the grey model to follow: fitting the network."
            emit(Choice(text, "method", "bp"))
        ensemble = grey_bp.fit_network_alone(examples)
    return ensemble, add_ensemble(examples.builder, ensemble)


def _watched(examples: BatchExamples) -> dict[Columns, Floats]:
    """The columns whose training range a row should keep to, and their training rows."""
    elapsed = [examples.clock["elapsed"]] if examples.have_course else []
    watched = examples.kept([*examples.signals.reads, *elapsed, *examples.states])
    if examples.have_course and examples.options.method == "auto":
        # A stray reading stays in the history of its batch.
        history = examples.builder.columns["history"]
        extremes = examples.kept([history["highest"], history["lowest"]])
        watched |= dict.fromkeys(extremes, np.vstack([*extremes.values()]))
    return watched


def _add_late_stand_in(examples: BatchExamples, estimate: Columns) -> Columns:
    """With its start unseen, a batch's history would mislead. A small model of the readings stands in."""
    builder = examples.builder
    small = auto.random_boosting("readings alone", trees=64, rate=0.25, rows=1500)
    ensemble = select_ensemble(examples.problem(examples.signals.reads), [small])
    settings = IntervalSettings(examples.options.floor, examples.options.horizon)
    interval = calibrate(ensemble.problem, ensemble.predicted).spec(settings)
    late = builder.add(interval, add_ensemble(builder, ensemble, "late.predicted"), writes="late")
    return builder.add(either_spec(), examples.clock["joined_late"], estimate, late, writes="chosen")


def _ending_alarm(model: Model, warn: float) -> AlarmRule:
    within = format_duration(warn) if model.unit == "s" else f"{warn:g} rows"
    return AlarmRule(
        name="ending",
        reads=model.outputs["value"],
        limit=warn,
        below=True,
        deadband=warn / 2,
        expires=model.timing.silence,
        priority="low",
        message=f"the batch is expected to end within {within}",
    )


def _describe_batches(examples: BatchExamples) -> str:
    learning = f"Learning from {examples.whole.sum():,} batches"
    if not examples.batches.clock:
        return f"{learning}, with one row each."
    if examples.recording.clock == "rows":
        return f"{learning}. There is no time column, so time is counted in rows."
    lengths = np.quantile(examples.lengths, [0, 1, 0.5])
    unit, per = evaluation.time_unit(lengths[-1])
    least, most, usual = (f"{each / per:,.{1 if each < 100 * per else 0}f} {unit}" for each in lengths)
    return f"{learning} that lasted from {least} to {most}, usually {usual}."
