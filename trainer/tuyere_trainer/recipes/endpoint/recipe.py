"""`tuyere train endpoint`."""

from collections.abc import Sequence

import numpy as np

from tuyere.block import Floats
from tuyere.errors import TuyereError
from tuyere.model import AlarmRule, Model
from tuyere.stages import Columns
from tuyere.stages.batch.either import either_spec
from tuyere.times import format_duration
from tuyere_trainer.modelling.findings import Choice, ColumnLeftOut, Note, emit
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.published import grey_bp
from tuyere_trainer.recipes.endpoint import auto, evaluation, previous_batches
from tuyere_trainer.recipes.endpoint.boundaries import Signals, learn_starts, mark_batches
from tuyere_trainer.recipes.endpoint.examples import BatchExamples, choose_examples
from tuyere_trainer.recipes.endpoint.options import EndpointOptions
from tuyere_trainer.recipes.recipe import Recipe
from tuyere_trainer.recipes.regression import (
    Ensemble,
    Problem,
    add_ensemble,
    add_interval,
    calibrate,
    select_ensemble,
)
from tuyere_trainer.replaying import Replay
from tuyere_trainer.report.parts import Part
from tuyere_trainer.tables import Recording, Roles

CLOCK_NAMES = "rows so far", "time so far", "time since the row before", "joined late"


class EndpointRecipe(Recipe):
    """Predict how long a batch has left, or what a column will be at its end, from its course so far.

    examples:
      tuyere train endpoint heats.csv -o heats.tuyere --batch heat --warn 5min
      tuyere train endpoint dryer.csv -o dryer.tuyere --start 'speed > 5' --end 'speed < 1' --target moisture
    """

    Options = EndpointOptions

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
        marked = mark_batches(recording, options)
        examples = choose_examples(marked, recording, options)
        builder = marked.builder
        model = builder.model
        model.method = options.method
        model.target = options.target or "remaining"
        seconds = "rows" if recording.clock == "rows" else "s"
        model.unit = recording.units.get(options.target, "") if options.target else seconds
        followed = marked.batches.clock is not None
        course = followed and not options.no_history
        emit(Note(_describe_batches(examples)))
        every = marked.signals
        notices_late = followed and learn_starts(
            model, every, examples.recording, marked.batches, examples.whole
        )
        signals = _of_use(examples, every)
        unused = set(every.names) - {*signals.names, *marked.marks}
        for signal in model.inputs:
            derived_from = any(signal.name in text for text in options.derive)
            signal.optional = signal.name in unused and not derived_from

        problem, ensemble, prediction = _fit_method(examples, signals, course)
        floor = None if options.target else 0.0
        predicted = ensemble.predicted if options.target else np.clip(ensemble.predicted, 0, options.horizon)
        # An end value grows surer as its batch goes on, and the time left as it runs out.
        along = examples.clock["elapsed"] if options.target and course else None
        by = examples.elapsed if along else None
        interval = calibrate(problem, predicted, by=by)
        watched = _watched(examples, signals, marked.states, course)
        estimate = add_interval(
            builder, interval, prediction, watched, "estimate", floor, options.horizon, along
        )
        if course:
            if notices_late:
                estimate = _add_late_stand_in(examples, signals, estimate, floor)
            previous_batches.start_where_training_ended(examples)
            estimate = previous_batches.add_widening(examples, every, estimate, floor)
        builder.set_outputs(value=estimate[0], low=estimate[1], high=estimate[2])
        if options.warn:
            model.alarms = [_ending_alarm(model, options.warn)]
        summary = evaluation.summarise(examples, problem, ensemble, predicted, by)
        summary.columns = {every.among.matrix: [*CLOCK_NAMES, *every.names] if followed else every.names}
        summary.store(model)
        return model

    def evaluate(self, model: Model, recording: Recording, replay: Replay, training: bool) -> Sequence[Part]:
        return evaluation.report_parts(model, recording, replay, self.Options(**model.options), training)


def _of_use(examples: BatchExamples, signals: Signals) -> Signals:
    """Without a running flag and its like, and without a number that counts the batches."""
    readings = examples.readings(signals)
    batches = Groups(examples.batches.number[examples.rows])
    counts = (batches.differences(readings) == 0).all(axis=0)
    counts &= (np.diff(readings[batches.order[batches.first]], axis=0) > 0).all(axis=0)
    counts &= (readings == np.round(readings)).all(axis=0)
    for j in np.flatnonzero(counts):
        emit(ColumnLeftOut(signals.names[j], "it counts the batches"))
    useful = np.flatnonzero(~counts & (np.fmax.reduce(readings) > np.fmin.reduce(readings))).tolist()
    return signals.chosen(useful) if useful else signals


def _fit_method(examples: BatchExamples, signals: Signals, course: bool) -> tuple[Problem, Ensemble, Columns]:
    """Adds the stages up to the prediction, and gives its column last."""
    method = examples.options.method
    if method == "auto" and course:
        return auto.fit_history(examples, signals)
    if method == "auto":
        problem, ensemble = auto.fit_rows_alone(examples, signals)
    elif course and method != "bp":
        problem, ensemble = grey_bp.fit_grey(examples, signals, blend=method == "grey-bp")
    elif method == "grey":
        raise TuyereError(
            "the grey model follows a batch's course, and these rows stand alone; use auto or bp"
        )
    else:
        if method == "grey-bp":
            text = "These rows stand alone, with no course for the grey model to follow: fitting the network."
            emit(Choice(text, "method", "bp"))
        problem, ensemble = grey_bp.fit_network_alone(examples, signals, course)
    return problem, ensemble, add_ensemble(examples.builder, problem, ensemble)


def _watched(
    examples: BatchExamples, signals: Signals, states: list[Columns], course: bool
) -> dict[Columns, Floats]:
    """The columns whose training range a row should keep to, and their training rows."""
    elapsed = [examples.clock["elapsed"]] if course else []
    watched = examples.kept([*signals.reads, *elapsed, *states])
    if course and examples.options.method == "auto":  # a stray reading stays in the history of its batch
        history = examples.builder.written("history")
        extremes = examples.kept([history["highest"], history["lowest"]])
        watched |= dict.fromkeys(extremes, np.vstack([*extremes.values()]))
    return watched


def _add_late_stand_in(
    examples: BatchExamples, signals: Signals, estimate: Columns, floor: float | None
) -> Columns:
    """With its start unseen, a batch's history would mislead. A small model of the readings stands in."""
    builder = examples.builder
    problem = examples.problem(signals.reads)
    ensemble = select_ensemble(
        problem, [auto.random_boosting("readings alone", trees=64, rate=0.25, rows=1500)]
    )
    prediction = add_ensemble(builder, problem, ensemble, "late.predicted")
    interval = calibrate(problem, ensemble.predicted)
    late = add_interval(builder, interval, prediction, {}, "late", floor, examples.options.horizon)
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
