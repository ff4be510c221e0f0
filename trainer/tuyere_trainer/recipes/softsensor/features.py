"""From a recording to a regression problem: signals, their lags, states, and the rows that have a target."""

from dataclasses import dataclass

import numpy as np

from tuyere import quality
from tuyere.block import Floats, Indices
from tuyere.errors import TuyereError
from tuyere.expressions import expression_stage, parse
from tuyere.model import Model, StageSpec
from tuyere_trainer.recipes.inputs import usable_signals
from tuyere_trainer.recipes.preparing import prepare
from tuyere_trainer.recipes.regression import Problem, folds_by_group, folds_in_time
from tuyere_trainer.recipes.softsensor.lags import hold_of, lag_stage, pool_windows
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
    signals: str  # the reference to the present readings
    lags: list[tuple[str, float, float]]  # signal, and from when to when ago
    thinning: int  # the problem has every so-manyth row with a target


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
    thinning = -(-len(rows) // MOST_ROWS)
    rows = rows[::thinning]
    target, time, features = truth[rows], recording.time[rows], {n: m[rows] for n, m in replayed.kept.items()}
    if options.no_history:
        folds = folds_by_group(np.arange(len(rows)), 4)
    else:
        folds = folds_in_time(time)
    lags, fold_features = [], None
    if options.method == "auto" and not options.no_history:
        pool = pool_windows(prepared, recording, rows, target)
        # Each fold finds lags for itself, or its held-back rows would have helped to choose them.
        fold_features = [{**features, "lags": pool.of(pool.choose(target, fold.train))} for fold in folds]
        windows = pool.choose(target, np.argsort(time, kind="stable"))
        model.stages.append(lag_stage(prepared, windows))
        features["lags"], period = pool.of(windows), model.timing.period or 1.0
        lags = [
            (prepared.names[w.signal], w.cell * w.begins * period, w.cell * w.ends * period) for w in windows
        ]
    problem = Problem(features, target, folds, seed=options.seed, fold_features=fold_features)
    return Features(model, problem, recording.device[rows], time, prepared.reads, lags, thinning)


def _state_stages(model: Model, recording: Recording, states: list[str]) -> list[StageSpec]:
    """A column for each value of each text column, such as a product grade: 1 while it holds."""
    quoted = {name: name.replace("`", "``") for name in states}
    tests = [parse(f"`{quoted[name]}` == {code!r}") for name in states for code in recording.words[name]]
    return [expression_stage(tests, [signal.name for signal in model.inputs], "states")] if tests else []


def _require_enough(values: Floats, target: str) -> None:
    if len(values) < LEAST_ROWS:
        raise TuyereError(
            f'only {len(values)} rows have both a number in "{target}" and signals, and at least {LEAST_ROWS} are '
            "needed; `tuyere inspect` shows how the table is read"
        )
    if values.min() == values.max():
        raise TuyereError(
            f'"{target}" is always {values[0]:g}, so there is nothing to learn; use a longer period'
        )
