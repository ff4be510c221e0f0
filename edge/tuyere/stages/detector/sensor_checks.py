"""Standardises each signal by its device's profile, and finds sensors that are stuck or out of range.

A standardised reading is a *level*: deviations from the signal's mean in training. The later stages work on
levels, so that one predictor can serve devices that run at different points.
"""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta

from tuyere.block import Floats
from tuyere.kernels import F64, Array, Record, inline, kernel
from tuyere.model import StageSpec
from tuyere.quality import NOT_RUNNING
from tuyere.stages import Stage, StageSettings, Step, stage_spec
from tuyere.stages.detector.baseline import Baseline, Spread, adjusted, learn
from tuyere.stages.detector.context import PAUSE, DetectorStage, RowContext, clip, profile_of
from tuyere.stages.live_baseline import LiveBaseline

LEAST_WARM_ROWS = 200
SAMPLES = 144  # a day, at most, so that what changes by the day costs fast readings little
NEAR = 0.75  # of the way to the edge of its learnt range; a signal must come back inside this to clear
WIDENING_DAYS = 3.0  # in which the range that has been seen grows to where a signal stays
NARROWING_DAYS = 90.0
RESTING_MARGIN = 4.0  # on a run of one value that ended by itself, as at the end of a sensor's scale
MOST_RESTING = 10.0  # times the run that meant stuck in training
RESTING_DAYS = 4.0  # stuck where it rested in training, after which it is believed, as of a valve in summer


class Sensor(Record):
    """What is normal for one signal of one device. A limit that does not apply is NaN."""

    centre: float
    scale: float
    low: float  # its learnt range, as levels
    high: float
    least: float  # what is possible, in its own unit
    most: float
    doubt_rows: float  # repeats of one value that are unusual
    stuck_rows: float  # and that mean stuck
    resting: Array[F64, 2]  # the values at which it rests, in its own unit
    resting_rows: float  # repeats of those that mean stuck
    seen_low: float  # its range in training, as levels
    seen_high: float
    turn: float  # an angle's full circle, in its own unit


class Repeats(Record):
    value: float
    rows: float
    seconds: float
    rest: float  # a value at which it was stuck, and which it then left
    resting_rows: float


class Widening(Record):
    """Of a signal's ranges, in levels."""

    down: float
    up: float


class SensorState(Record):
    profile: float
    warm_rows: float
    last_gap: float
    stopped: float  # seconds
    days: float  # the part of a day that has passed
    unsampled: float  # days
    widenings: Array[Widening, "signals"]
    repeats: Array[Repeats, "signals"]
    baselines: Array[Baseline, "signals"]


class Checked(Record):
    context: RowContext
    level: Array[F64, "signals"]  # NaN if it is missing; infinite if its sensor is at fault, or not running
    adjusted: Array[F64, "signals"]  # the same, by a new device's baseline; NaN while that is being learnt
    gain: Array[F64, "signals"]  # of that baseline: 1 for a trained device, 0 until it is known
    frozen: Array[F64, "signals"]  # it has repeated one value for unusually long
    trusted: Array[F64, "signals"]  # the level if it may help to predict others, else NaN
    stuck: Array[F64, "signals"]  # the seconds for which it has been, else 0
    at_rest: Array[F64, "signals"]  # it was stuck, and is now believed
    outside: Array[F64, "signals"]  # its range: 1; near the edge: 0.5
    beyond: Array[F64, "signals"]  # how far its level lies outside all that has been seen


@inline
def standardised(sensor: Sensor, value: float) -> float:
    apart = value - sensor.centre
    if sensor.turn > 0:
        apart -= sensor.turn * math.floor(clip(apart / sensor.turn, 1e15) + 0.5)
    return clip(apart / sensor.scale, 1e30)


