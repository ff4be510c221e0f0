"""What is normal for each device, and the chain of stages that judges by it."""

from typing import Any, NamedTuple

from tuyere.kernels import cells_of
from tuyere.stages import Chain, Columns
from tuyere.stages.detector.control_charts import LEVEL, RESIDUAL, ChartSettings, Scaling, control_charts_spec
from tuyere.stages.detector.pooling import pooling_spec
from tuyere.stages.detector.regression import RegressionSettings, regression_spec
from tuyere.stages.detector.sensor_checks import SensorSettings, sensor_checks_spec


class Profile(NamedTuple):
    """Arrays, or arrays of records. The stages' kernels give their shapes."""

    sensors: Any  # Sensor
    bias: Any
    terms: Any
    weights: Any
    modes: Any
    charts: Any  # ChartLimits
    joint: Any  # JointLimits


class DetectorColumns(NamedTuple):
    checked: Columns
    expected: Columns
    charted: Columns
    pooled: Columns


class Detector(NamedTuple):
    profiles: Profile  # each array has a first axis for the devices
    settings: SensorSettings
    daily: bool
    stale_after: float = 0.0

    def add_to(self, chain: Chain, signals: Columns, traced: bool = False) -> DetectorColumns:
        """If it is `traced`, the stages also write what training needs to see."""
        profiles = self.profiles
        spreads = cells_of(profiles.charts.spread)
        checked = chain.add(sensor_checks_spec(self.settings, profiles.sensors, spreads[:, LEVEL]), signals)

        arrays = {name: getattr(profiles, name) for name in ("bias", "terms", "weights", "modes")}
        arrays["spreads"] = spreads[:, RESIDUAL]
        expected = chain.add(regression_spec(RegressionSettings(self.daily, traced), **arrays), checked)

        scalings = Scaling.zeros(*profiles.bias.shape)
        scalings.centre = profiles.sensors.centre
        scalings.scale = profiles.sensors.scale
        scalings.predicted = profiles.terms[..., 0] >= 0
        charts = control_charts_spec(ChartSettings(self.stale_after, traced), profiles.charts, scalings)
        charted = chain.add(charts, checked, expected["level"])["charted"]

        return DetectorColumns(checked, expected, charted, chain.add(pooling_spec(profiles.joint), charted))
