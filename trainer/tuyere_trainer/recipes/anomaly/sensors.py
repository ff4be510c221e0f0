"""Faults of a sensor rather than of the process: stale, stuck and out of range."""

import re
from collections.abc import Sequence

import numpy as np

from tuyere.block import Floats, number_of
from tuyere.errors import TuyereError
from tuyere.kernels import bank, tracks
from tuyere.model import AlarmRule, Model, StageSpec
from tuyere.registry import either
from tuyere.stages.detector.bank import Layout, Profile, reference
from tuyere_trainer.recipes.anomaly.signals import Watched
from tuyere_trainer.recipes.inputs import SHORTEST_SILENCE
from tuyere_trainer.tables import Recording

RANGE_SPANS = 3  # a reading this many training ranges beyond that range is out of range
RANGE_LIMITS = 2  # but for one that wanders, no fewer than this many of its limits
STUCK_RUNS, LEAST_STUCK = 4, 20  # times the longest run of one value in training, and rows
USUAL_SHARE = 0.95  # of rows; in a longer run than theirs, a signal is kept out of relations
STUCK_HOLDS, STALE_HOLDS = 1.5, 2  # times as long as a reading stands
SURE_ROWS = 3  # before a sensor's alarm clears, or a late signal is called stale


def _parse_ranges(texts: Sequence[str], names: Sequence[str]) -> Floats:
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


class Sensors:
    """The sensors of the numeric signals, which come first among those watched.

    `horizon` is the number of rows to a false alarm.
    """

    def __init__(self, model: Model, watched: Watched, ranges: Sequence[str], horizon: float) -> None:
        self.horizon, self._names = horizon, watched.names[: watched.numeric]
        self._width, self._matrix = len(watched.names), watched.matrix
        self._ranges, self._ordered = _parse_ranges(ranges, self._names), not model.timing.events
        surely_stale = max(_stale_limits(model)) + (SURE_ROWS + 1) * (model.timing.period or 1.0)
        self.stale_after = surely_stale if self._ordered else 0.0
        # A reading that is held for want of a new one is going stale, not stuck.
        held = {signal.name: signal.hold / (model.timing.period or 1.0) for signal in model.inputs}
        self._least_stuck = [max(STUCK_HOLDS * held.get(name, 0), LEAST_STUCK) for name in self._names]

    def drop_impossible(self, values: Floats) -> None:
        """What lies outside a `--range` is not to be learnt."""
        numeric, (least, most) = values[:, : len(self._names)], self._ranges.T
        numeric[(numeric < least) | (numeric > most)] = np.nan

    def limit(self, profile: Profile, values: Floats) -> None:
        """Complete a device's profile, from rows of sound readings."""
        count = len(self._names)
        signals, values = profile.signals[:count], values[:, :count]
        edges = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
        low, high = (edges - signals[:, bank.CENTRE]) / signals[:, bank.SCALE]
        gain = np.minimum(profile.series[:count, tracks.NOW], profile.falls[:count, tracks.NOW])
        margin = np.maximum(RANGE_SPANS * (high - low), RANGE_LIMITS / gain)
        margin[~np.isnan(self._ranges[:, 0])] = np.nan
        signals[:, bank.LOW], signals[:, bank.HIGH] = low - margin, high + margin
        signals[:, [bank.LEAST, bank.MOST]] = self._ranges
        if self._ordered:
            for signal, column, least in zip(signals, values.T, self._least_stuck, strict=True):
                doubt, stuck = _repeat_limits(column[~np.isnan(column)], self.horizon * count)
                signal[bank.DOUBT_ROWS], signal[bank.STUCK_ROWS] = doubt, np.maximum(stuck, least)

    def add_alarms(self, model: Model, recording: Recording) -> None:
        count, layout = len(self._names), Layout(self._width)
        stuck, values = reference(layout.stuck, count), f"{self._matrix}[0:{count}]"
        if count:
            outside = AlarmRule(
                name="out-of-range",
                reads=reference(layout.outside, count),
                signals=self._names,
                limit=0.5,
                deadband=0.25 if self._ordered else 0.0,
                off_rows=SURE_ROWS if self._ordered else 1,
                message="$signal $value, out of range",
                details={"value": values},
            )
            model.alarms.append(outside)
        if count and self._ordered:
            frozen = AlarmRule(
                name="stuck",
                reads=stuck,
                signals=self._names,
                limit=0.0,
                message="$signal stuck at $value, for $duration",
                details={"value": values, "duration": stuck},
            )
            model.alarms.append(frozen)
        if self._ordered:
            _add_stale(model, recording)


def _repeat_limits(readings: Floats, horizon: float) -> tuple[float, float]:
    """The repeats of one value that are unusual, and those that mean stuck. A switch may rest for ever."""
    if not len(readings) or ((readings == readings.min()) | (readings == readings.max())).all():
        return np.nan, np.nan
    edges = np.flatnonzero(np.concatenate([[True], readings[1:] != readings[:-1], [True]]))
    runs = np.sort(edges[1:] - edges[:-1])
    by_chance = np.log(horizon) / -np.log(max(1 - len(runs) / len(readings), 1e-9))
    unusual = runs[runs.cumsum().searchsorted(USUAL_SHARE * (len(readings) - 1) + 1)]
    return float(unusual), float(max(STUCK_RUNS * runs.max(), 2 * by_chance))


def _stale_limits(model: Model) -> list[float]:
    return [max(STALE_HOLDS * signal.hold, SHORTEST_SILENCE) for signal in model.inputs]


def _add_stale(model: Model, recording: Recording) -> None:
    """For a signal that falls silent while its device goes on. The agent watches for a silent device."""
    ages, names, count = "ages", [signal.name for signal in model.inputs], len(recording.devices)
    readings = [np.bincount(recording.device, ~np.isnan(recording.column(name)), count) for name in names]
    if not np.all(readings):
        ages, has = "due", np.column_stack(readings).astype(bool).astype(float)
        settings = {"devices": recording.devices}
        model.stages.append(
            StageSpec(kind="equipped", reads=["ages"], writes=ages, settings=settings, arrays={"has": has})
        )
    stale = AlarmRule(
        name="stale",
        reads=ages,
        signals=names,
        limit=_stale_limits(model),
        on_rows=SURE_ROWS,
        message="$signal has had no valid reading for $duration",
        details={"duration": ages},
    )
    model.alarms.append(stale)
