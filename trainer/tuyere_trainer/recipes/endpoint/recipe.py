"""`tuyere train endpoint`."""

import logging
from collections.abc import Sequence

import numpy as np

from tuyere.block import Floats
from tuyere.engine import Pipeline
from tuyere.errors import TuyereError
from tuyere.kernels import history
from tuyere.model import AlarmRule, Model, StageSpec
from tuyere.times import format_duration
from tuyere_trainer.published import grey_bp
from tuyere_trainer.recipes.endpoint import auto, evaluation
from tuyere_trainer.recipes.endpoint.batches import CLOCK_NAMES, ELAPSED, JOINED_LATE, batch_stage
from tuyere_trainer.recipes.endpoint.boundaries import mark_batches
from tuyere_trainer.recipes.endpoint.examples import Examples, choose_examples
from tuyere_trainer.recipes.endpoint.options import EndpointOptions
from tuyere_trainer.recipes.endpoint.previous_batches import add_widening, start_where_training_ended
from tuyere_trainer.recipes.endpoint.signals import STATES, Signals
from tuyere_trainer.recipes.endpoint.starts import learn_starts
from tuyere_trainer.recipes.recipe import Recipe
from tuyere_trainer.recipes.regression import (
    Ensemble,
    Problem,
    calibrate,
    cross_validate,
    fit_stages,
    interval_stage,
)
from tuyere_trainer.replaying import Replay
from tuyere_trainer.report.parts import Part
from tuyere_trainer.tables import Recording, Roles

log = logging.getLogger(__name__)


class EndpointRecipe(Recipe):
    """Predict how long a batch has left, or what a column will be at its end, from its course so far.

    examples:
      tuyere train endpoint heats.csv -o heats.tuyere --batch heat --warn 5min
      tuyere train endpoint dryer.csv -o dryer.tuyere --start 'speed > 5' --end 'speed < 1' --target moisture
    """

    Options = EndpointOptions

    def roles(self, options: EndpointOptions) -> Roles:
        batch, target = ((each,) if each else () for each in (options.batch, options.target))
        return Roles(
            required=batch + target,
            text=batch,
            numeric=target,
            batch=options.batch,
            events=not options.marked,
        )

    def fit(self, recording: Recording, options: EndpointOptions) -> Model:
        marked = mark_batches(recording, options)
        model, signals, examples = marked.model, marked.signals, choose_examples(marked, recording, options)
        followed = batch_stage(model) is not None
        course = followed and not options.no_history
        model.method, model.target = options.method, options.target or "remaining"
        seconds = "rows" if recording.clock == "rows" else "s"
        model.unit = recording.units.get(options.target, "") if options.target else seconds
        _tell_of_batches(examples, followed)
        notices_late = followed and learn_starts(
            model, signals, examples.recording, examples.batches, examples.whole
        )
        every, signals = signals, _of_use(model, signals, examples)
        _no_longer_need(model, set(every.names) - {*signals.names, *marked.marks}, options)

        problem, found = _fit_method(model, signals, examples, course)
        floor, ceiling = (None, None) if options.target else (0.0, options.horizon)
        predicted = found.predicted if options.target else np.clip(found.predicted, floor, ceiling)
        # An end value grows surer as its batch goes on, and the time left as it runs out.
        by = examples.elapsed if options.target and course else None
        interval = calibrate(problem, predicted, by=by)
        watched, along = _watched(model, signals, examples, course), None if by is None else ELAPSED
        model.stages.append(interval_stage(interval, "predicted", watched, "estimate", floor, ceiling, along))
        if notices_late and course:
            model.stages += _for_joining_late(examples.problem(model, signals.reads), floor, ceiling)
        start_where_training_ended(model, examples)
        if course:
            add_widening(model, every, examples, floor)
        last = model.stages[-1].writes
        model.outputs = {name: f"{last}[{j}]" for j, name in enumerate(("value", "low", "high"))}
        if options.warn:
            model.alarms = [_ending(model, options.warn)]
        model.summary = evaluation.summary_of(model, examples, problem, found, predicted, by)
        model.summary["columns"] = {every.matrix: [*CLOCK_NAMES[: every.columns[0]], *every.names]}
        return model

    def evaluate(self, model: Model, recording: Recording, replay: Replay, training: bool) -> Sequence[Part]:
        return evaluation.report_parts(model, recording, replay, self.Options(**model.options), training)


