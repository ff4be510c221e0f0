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
NEAR = 0.75  # of the way to the edge of its learnt range; a signal must come back inside this to clear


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


class Repeats(Record):
    value: float
    rows: float
    seconds: float


class SensorState(Record):
    profile: float
    warm_rows: float
    last_gap: float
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
    outside: Array[F64, "signals"]  # its range: 1; near the edge: 0.5


@inline
def check_sensor(sensor: Sensor, own: SensorState, j: int, value: float, checked: Checked) -> float:
    """Writes `stuck` and `outside` for a reading, and gives its level."""
    repeats = own.repeats[j]
    same = value == repeats.value
    repeats.value = value
    repeats.rows = repeats.rows + 1 if same else 0.0
    repeats.seconds = repeats.seconds + checked.context.seconds if same else 0.0
    stuck = repeats.rows >= sensor.stuck_rows
    checked.stuck[j] = repeats.seconds if stuck else 0.0

    level = clip((value - sensor.centre) / sensor.scale, 1e30)
    place = adjusted(own.baselines[j], level) if own.warm_rows else level
    impossible = value < sensor.least or value > sensor.most
    if impossible or place < sensor.low or place > sensor.high:
        checked.outside[j] = 1.0
    elif place < NEAR * sensor.low or place > NEAR * sensor.high:
        checked.outside[j] = 0.5
    else:
        checked.outside[j] = 0.0
    return math.inf if stuck or impossible else level


@kernel
def check_sensors(
    sensors: Array[Sensor, "profiles signals"],
    spreads: Array[Spread, "profiles signals"],
    period: float,
    independent: int,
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
        context.warming = False
        context.independent = independent
        context.afresh = independent != 0 or step.gap > pause
        context.seconds = min(step.gap, pause)
        profile = profile_of(context, len(sensors))
        for j, value in enumerate(values[row]):
            sensor = sensors[profile, j]
            if math.isnan(value):
                level = checked.stuck[j] = checked.outside[j] = math.nan
            else:
                level = check_sensor(sensor, own, j, value, checked)
            frozen = own.repeats[j].rows >= sensor.doubt_rows
            trusted = level < math.inf and checked.outside[j] < 1 and not frozen
            checked.frozen[j] = frozen
            checked.trusted[j] = level if trusted else math.nan
            if step.quality == NOT_RUNNING:
                level = math.inf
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