@inline
def check_range(sensor: Sensor, widening: Widening, place: float, days: float) -> tuple[float, float]:
    """Gives `outside` and `beyond`. The ranges follow a signal that stays outside, as with the seasons."""
    low = sensor.low - widening.down
    high = sensor.high + widening.up
    outside = 0.0
    if place < NEAR * low or place > NEAR * high:
        outside = 1.0 if place < low or place > high else 0.5
    below = sensor.seen_low - widening.down - place
    above = place - sensor.seen_high - widening.up
    if below > 0:
        widening.down += below * days / WIDENING_DAYS
        return outside, below
    if above > 0:
        widening.up += above * days / WIDENING_DAYS
        return outside, above
    return outside, 0.0


@inline
def rests_at(sensor: Sensor, value: float) -> bool:
    return bool(value == sensor.resting[0] or value == sensor.resting[1])


@inline
def longest_run(sensor: Sensor, repeats: Repeats) -> float:
    """The repeats of its present value that mean stuck."""
    trained = sensor.resting_rows if rests_at(sensor, repeats.value) else sensor.stuck_rows
    learnt = repeats.resting_rows if repeats.value == repeats.rest else 0.0
    return learnt if learnt > trained else trained


@inline
def is_at_rest(repeats: Repeats) -> bool:
    return repeats.resting_rows == math.inf


@inline
def is_stuck(sensor: Sensor, repeats: Repeats, value: float, context: RowContext) -> bool:
    """A detector that adapts learns how long a sensor may rest at a value."""
    if value != repeats.value:
        if is_at_rest(repeats) or (context.days and repeats.rows >= longest_run(sensor, repeats)):
            most = math.inf if rests_at(sensor, repeats.value) else MOST_RESTING * sensor.stuck_rows
            repeats.rest = repeats.value
            repeats.resting_rows = min(RESTING_MARGIN * repeats.rows, most)
        repeats.value = value
        repeats.rows = repeats.seconds = 0.0
        return False
    repeats.rows += 1
    repeats.seconds += context.seconds
    overdue = repeats.rows - longest_run(sensor, repeats)
    if rests_at(sensor, value) and overdue * context.days > RESTING_DAYS:
        repeats.rest = value
        repeats.resting_rows = math.inf  # until it moves
        return False
    return overdue >= 0


@inline
def check_sensor(sensor: Sensor, own: SensorState, j: int, value: float, checked: Checked) -> float:
    """Writes `frozen`, `stuck`, `outside` and `beyond` for a reading, and gives its level."""
    repeats = own.repeats[j]
    stuck = is_stuck(sensor, repeats, value, checked.context)
    checked.stuck[j] = repeats.seconds if stuck else 0.0
    checked.frozen[j] = stuck if rests_at(sensor, value) else repeats.rows >= sensor.doubt_rows

    level = standardised(sensor, value)
    place = adjusted(own.baselines[j], level) if own.warm_rows else level
    impossible = value < sensor.least or value > sensor.most
    days = 0.0 if stuck or impossible else checked.context.days
    outside, checked.beyond[j] = check_range(sensor, own.widenings[j], place, days)
    checked.outside[j] = 1.0 if impossible else outside
    return math.inf if stuck or impossible else level


@inline
def count_days(own: SensorState, context: RowContext, step: Step, day: float) -> None:
    """Only running time counts, so that a stop neither teaches nor makes forget."""
    context.days = min(context.seconds / day, 1.0) if day and step.quality != NOT_RUNNING else 0.0
    own.unsampled += context.days
    context.sample = own.unsampled if own.unsampled * SAMPLES > 0.99 else 0.0
    own.unsampled -= context.sample
    own.days += context.days
    context.day_ends = own.days >= 1 - 1e-9
    if context.day_ends:
        own.days -= 1
        for widening in own.widenings:
            widening.down *= 1 - 1 / NARROWING_DAYS
            widening.up *= 1 - 1 / NARROWING_DAYS


