"""From a recording to a regression problem: signals, their lags, states, and the rows that have a target."""

from dataclasses import dataclass, field, replace

import numpy as np

from tuyere import quality
from tuyere.block import ABSENT, Floats, Indices, RowNumbers
from tuyere.errors import TuyereError
from tuyere.stages import Columns
from tuyere.stages.softsensor.lags import Lag, lags_spec
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.modelling.findings import Note, emit
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.modelling.splits import Split, forward_folds
from tuyere_trainer.recipes.inputs import usable_signals
from tuyere_trainer.recipes.preparing import Prepared, prepare
from tuyere_trainer.recipes.regression.one_hot import add_one_hot
from tuyere_trainer.recipes.regression.problem import Problem
from tuyere_trainer.recipes.softsensor.lag_selection import Pool, pool_windows
from tuyere_trainer.recipes.softsensor.options import SoftSensorOptions
from tuyere_trainer.recipes.softsensor.samples import LEAST_ROWS, hold_of, period_of, repeats, truth_at_steps
from tuyere_trainer.replaying import replay
from tuyere_trainer.tables import Recording

LEAST_RISES = 5  # of a batch number
MOST_RISE = 4  # their usual size, if a few units share the numbers
MOST_ROWS = 60_000  # with a target; of more, a random sample is used


@dataclass
class Features:
    builder: ModelBuilder  # with the stages that write them
    problem: Problem
    device: Indices  # this and `time` have an entry for each of the problem's rows
    time: Floats
    watched: dict[Columns, Floats]  # the present readings, and then whatever else should keep to its range
    names: dict[str, list[str]]  # by matrix; the signals' come first
    held: bool  # the target was repeated between results
    lagged: list[Columns] = field(default_factory=list)  # those that the search for lags kept, if not all
    lags: list[tuple[str, float, float]] = field(default_factory=list)  # as the summary has them


def find_features(recording: Recording, options: SoftSensorOptions) -> Features:
    usable = usable_signals(recording, [options.target], [] if options.no_history else [_counts_batches])
    states = [name for name in usable if name in recording.words]
    numeric = [name for name in usable if name not in states]
    prepared = prepare("softsensor", recording, options, numeric, extra=states)
    builder = prepared.builder
    if options.target in [signal.name for signal in builder.model.inputs]:
        raise TuyereError(
            f'--when and --derive cannot use "{options.target}", which is what is to be predicted'
        )
    builder.model.timing.events = options.no_history
    present = [prepared.signals]
    watched = [prepared.signals]
    names = {prepared.signals.matrix: prepared.names}
    if states:
        codes = builder.inputs[len(numeric) :][: len(states)]
        one_hot, state_names = add_one_hot(builder, recording, states, codes, "states")
        present.append(one_hot[: len(state_names)])
        watched.append(one_hot)
        names[one_hot.matrix] = state_names
    replayed = replay(builder.model, recording, [*present, *watched])

    results, held = _results(recording, options)
    truth = truth_at_steps(recording, results, replayed.stepped, hold_of(builder.model))
    rows = np.flatnonzero(np.isfinite(truth) & prepared.rows & (replayed.quality <= quality.PARTIAL))
    _require_enough(truth[rows], options.target)
    if len(rows) > MOST_ROWS:  # at random: every second row might be one device's
        rows = np.sort(np.random.default_rng(options.seed).choice(rows, MOST_ROWS, replace=False))

    def kept(wanted: list[Columns]) -> dict[Columns, Floats]:
        return {columns: replayed.kept[columns][rows] for columns in wanted}

    time = recording.time[rows]
    folds = Split.between(rows).folds(4) if options.no_history else forward_folds(time)
    problem = Problem(kept(present), truth[rows], folds, seed=options.seed, drifts=not options.no_history)
    features = Features(builder, problem, recording.device[rows], time, kept(watched), names, held)
    if options.method == "auto" and not options.no_history:
        pool = pool_windows(prepared, recording, replayed.kept[prepared.signals], rows, problem)
        _add_lags(features, prepared, pool)
    return features


def _results(recording: Recording, options: SoftSensorOptions) -> tuple[Floats, bool]:
    """The target's column without mere repeats, and whether it had them."""
    results = recording.columns([options.target])[:, 0]
    repeated = repeats(recording, results)
    if options.no_history or options.delay is not None or not len(repeated):
        return results, False
    emit(Note(f'"{options.target}" is repeated between results, so only its changes are learnt from.'))
    results[repeated] = ABSENT
    return results, True


def _add_lags(features: Features, prepared: Prepared, pool: Pool) -> None:
    """The `lags` stage writes the present signals that were not chosen, and then the windows that were."""
    problem = features.problem
    model = features.builder.model
    period = period_of(model)
    states = dict(problem.features)
    signals = states.pop(prepared.signals)
    present = [Lag(0, j, 0, 0) for j in range(signals.shape[1])]

    def choose(rows: RowNumbers) -> tuple[list[Lag], list[Lag]]:
        chosen = pool.choose(problem.target, rows)
        return [window for window in present if window not in chosen], chosen

    others, chosen = choose(np.argsort(features.time, kind="stable"))
    lags = features.builder.add(lags_spec(others + chosen, period, hold_of(model)), prepared.signals)
    best = lags[len(others) :]

    def matrices(left: list[Lag], windows: list[Lag]) -> dict[Columns, Floats]:
        unchosen = signals[:, [window.signal for window in left]]
        if others:
            return {lags[: len(others)]: unchosen, best: pool.of(windows), **states}
        return {best: np.column_stack([unchosen, pool.of(windows)]), **states}

    # Each fold finds lags for itself, or its held-back rows would have helped to choose them.
    own = [matrices(*choose(fold.train)) for fold in problem.folds]
    features.problem = replace(problem, features=matrices(others, chosen), fold_features=own)
    for j, window in enumerate(chosen):
        cell, signal, begins, ends = window
        features.lags.append((prepared.names[signal], cell * begins * period, cell * ends * period))
        if ends:  # a stray reading is still at work for as long as it lies in a window
            features.watched[best[j]] = np.vstack([pool.of([window]), signals[:, [signal]]])
    if others and any(window.ends for window in chosen):
        features.lagged = [best, *states]


def _counts_batches(recording: Recording, name: str) -> str | None:
    """Whole numbers that now and then rise, and never fall, as a heat's number does."""
    column = recording.column(name)
    valid = np.isfinite(column)
    if name in recording.words or (column[valid] % 1).any():
        return None
    steps = Groups(recording.device, valid).differences(column)
    rises = steps[steps != 0]
    if LEAST_RISES <= len(rises) < len(steps) / 5 and rises.min() > 0 and np.median(rises) <= MOST_RISE:
        return "it counts batches, so later rows would all lie beyond its range"
    return None


def _require_enough(values: Floats, target: str) -> None:
    if len(values) < LEAST_ROWS:
        raise TuyereError(
            f'only {len(values)} rows have both a number in "{target}" and signals, and at least '
            f"{LEAST_ROWS} are needed; `tuyere inspect` shows how the table is read"
        )
    if values.min() == values.max():
        raise TuyereError(
            f'"{target}" is always {values[0]:g}, so there is nothing to learn; use a longer period'
        )
