"""From a recording to a regression problem: signals, their lags, states, and the rows that have a target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tuyere import quality
from tuyere.block import Floats, Indices
from tuyere.errors import TuyereError
from tuyere.expressions import expression_stage, parse
from tuyere.model import Model, StageSpec
from tuyere_trainer.recipes.inputs import usable_signals
from tuyere_trainer.recipes.preparing import Prepared, prepare
from tuyere_trainer.recipes.regression import Problem, folds_by_group, folds_in_time
from tuyere_trainer.recipes.regression.problem import Rows
from tuyere_trainer.recipes.softsensor.lags import Pool, Window, hold_of, lag_stage, pool_windows
from tuyere_trainer.recipes.softsensor.options import SoftSensorOptions
from tuyere_trainer.recipes.softsensor.samples import truth_at_steps
from tuyere_trainer.replaying import replay
from tuyere_trainer.tables import Recording

LEAST_ROWS = 12
MOST_ROWS = 60_000  # with a target; of more, an even sample is used


@dataclass(frozen=True)
class Features:
    model: Model  # with the stages that write them
    problem: Problem
    device: Indices  # this and `time` have an entry for each of the problem's rows
    time: Floats
    signals: Mapping[str, Floats]  # the present readings, by their reference
    chosen: Sequence[str] = ()  # if the search for lags left out some features, references to the rest
    lags: Sequence[tuple[str, float, float]] = ()  # signal, and between which ages in seconds


def find_features(recording: Recording, options: SoftSensorOptions) -> Features:
    usable = usable_signals(recording, besides=[options.target])
    states = [name for name in usable if name in recording.words]
    prepared = prepare("softsensor", recording, options, [n for n in usable if n not in states], extra=states)
    model = prepared.model
    if options.target in [signal.name for signal in model.inputs]:
        raise TuyereError(
            f'--when and --derive cannot use "{options.target}", which is what is to be predicted'
        )
    model.timing.events = options.no_history
    model.stages += _state_stages(model, recording, states)
    present = [prepared.reads, *(["states"] if states else [])]
    replayed = replay(model, recording, present)
    truth = truth_at_steps(recording, options.target, replayed.stepped, hold_of(model))
    rows = np.flatnonzero(np.isfinite(truth) & prepared.rows & (replayed.quality <= quality.PARTIAL))
    _require_enough(truth[rows], options.target)
    rows = rows[:: -(-len(rows) // MOST_ROWS)]
    target, time, features = truth[rows], recording.time[rows], {n: m[rows] for n, m in replayed.kept.items()}
    folds = folds_by_group(np.arange(len(rows)), 4) if options.no_history else folds_in_time(time)
    problem = Problem(features, target, folds, seed=options.seed, drifts=not options.no_history)
    found = Features(model, problem, recording.device[rows], time, {prepared.reads: features[prepared.reads]})
    if options.method != "auto" or options.no_history:
        return found
    pool = pool_windows(prepared, recording, replayed.kept[prepared.reads], rows, problem)
    return _with_lags(found, prepared, pool)


def _with_lags(found: Features, prepared: Prepared, pool: Pool) -> Features:
    """The `lags` stage writes the present signals that were not chosen, and then the windows that were."""
    problem, signals = found.problem, found.signals[prepared.reads]
    states = {name: values for name, values in problem.features.items() if name != prepared.reads}

    def choose(rows: Rows) -> tuple[list[Window], list[Window]]:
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
    return replace(
        found,
        problem=replace(problem, features=features(others, chosen), fold_features=own),
        chosen=[best, *states] if others and any(window.ends for window in chosen) else [],
        lags=[(prepared.names[j], cell * a * period, cell * b * period) for cell, j, a, b in chosen],
    )


def _state_stages(model: Model, recording: Recording, states: list[str]) -> list[StageSpec]:
    """A column for each value of each text column, such as a product grade: 1 while it holds."""
    quoted = {name: name.replace("`", "``") for name in states}
    tests = [parse(f"`{quoted[name]}` == {code!r}") for name in states for code in recording.words[name]]
    return [expression_stage(tests, [signal.name for signal in model.inputs], "states")] if tests else []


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
