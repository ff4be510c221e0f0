"""From a recording to a regression problem: signals, their lags, states, and the rows that have a target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tuyere import quality
from tuyere.block import ABSENT, Floats, Indices
from tuyere.errors import TuyereError
from tuyere.model import Model
from tuyere.stages.softsensor.lags import Window
from tuyere_trainer.modelling.findings import ColumnLeftOut, Note, emit
from tuyere_trainer.modelling.groups import Groups, RowNumbers
from tuyere_trainer.modelling.splits import Split, forward_folds
from tuyere_trainer.recipes.inputs import usable_signals
from tuyere_trainer.recipes.preparing import Prepared, prepare
from tuyere_trainer.recipes.regression import Problem, one_hot_stage
from tuyere_trainer.recipes.softsensor.lag_selection import Pool, lag_stage, pool_windows
from tuyere_trainer.recipes.softsensor.options import SoftSensorOptions
from tuyere_trainer.recipes.softsensor.samples import LEAST_ROWS, hold_of, repeats, truth_at_steps
from tuyere_trainer.replaying import replay
from tuyere_trainer.tables import Recording

LEAST_COUNT, MOST_LEAP = 5, 4  # rises of a batch number, and their usual size if a few units share it
MOST_ROWS = 60_000  # with a target; of more, a random sample is used


@dataclass(frozen=True)
class Features:
    model: Model  # with the stages that write them
    problem: Problem
    device: Indices  # this and `time` have an entry for each of the problem's rows
    time: Floats
    watched: Mapping[str, Floats]  # the present readings, and then whatever else should keep to its range
    columns: Mapping[str, Sequence[str]]  # names, by matrix; the signals' come first
    held: bool  # the target was repeated between results
    lagged: Sequence[str] = ()  # if the search for lags left out some features, references to the rest
    lags: Sequence[tuple[str, float, float]] = ()  # signal, and between which ages in seconds


def find_features(recording: Recording, options: SoftSensorOptions) -> Features:
    usable = usable_signals(recording, besides=[options.target])
    states = [name for name in usable if name in recording.words]
    numeric = [name for name in usable if name not in states]
    numeric = [name for name in numeric if options.no_history or not _counts_batches(recording, name)]
    prepared = prepare("softsensor", recording, options, numeric, extra=states)
    model, present, columns = (
        prepared.model,
        [prepared.reads],
        {prepared.reads.partition("[")[0]: prepared.names},
    )
    if options.target in [signal.name for signal in model.inputs]:
        raise TuyereError(
            f'--when and --derive cannot use "{options.target}", which is what is to be predicted'
        )
    model.timing.events = options.no_history
    if states:
        reads = f"inputs[{len(numeric)}:{len(numeric) + len(states)}]"
        stage, columns["states"] = one_hot_stage(recording, states, reads, "states")
        model.stages.append(stage)
        present.append(f"states[0:{len(columns['states'])}]")
    watched = [prepared.reads, *(["states"] if states else [])]
    replayed, (results, held) = replay(model, recording, [*present, *watched]), _results(recording, options)
    truth = truth_at_steps(recording, results, replayed.stepped, hold_of(model))
    rows = np.flatnonzero(np.isfinite(truth) & prepared.rows & (replayed.quality <= quality.PARTIAL))
    _require_enough(truth[rows], options.target)
    if len(rows) > MOST_ROWS:  # at random: every second row might be one device's
        rows = np.sort(np.random.default_rng(options.seed).choice(rows, MOST_ROWS, replace=False))
    time, kept = recording.time[rows], {name: values[rows] for name, values in replayed.kept.items()}
    folds = Split.between(rows).folds(4) if options.no_history else forward_folds(time)
    features = {name: kept[name] for name in present}
    problem = Problem(features, truth[rows], folds, seed=options.seed, drifts=not options.no_history)
    found = Features(
        model, problem, recording.device[rows], time, {n: kept[n] for n in watched}, columns, held
    )
    if options.method != "auto" or options.no_history:
        return found
    pool = pool_windows(prepared, recording, replayed.kept[prepared.reads], rows, problem)
    return _with_lags(found, prepared, pool)


def _results(recording: Recording, options: SoftSensorOptions) -> tuple[Floats, bool]:
    """The target's column without mere repeats, and whether it had them."""
    results = recording.columns([options.target])[:, 0]
    if options.no_history or options.delay is not None or not len(held := repeats(recording, results)):
        return results, False
    emit(Note(f'"{options.target}" is repeated between results, so only its changes are learnt from.'))
    results[held] = ABSENT
    return results, True


def _with_lags(found: Features, prepared: Prepared, pool: Pool) -> Features:
    """The `lags` stage writes the present signals that were not chosen, and then the windows that were."""
    problem, signals = found.problem, found.watched[prepared.reads]
    states = {name: values for name, values in problem.features.items() if name != prepared.reads}

    def choose(rows: RowNumbers) -> tuple[list[Window], list[Window]]:
        chosen = pool.choose(problem.target, rows)
        return [now for j in range(signals.shape[1]) if (now := Window(0, j, 0, 0)) not in chosen], chosen

    others, chosen = choose(np.argsort(found.time, kind="stable"))
    rest, best = f"lags[0:{len(others)}]", f"lags[{len(others)}:{len(others) + len(chosen)}]"

    def features(left: list[Window], windows: list[Window]) -> dict[str, Floats]:
        unchosen = signals[:, [window.signal for window in left]]
        if others:
            return {rest: unchosen, best: pool.of(windows), **states}
        return {best: np.column_stack([unchosen, pool.of(windows)]), **states}

    # Each fold finds lags for itself, or its held-back rows would have helped to choose them.
    own = [features(*choose(fold.train)) for fold in problem.folds]
    found.model.stages.append(lag_stage(prepared, others + chosen))
    period = found.model.timing.period or 1.0
    past = {
        f"lags[{j}]": np.vstack([pool.of([window]), signals[:, [window.signal]]])
        for j, window in enumerate(chosen, len(others))
        if window.ends
    }
    return replace(
        found,
        problem=replace(problem, features=features(others, chosen), fold_features=own),
        # A stray reading is still at work for as long as it lies in a window.
        watched={**found.watched, **past},
        lagged=[best, *states] if others and any(window.ends for window in chosen) else [],
        lags=[(prepared.names[j], cell * a * period, cell * b * period) for cell, j, a, b in chosen],
    )


def _counts_batches(recording: Recording, name: str) -> bool:
    """Whole numbers that now and then rise, and never fall, as a heat's number does."""
    column = recording.column(name)
    rows = np.isfinite(column)
    steps = Groups(recording.device, rows).differences(column)
    rises = steps[steps != 0]
    counts = LEAST_COUNT <= len(rises) < len(steps) / 5 and rises.min() > 0 and np.median(rises) <= MOST_LEAP
    if counts := counts and not (column[rows] % 1).any():
        emit(ColumnLeftOut(name, "it counts batches, so later rows would all lie beyond its range"))
    return bool(counts)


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
