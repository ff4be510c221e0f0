"""Brings a model of format 1, and the checkpoints made under it, to today's format.

Format 1 had the whole detector in one stage, `bank`, and cut ", for $duration" out of an alarm's message when
no time had passed. The numbers below are the places of that format's cells, and so never change.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec.structs import replace

from tuyere.block import Floats
from tuyere.errors import ModelError
from tuyere.kernels import cells_of
from tuyere.model import AlarmRule, Model, StageSpec
from tuyere.model.file import fingerprint
from tuyere.stages import Chain, Columns, Stage, StageSettings
from tuyere.stages.detector.adaptation import Rehearsed
from tuyere.stages.detector.baseline import Baseline
from tuyere.stages.detector.context import PAUSE, DetectorStage
from tuyere.stages.detector.control_charts import ChartSettings
from tuyere.stages.detector.features import KNOTS, no_schedules
from tuyere.stages.detector.fit_check import FitCheck, fit_check_spec
from tuyere.stages.detector.pooling import JointLimits
from tuyere.stages.detector.profile import Detector, DetectorColumns, Profile
from tuyere.stages.detector.regression import RegressionSettings
from tuyere.stages.detector.scaling import Scaling
from tuyere.stages.detector.sensor_checks import LEAST_WARM_ROWS, Sensor, SensorSettings
from tuyere.stages.detector.series import LEVEL, RESIDUAL, SERIES, ChartLimits
from tuyere.stages.signals.entropy_baseline import EntropyBaseline

IF_LASTED = ", for $duration"


class BankSettings(StageSettings):
    devices: list[str]
    template: int
    period: float
    history: bool = True
    daily: bool = False
    warm_rows: int = LEAST_WARM_ROWS
    stale_after: float = 0.0
    traced: bool = False


class Bank(Stage):
    """Only read, and never run."""

    settings: BankSettings


def from_format_1(old: Model) -> Model:
    model = replace(old, alarms=[_with_clause_apart(rule) for rule in old.alarms])
    if any(spec.kind == "bank" for spec in old.stages):
        model = _with_detector_chain(model)
    if model.stages is not old.stages or model.alarms != old.alarms:
        model.former_fingerprint = fingerprint(old)
    return model


def _with_clause_apart(rule: AlarmRule) -> AlarmRule:
    if not rule.message.endswith(IF_LASTED):
        return rule
    return replace(rule, message=rule.message.removesuffix(IF_LASTED), if_lasted=IF_LASTED)


def _with_detector_chain(model: Model) -> Model:
    place = [spec.kind for spec in model.stages].index("bank")
    chain = Chain(len(model.inputs), [_with_signals_named(spec, model) for spec in model.stages[:place]])
    spec = model.stages[place]
    signals = Columns.parse(" ".join(spec.reads), chain.widths)
    bank = Bank(spec, signals.count)
    old = bank.settings
    names = _signal_names(model, signals.count)
    settings = SensorSettings(names, old.devices, old.template, old.period, not old.history, old.warm_rows)
    others = RegressionSettings(old.daily), ChartSettings(old.stale_after)
    written = Detector(_profiles(bank), no_schedules(), settings, *others).add_to(chain, signals)
    moved = _moved_columns(written, spec.writes)

    rules = [
        replace(
            rule,
            reads=moved(rule.reads),
            details={name: moved(where) for name, where in rule.details.items()},
        )
        for rule in model.alarms
    ]
    for rule in rules:
        if why := rule.explanation:
            expected = why.expected and moved(why.expected)
            rule.explanation = replace(why, contribution=moved(why.contribution), expected=expected)
    later = [replace(each, reads=list(map(moved, each.reads))) for each in model.stages[place + 1 :]]
    stages: list[StageSpec] = [link.stage.spec for link in chain.links] + later
    outputs = {name: moved(where) for name, where in model.outputs.items()}
    if old.devices == [""] and "score" in outputs:
        stages.append(replace(fit_check_spec(), reads=[outputs["score"]], writes="fit-check"))
    return replace(model, stages=stages, outputs=outputs, alarms=rules)


def _with_signals_named(spec: StageSpec, model: Model) -> StageSpec:
    if spec.kind != "entropy-baseline":
        return spec
    names = _signal_names(model, np.size(spec.arrays.get("usual", [])))
    return replace(spec, settings=spec.settings | {"signals": names})


def _signal_names(model: Model, count: int) -> list[str]:
    """Only the alarms had them. Under entropy-knn, none named the detector's switches for text signals."""
    explained = [rule.explanation.signals for rule in model.alarms if rule.explanation]
    fitting = [names for names in explained if len(names) == count]
    names = next(iter(fitting + [rule.signals for rule in model.alarms if rule.name == "out-of-range"]), [])
    return [*names, *(f"switch {j}" for j in range(len(names), count))]


