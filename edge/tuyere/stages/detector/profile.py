"""What is normal for each device, and the chain of stages that judges by it."""

from typing import Any, NamedTuple, Protocol

from tuyere.kernels import cells_of
from tuyere.model import StageSpec
from tuyere.stages import Columns
from tuyere.stages.detector.control_charts import LEVEL, RESIDUAL, ChartSettings, Scaling, control_charts_spec
from tuyere.stages.detector.pooling import pooling_spec
from tuyere.stages.detector.regression import RegressionSettings, regression_spec
from tuyere.stages.detector.sensor_checks import SensorSettings, sensor_checks_spec
from tuyere.stages.detector.trial import trial_spec


class Profiles(NamedTuple):
    """Arrays, or arrays of records, with an entry for each profile. The stages' kernels give their shapes."""

    sensors: Any  # Sensor
    bias: Any
    terms: Any
    weights: Any
    modes: Any
    charts: Any  # ChartLimits
    joint: Any  # JointLimits


class Detector(NamedTuple):
    """The columns that its stages write."""

    checked: Columns
    charted: Columns
    pooled: Columns
    outside: Columns  # for the alarm on each signal's range


class Builder(Protocol):
    def add(self, spec: StageSpec, *reads: Columns, writes: str = "") -> Columns: ...


def add_detector(
    builder: Builder,
    signals: Columns,
    profiles: Profiles,
    settings: SensorSettings,
    daily: bool,
    stale_after: float,
) -> Detector:
    spreads = cells_of(profiles.charts.spread)
    checked = builder.add(sensor_checks_spec(settings, profiles.sensors, spreads[:, LEVEL]), signals)

    regression = profiles.bias, profiles.terms, profiles.weights, profiles.modes, spreads[:, RESIDUAL]
    expected = builder.add(regression_spec(RegressionSettings(daily), *regression), checked)

    scalings = Scaling.zeros(*profiles.bias.shape)
    scalings.centre = profiles.sensors.centre
    scalings.scale = profiles.sensors.scale
    scalings.predicted = profiles.terms[..., 0] >= 0
    charts = control_charts_spec(ChartSettings(stale_after), profiles.charts, scalings)
    charted = builder.add(charts, checked, expected["level"])["charted"]

    if settings.devices == [""]:
        tried = builder.add(trial_spec(profiles.joint), charted, checked["outside"], writes="pooling")
        return Detector(checked, charted, tried["pooled"], tried["outside"])
    pooled = builder.add(pooling_spec(profiles.joint), charted)
    return Detector(checked, charted, pooled, checked["outside"])
