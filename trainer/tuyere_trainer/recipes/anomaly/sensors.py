"""Faults of a sensor rather than of the process: stale, stuck and out of range."""

import re
from collections.abc import Sequence

import numpy as np

from tuyere.block import Floats, number_of
from tuyere.engine.stages.anomaly.bank import Layout, Profile, reference
from tuyere.errors import TuyereError
from tuyere.kernels import bank
from tuyere.model import AlarmRule, Model
from tuyere.registry import either
from tuyere_trainer.recipes.inputs import SHORTEST_SILENCE

RANGE_SPANS = 3  # a reading this many training ranges beyond that range is out of range
RANGE_LIMITS = 2  # but for one that wanders, no fewer than this many of its limits
STUCK_RUNS, LEAST_STUCK = 4, 20  # times the longest run of one value in training, and rows
STALE_HOLDS = 2
SURE_ROWS = 3  # before a sensor's alarm clears, or a late signal is called stale


def resolution(values: Floats) -> Floats:
    """The smallest step between two readings of each signal. One that never moved must move by a little."""
    steps = np.empty(values.shape[1])
    for j, column in enumerate(values.T):
        distinct = np.unique(column[~np.isnan(column)])
        steps[j] = np.diff(distinct).min() if len(distinct) > 1 else 1e-3 * np.abs(distinct).sum() or 0.1
    return steps


def parse_ranges(texts: Sequence[str], names: Sequence[str]) -> Floats:
    """The least and the most that each signal's instrument can read, NaN where the user has not said."""
    ranges = np.full((len(names), 2), np.nan)
    for text in texts:
        match = re.fullmatch(r"\s*`?(.+?)`?\s*=\s*(\S+?)\s*\.\.\s*(\S+)\s*", text)
        if not match or not -np.inf < number_of(match[2]) < number_of(match[3]) < np.inf:
            raise TuyereError(f"--range '{text}' is not a range; write it like 'temperature=-40..125'")
        if match[1] not in names:
            raise TuyereError(
                f'--range: "{match[1]}" is not a numeric signal; choose {either(names or ["none"])}'
            )
        ranges[names.index(match[1])] = float(match[2]), float(match[3])
    return ranges


def limit_sensors(profile: Profile, values: Floats, ranges: Floats, horizon: float, ordered: bool) -> None:
    """Set the sensor limits of the first signals, one for each of `ranges`, from rows of sound readings."""
    signals, values = profile.signals[: len(ranges)], values[:, : len(ranges)]
    low, high = (np.fmin.reduce(values), np.fmax.reduce(values))
    low, high = (np.array([low, high]) - signals[:, bank.CENTRE]) / signals[:, bank.SCALE]
    margin = np.maximum(RANGE_SPANS * (high - low), RANGE_LIMITS / profile.series[: len(ranges), bank.NOW])
    margin[~np.isnan(ranges[:, 0])] = np.nan
    signals[:, bank.LOW], signals[:, bank.HIGH] = low - margin, high + margin
    signals[:, [bank.LEAST, bank.MOST]] = ranges
    for j, column in enumerate(values.T if ordered else ()):
        signals[j, bank.STUCK_ROWS] = _stuck_rows(column[~np.isnan(column)], horizon * len(ranges))


def _stuck_rows(readings: Floats, horizon: float) -> float:
    """NaN for a switch, which may stand still for ever."""
    if not len(readings) or ((readings == readings.min()) | (readings == readings.max())).all():
        return np.nan
    runs = np.diff(np.flatnonzero(np.diff(readings, prepend=np.nan, append=np.nan)))
    repeating = max(1 - len(runs) / len(readings), 1e-9)
    by_chance = 2 * np.log(horizon) / -np.log(repeating)  # twice the longest run that chance would give
    return float(max(STUCK_RUNS * runs.max(), by_chance, LEAST_STUCK))


def sensor_rules(names: list[str], reads: str, layout: Layout) -> list[AlarmRule]:
    """For the first signals that the bank reads."""
    if not names:
        return []
    stuck, values = reference(layout.stuck, len(names)), f"{reads.partition('[')[0]}[0:{len(names)}]"
    return [
        AlarmRule(
            name="stuck",
            reads=stuck,
            signals=names,
            limit=0.0,
            message="$signal stuck at $value, for $duration",
            details={"value": values, "duration": stuck},
        ),
        AlarmRule(
            name="out-of-range",
            reads=reference(layout.outside, len(names)),
            signals=names,
            limit=0.5,
            off_rows=SURE_ROWS,
            message="$signal $value, out of range",
            details={"value": values},
        ),
    ]


def stale_rules(model: Model) -> list[AlarmRule]:
    """For a signal that falls silent while its device goes on. The agent watches for a silent device."""
    if model.timing.events:
        return []
    return [
        AlarmRule(
            name="stale",
            reads="ages",
            signals=[signal.name for signal in model.inputs],
            limit=[max(STALE_HOLDS * signal.hold, SHORTEST_SILENCE) for signal in model.inputs],
            on_rows=SURE_ROWS,
            message="$signal has had no valid reading for $duration",
            details={"duration": "ages"},
        )
    ]