def _profiles(bank: Bank) -> Profile:
    signals = bank.in_width
    old = bank.array("signals", None, signals, 9)
    count = len(old)
    series = bank.array("series", count, 2 * signals, 9)
    falls = bank.array("falls", count, 2 * signals, 3) if "falls" in bank.spec.arrays else series
    # Each of the first three gains is followed by that of its other side.
    gains = np.stack([series[..., :3], falls[..., :3]], axis=-1).reshape(count, 2 * signals, 6)
    charts = np.concatenate([gains, series.take([3, 4, 5, 7, 6], axis=-1)], axis=-1)
    joint = JointLimits.zeros(count, signals=signals)
    cells_of(joint)[:, : 4 + 2 * signals] = np.concatenate(
        [bank.array("joint", count, 4), series[..., 8]], -1
    )
    sensors = np.full((count, signals, Sensor.layout.cells({})), np.nan)
    sensors[..., :8] = np.delete(old, 2, axis=-1)
    terms = bank.array("terms", count, signals, 6, dtype=np.int32)
    scalings = Scaling.zeros(count, signals)
    scalings.centre = old[..., 0]
    scalings.scale = old[..., 1]
    scalings.predicted = terms[..., 0] >= 0
    scalings.least = scalings.most = np.nan
    return Profile(
        sensors=Sensor.view(sensors),
        bias=old[..., 2].copy(),
        terms=terms,
        weights=bank.array("weights", count, signals, 6),
        modes=bank.array("modes", count, 8, signals),
        knots=np.zeros((count, 0, KNOTS)),
        schedule_of=np.zeros((count, 0), np.int32),
        scalings=scalings,
        charts=ChartLimits.view(charts.copy()).reshape(count, SERIES, signals),
        rehearsed=Rehearsed.zeros(1, SERIES, signals),
        joint=joint,
    )


def _moved_columns(written: DetectorColumns, matrix: str) -> Callable[[str], str]:
    """From a reference into the bank's matrix to one into the chain's. Others stay as they are."""
    checked, _, _, pooled = written
    charted = written.charted
    outside = checked["outside"]
    signals = outside.count
    parts: list[Columns | int] = [
        pooled["score"],
        pooled["duration"],
        charted["contribution"],
        charted["expected"],
        checked["stuck"],
        outside,
        2 * signals + 6,  # features, which only training read
        charted["level"],
        8 * signals,  # statistics, likewise
        pooled["joint"],
    ]
    counts = [part if isinstance(part, int) else part.count for part in parts]

    def moved(reference: str) -> str:
        if reference.partition("[")[0] != matrix:
            return reference
        old = Columns.parse(reference, {matrix: sum(counts)})
        start = old.start
        for part, count in zip(parts, counts, strict=True):
            if isinstance(part, Columns) and 0 <= start <= count - old.count:
                return str(part[start : start + old.count] if count > 1 else part)
            start -= count
        raise ModelError(f'it refers to "{reference}", which is not a part of its detector')

    return moved


def checkpoint_migration(model: Model) -> Callable[[Floats], Floats]:
    """For the checkpoints that were kept under the model's `former_fingerprint`."""
    stages = [link.stage for link in Chain(len(model.inputs), model.stages).links]
    detector = [stage for stage in stages if isinstance(stage, DetectorStage)]
    if not detector:
        return lambda checkpoint: checkpoint
    added = [stage.initial_state(None) for stage in stages if isinstance(stage, FitCheck)]
    earlier = stages[: stages.index(detector[0])]
    after = sum(stage.state_width for stage in stages[stages.index(detector[-1]) + 1 :]) - len(added)
    widths = [*(stage.state_width for stage in earlier), 8 + 23 * detector[0].in_width, after]

    def migrate(checkpoint: Floats) -> Floats:
        start = len(checkpoint) - sum(widths)
        if start < 0:
            raise ModelError("the checkpoint belongs to another model")
        aligned, *states, bank, rest = np.split(checkpoint.copy(), np.cumsum([start, *widths[:-1]]))
        for stage, state in zip(earlier, states, strict=True):
            if isinstance(stage, EntropyBaseline):
                means = stage.view("state", state)
                means.seen[means.seen < 0] = stage.settings.learn  # the trained mean, which was only on loan
        return np.concatenate([aligned, *states, *_detector_states(detector, bank), rest, *added])

    return migrate


def _detector_states(stages: list[DetectorStage], bank: Floats) -> list[Floats]:
    mean_jump, sum_of_squares, profile, last_gap, joint_since, last_score, lull, patience = bank[:8]
    signals = bank[8:].reshape(-1, 23)
    tracks = signals[:, 7:].reshape(-1, SERIES, 8)
    trained = bool((tracks[..., :2] == [0, 1]).all())
    states = [stage.initial_state(None) for stage in stages]
    sensors, regression, charts, pool = (
        stage.view("state", state) for stage, state in zip(stages, states, strict=True)
    )

    sensors.profile = max(profile, 0)  # less while it was being tried on a model without device names
    sensors.last_gap = last_gap
    sensors.repeats.value, sensors.repeats.rows, sensors.repeats.seconds = signals[:, :3].T
    if trained:
        sensors.warm_rows = 0
    else:
        sensors.baselines = _baselines(tracks[:, LEVEL])
        charts.baselines = regression.signals.residual = _baselines(tracks[:, RESIDUAL])

    charts.signals.missing_for, charts.signals.contribution, charts.signals.evidence = signals[:, 3:6].T
    # While a baseline was being learnt, its sums lay in the chart's cells.
    cells = np.where(tracks[..., 1:2] != 0, tracks[..., 2:], [PAUSE, 0, 0, 0, 0, 0])
    for k, name in enumerate(["missed", "last", "older", "forecast", "ewma", "activity"]):
        charts.signals.series.chart[name] = cells[..., k]

    pool[()] = (
        pool.history,
        (mean_jump, sum_of_squares),
        joint_since,
        last_score,
        lull,
        patience,
        signals[:, 6],
    )
    return states


def _baselines(tracks: Floats) -> Any:
    baselines = Baseline.view(tracks.take([0, 1, 6, 2, 5, 7, 3], axis=-1))
    baselines.seen[baselines.gain != 0] = 0  # the chart has written over the sums
    return baselines