@kernel
def check_sensors(
    sensors: Array[Sensor, "profiles signals"],
    spreads: Array[Spread, "profiles signals"],
    period: float,
    independent: int,
    day: float,
    state: Array[SensorState, "slots"],
    steps: Array[Step, "rows"],
    values: Array[F64, "rows signals"],
    out: Array[Checked, "rows"],
) -> None:
    for row, step in enumerate(steps):
        own = state[step.slot]
        checked = out[row]
        context = checked.context
        pause = PAUSE * max(period, own.last_gap)
        own.last_gap = step.gap
        context.profile = own.profile
        context.warm_rows = own.warm_rows
        context.warming = context.subsiding = False
        context.independent = independent
        context.afresh = independent != 0 or own.stopped + step.gap > pause  # training sees a stop as a gap
        own.stopped = own.stopped + step.gap if step.quality == NOT_RUNNING else 0.0
        context.seconds = min(step.gap, pause)
        count_days(own, context, step, day)
        profile = profile_of(context, len(sensors))
        for j, value in enumerate(values[row]):
            sensor = sensors[profile, j]
            if math.isnan(value):
                level = checked.stuck[j] = checked.outside[j] = math.nan
                checked.frozen[j] = checked.beyond[j] = 0.0
            else:
                level = check_sensor(sensor, own, j, value, checked)
            checked.at_rest[j] = is_at_rest(own.repeats[j])
            if step.quality == NOT_RUNNING:
                level = math.inf
            trusted = level < math.inf and checked.outside[j] < 1 and not checked.frozen[j]
            checked.trusted[j] = level if trusted else math.nan
            checked.level[j] = checked.adjusted[j] = level
            checked.gain[j] = 1.0
            if own.warm_rows:
                baseline = own.baselines[j]
                checked.adjusted[j] = adjusted(baseline, level)
                if baseline.gain == 0 and math.isfinite(level):
                    context.warming = True
                learn(baseline, spreads[profile, j], level, own.warm_rows)
                checked.gain[j] = baseline.gain


class SensorSettings(StageSettings):
    signals: list[str]  # the names of the columns that it reads
    devices: list[str]  # one for each profile; "" if training did not name its device
    template: Annotated[int, Meta(ge=0)]  # the profile that a new device adapts; it may follow the devices'
    period: Annotated[float, Meta(gt=0)]
    independent: bool = False  # rows are unrelated
    warm_rows: Annotated[int, Meta(ge=2, le=2**53)] = LEAST_WARM_ROWS
    day: Annotated[float, Meta(ge=0)] = 0.0  # the seconds after which it adapts; 0 for never


class SensorChecks(DetectorStage):
    settings: SensorSettings
    learns_baselines = True

    def load(self) -> None:
        self._profiles = {name: index for index, name in enumerate(self.settings.devices)}
        profiles = max(len(self.settings.devices), self.settings.template + 1)
        self.bind_profiles(check_sensors, {"profiles": profiles})
        self.require(len(self.settings.signals) == self.in_width, "it does not name each of its signals")

    def has_profile(self, device: str) -> bool:
        return device in self._profiles

    def baseline(self, device: str, states: Sequence[tuple[Stage, Floats]]) -> LiveBaseline | None:
        from tuyere.stages.detector.device_baseline import DetectorBaseline  # which imports this module

        return DetectorBaseline.of(device, states)

    def initial_state(self, device: str | None) -> Floats:
        """Any device may be the one that training did not name."""
        nameless = 0 if self.settings.devices == [""] else None
        profile = None if device is None else self._profiles.get(device, nameless)
        state = np.zeros(self.state_width)
        own = self.view("state", state)
        own.repeats.value = np.nan
        own.profile = self.settings.template if profile is None else profile
        own.warm_rows = self.settings.warm_rows if profile is None else 0
        return state


def sensor_checks_spec(settings: SensorSettings, sensors: np.ndarray, spreads: np.ndarray) -> StageSpec:
    return stage_spec("sensor-checks", settings, sensors=sensors, spreads=spreads)