def _of_use(model: Model, signals: Signals, examples: Examples) -> Signals:
    """Without a running flag and its like, and without a number that counts the batches."""
    readings, number = examples.readings(model, signals), examples.batches.number[examples.rows]
    order = np.argsort(number, kind="stable")
    steps, between = np.diff(readings[order], axis=0), np.diff(number[order]) > 0
    counts = (steps[~between] == 0).all(axis=0) & (steps[between] > 0).all(axis=0)
    counts &= (readings == np.round(readings)).all(axis=0)
    for j in np.flatnonzero(counts):
        log.info('Left out "%s": it counts the batches.', signals.names[j])
    useful = np.flatnonzero(~counts & (np.fmax.reduce(readings) > np.fmin.reduce(readings))).tolist()
    return signals.chosen(useful) if useful else signals


def _no_longer_need(model: Model, unused: set[str], options: EndpointOptions) -> None:
    for signal in model.inputs:
        signal.optional = signal.name in unused and not any(signal.name in text for text in options.derive)


def _watched(model: Model, signals: Signals, examples: Examples, course: bool) -> dict[str, Floats]:
    """The columns whose training range a row should keep to, and their training rows."""
    stages = {stage.writes: stage for stage in model.stages}
    references = [*signals.reads, *([ELAPSED] if course else [])]
    if STATES in stages:
        is_state = np.diff(stages[STATES].arrays["first"]) > 0
        references += [f"{STATES}[{j}]" for j in np.flatnonzero(is_state)]
    watched = dict(examples.problem(model, references).features)
    if "history" in stages:  # a stray reading stays in the history for the rest of its batch
        width = Pipeline(model).widths["history"] // history.FEATURES
        extremes = [f"history[{k * width}:{(k + 1) * width}]" for k in (history.HIGHEST, history.LOWEST)]
        watched |= dict.fromkeys(extremes, np.vstack([*examples.problem(model, extremes).features.values()]))
    return watched


def _fit_method(model: Model, signals: Signals, examples: Examples, course: bool) -> tuple[Problem, Ensemble]:
    """Adds the stages up to `predicted`."""
    method = examples.options.method
    if method == "auto":
        return (auto.fit_history if course else auto.fit_rows_alone)(model, signals, examples)
    if method != "bp" and course:
        return grey_bp.fit_grey(model, signals, examples, blend=method == "grey-bp")
    if method == "grey":
        raise TuyereError(
            "the grey model follows a batch's course, and these rows stand alone; use auto or bp"
        )
    if method == "grey-bp":
        log.info("These rows stand alone, with no course for the grey model to follow: fitting the network.")
    return grey_bp.fit_network_alone(model, signals, examples, course)


def _for_joining_late(problem: Problem, floor: float | None, ceiling: float | None) -> list[StageSpec]:
    """With its start unseen, a batch's history would mislead. A small model of the readings stands in."""
    found = cross_validate(problem, [auto.boosted("readings alone", [], trees=64, rate=0.25, rows=1500)])
    return [
        *fit_stages(problem, found, "late.predicted"),
        interval_stage(calibrate(problem, found.predicted), "late.predicted", {}, "late", floor, ceiling),
        StageSpec(kind="either", reads=[JOINED_LATE, "estimate", "late"], writes="chosen"),
    ]


def _ending(model: Model, warn: float) -> AlarmRule:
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


def _tell_of_batches(examples: Examples, followed: bool) -> None:
    count = f"{examples.whole.sum():,}"
    if not followed:
        log.info("Learning from %s batches, with one row each.", count)
    elif examples.recording.clock == "rows":
        log.info("Learning from %s batches. There is no time column, so time is counted in rows.", count)
    else:
        lengths = np.quantile(examples.lengths, [0, 1, 0.5])
        unit, per = evaluation.time_unit(lengths[-1])
        told = [f"{length / per:,.{int(length < 100 * per)}f} {unit}" for length in lengths]
        log.info("Learning from %s batches that lasted from %s to %s, usually %s.", count, *told)
