"""Faults of a sensor rather than of the process: stale, stuck and out of range."""

import re
from collections.abc import Sequence

import numpy as np

from tuyere.block import Floats, number_of
from tuyere.errors import TuyereError
from tuyere.model import AlarmRule, Model
from tuyere.stages.detector.equipped import equipped_spec
from tuyere.stages.detector.profile import DetectorColumns, Profile
from tuyere.stages.detector.series import LEVEL
from tuyere.stages.signals.gate import running_ages_spec
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.recipes.anomaly.signals import Watched, require_signals
from tuyere_trainer.recipes.reporting import FOR_EVER
from tuyere_trainer.tables import Recording

RANGE_SPANS = 3  # a reading this many training ranges beyond that range is out of range
RANGE_LIMITS = 2  # but for one that wanders, no fewer than this many of its limits
STUCK_RUNS = 4  # times the longest run of one value in training
LEAST_STUCK = 20  # rows
USUAL_SHARE = 0.95  # of rows; in a longer run than theirs, a signal is kept out of residual models
STUCK_HOLDS = 1.5  # times as long as a reading stands
RESTING = 0.01  # of the rows, at 0 or an end of its range, for a signal to rest there
LIVELY = 3  # signals that seldom repeat; if all do at once, it was the logger that froze
SURE_ROWS = 3  # before a sensor's alarm clears, or a late signal is called stale


def _parse_ranges(texts: Sequence[str], names: Sequence[str]) -> Floats:
    """The least and the most that each signal's instrument can read, NaN where the user has not said."""
    ranges = np.full((len(names), 2), np.nan)
    for text in texts:
        match = re.fullmatch(r"\s*`?(.+?)`?\s*=\s*(\S+?)\s*\.\.\s*(\S+)\s*", text)
        if not match or not -np.inf < number_of(match[2]) < number_of(match[3]) < np.inf:
            raise TuyereError(f"--range '{text}' is not a range; write it like 'temperature=-40..125'")
        require_signals("--range", [match[1]], names)
        ranges[names.index(match[1])] = float(match[2]), float(match[3])
    return ranges


class Sensors:
    """The sensors of the numeric signals, which come first among those watched."""

    def __init__(
        self, model: Model, watched: Watched, ranges: Sequence[str], run_length: float, stale: list[float]
    ) -> None:
        """`stale` has the seconds after which each input is."""
        self._run_length = run_length
        self._stale = stale
        self._watched = watched
        self._names = watched.names[: watched.numeric]
        self._least, self._most = _parse_ranges(ranges, self._names).T
        self._ordered = not model.timing.events
        period = model.timing.period or 1.0
        longest = max((each for each in stale if each < FOR_EVER), default=0.0)
        self.stale_after = longest + (SURE_ROWS + 1) * period if self._ordered else 0.0
        # A reading that is held for want of a new one is going stale, not stuck.
        held = {signal.name: signal.hold / period for signal in model.inputs}
        self._least_stuck = [max(STUCK_HOLDS * held.get(name, 0), LEAST_STUCK) for name in self._names]

    def drop_impossible(self, values: Floats) -> None:
        """What lies outside a `--range` is not to be learnt."""
        numeric = values[:, : len(self._names)]
        numeric[(numeric < self._least) | (numeric > self._most)] = np.nan

    def limit(self, profile: Profile, values: Floats) -> None:
        """Complete a device's profile, from rows of sound readings."""
        count = len(self._names)
        sensors = profile.sensors[:count]
        values = values[:, :count]
        low, high = (
            np.array([np.fmin.reduce(values), np.fmax.reduce(values)]) - sensors.centre
        ) / sensors.scale
        gains = profile.charts.median[LEVEL, :count]
        margin = np.maximum(RANGE_SPANS * (high - low), RANGE_LIMITS / np.minimum(gains.rise, gains.fall))
        margin[~np.isnan(self._least) | (sensors.turn > 0) | (low == high)] = np.nan
        sensors.low = low - margin
        sensors.high = high + margin
        sensors.least = self._least
        sensors.most = self._most
        scalings = profile.scalings[:count]
        scalings.least = np.fmax(scalings.least, (self._least - sensors.centre) / sensors.scale)
        scalings.most = np.fmin(scalings.most, (self._most - sensors.centre) / sensors.scale)
        if self._ordered and count:
            run_length = self._run_length * count
            limits = [_repeat_limits(column[~np.isnan(column)], run_length) for column in _thawed(values).T]
            sensors.doubt_rows, stuck_rows, resting_rows, *resting = np.transpose(limits)
            sensors.stuck_rows = np.maximum(stuck_rows, self._least_stuck)
            sensors.resting_rows = np.maximum(resting_rows, sensors.stuck_rows)
            sensors.resting = np.transpose(resting)

    def add_alarms(
        self, builder: ModelBuilder, written: DetectorColumns, recording: Recording, gated: bool
    ) -> None:
        count = len(self._names)
        values = str(self._watched.columns[:count])
        stuck = str(written.checked["stuck"][:count])
        if count:
            outside = AlarmRule(
                name="out-of-range",
                reads=str(written.checked["outside"][:count]),
                signals=self._names,
                limit=0.5,
                deadband=0.25 if self._ordered else 0.0,
                on_delay=builder.model.alarms[0].on_delay,
                off_rows=SURE_ROWS if self._ordered else 1,
                message="$signal $value, out of range",
                details={"value": values},
            )
            builder.model.alarms.append(outside)
        if count and self._ordered:
            frozen = AlarmRule(
                name="stuck",
                reads=stuck,
                signals=self._names,
                limit=0.0,
                message="$signal stuck at $value",
                if_lasted=", for $duration",
                details={"value": values, "duration": stuck},
            )
            builder.model.alarms.append(frozen)
        if self._ordered:
            _add_stale(builder, recording, self._stale, gated)


