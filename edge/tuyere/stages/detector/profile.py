"""What is normal for each device, and the chain of stages that judges by it."""

from typing import Any, NamedTuple

import numpy as np

from tuyere.kernels import cells_of
from tuyere.stages import Chain, Columns
from tuyere.stages.detector.control_charts import ChartSettings, control_charts_spec
from tuyere.stages.detector.features import sources_of
from tuyere.stages.detector.pooling import PoolingSettings, pooling_spec
from tuyere.stages.detector.regression import RegressionSettings, regression_spec
from tuyere.stages.detector.sensor_checks import SensorSettings, sensor_checks_spec
from tuyere.stages.detector.series import LEVEL, RESIDUAL


class Profile(NamedTuple):
    """Arrays, or arrays of records. The stages' kernels give their shapes."""

    sensors: Any  # Sensor
    bias: Any
    terms: Any
    weights: Any
    modes: Any
    knots: Any
    schedule_of: Any
    scalings: Any  # Scaling
    charts: Any  # ChartLimits
    rehearsed: Any  # Rehearsed
    joint: Any  # JointLimits


class DetectorColumns(NamedTuple):
    checked: Columns
    expected: Columns
    charts: Columns
    pooled: Columns

    @property
    def charted(self) -> Columns:
        return self.charts["charted"]


class Detector(NamedTuple):
    profiles: Profile  # each array has a first axis for the devices
    schedules: np.ndarray
    sensors: SensorSettings
    regression: RegressionSettings
    charts: ChartSettings

    def add_to(self, chain: Chain, signals: Columns) -> DetectorColumns:
        profiles = self.profiles
        spreads = cells_of(profiles.charts.spread)
        checked = chain.add(sensor_checks_spec(self.sensors, profiles.sensors, spreads[:, LEVEL]), signals)

        names = "bias", "terms", "weights", "modes", "knots", "schedule_of"
        arrays = {name: getattr(profiles, name) for name in names}
        spec = regression_spec(
            self.regression, spreads=spreads[:, RESIDUAL], schedules=self.schedules, **arrays
        )
        expected = chain.add(spec, checked)

        arrays = {"limits": profiles.charts, "rehearsed": profiles.rehearsed, "scalings": profiles.scalings}
        sources = sources_of(profiles.terms if self.regression.adapted else profiles.terms[..., :0])
        charts = chain.add(
            control_charts_spec(self.charts, sources=sources, **arrays), checked, expected["expected"]
        )

        pooling = pooling_spec(PoolingSettings(self.charts.law), profiles.joint)
        return DetectorColumns(checked, expected, charts, chain.add(pooling, charts["charted"]))