def _thawed(values: Floats) -> Floats:
    """Without the rows in which the whole logger had frozen."""
    repeats = values[1:] == values[:-1]
    lively = repeats.mean(axis=0) < 0.5
    frozen = np.r_[False, repeats[:, lively].all(axis=1)]
    return values[~frozen] if lively.sum() >= LIVELY and frozen.any() else values


def _stuck_after(runs: np.ndarray, run_length: float) -> float:
    """A long record holds real freezes. So as many of the longest runs as may alarm are passed over."""
    by_chance = np.log(run_length) / -np.log(max(1 - len(runs) / runs.sum(), 1e-9))
    longest = np.sort(runs)[-1 - min(int(runs.sum() / run_length), len(runs) // 2)]
    return float(max(STUCK_RUNS * longest, 2 * by_chance))


def _repeat_limits(readings: Floats, run_length: float) -> list[float]:
    """The repeats that are unusual, that mean stuck, and that do where it rests; then where that is.

    A switch may rest for ever.
    """
    if not len(readings) or ((readings == readings.min()) | (readings == readings.max())).all():
        return [np.nan] * 5
    edges = np.flatnonzero(np.concatenate([[True], readings[1:] != readings[:-1], [True]]))
    runs, of = np.diff(edges), readings[edges[:-1]]
    places = dict.fromkeys([readings.min(), readings.max(), 0.0])  # an idle machine may read a little under 0
    resting = [place for place in places if (runs[of == place] - 1).sum() > RESTING * len(readings)]
    resting = [*resting, np.nan, np.nan][:2]
    rests = (of == resting[0]) | (of == resting[1])
    others = np.sort(runs[~rests])
    unusual = others[others.cumsum().searchsorted(USUAL_SHARE * (others.sum() - 1) + 1)]
    at_rest = _stuck_after(runs[rests], run_length) if rests.any() else 0.0
    return [float(unusual), _stuck_after(others, run_length), at_rest, *resting]


def _add_stale(builder: ModelBuilder, recording: Recording, limits: list[float], gated: bool) -> None:
    """For a signal that falls silent while its device goes on. The agent watches for a silent device."""
    model = builder.model
    names = [signal.name for signal in model.inputs]
    devices = recording.devices
    readings = [
        np.bincount(recording.device, ~np.isnan(recording.column(name)), len(devices)) for name in names
    ]
    ages = builder.ages
    if not np.all(readings):
        ages = builder.add(equipped_spec(devices, np.column_stack(readings) > 0), ages, writes="due")
    if gated:
        ages = builder.add(running_ages_spec(), ages)
    stale = AlarmRule(
        name="stale",
        reads=str(ages),
        signals=names,
        limit=limits,
        on_rows=SURE_ROWS,
        message="$signal has had no valid reading for $duration",
        details={"duration": str(ages)},
    )
    model.alarms.append(stale)
