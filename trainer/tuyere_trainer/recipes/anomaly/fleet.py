"""Fits a profile for each device, and joins them in one detector."""

from copy import deepcopy
from datetime import UTC

import numpy as np
from msgspec.structs import replace

from tuyere.block import Floats, Mask, RowNumbers
from tuyere.errors import TuyereError
from tuyere.kernels import cells_of
from tuyere.model import Model, Timing
from tuyere.model.file import MAX_BYTES
from tuyere.stages.detector.control_charts import LEVEL, ChartLimits
from tuyere.stages.detector.pooling import JointLimits
from tuyere.stages.detector.profile import Detector, Profile
from tuyere.stages.detector.sensor_checks import LEAST_WARM_ROWS, SensorSettings
from tuyere.times import find_zone
from tuyere_trainer.jobs import run_jobs
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.recipes.anomaly.control_limits import autocorrelation_time
from tuyere_trainer.recipes.anomaly.profiles import DeviceRows, fit_profile
from tuyere_trainer.recipes.anomaly.sensors import Sensors
from tuyere_trainer.recipes.anomaly.signals import Watched
from tuyere_trainer.tables import Recording

LEAST_ROWS = 20  # of a device, for a profile of its own
MOST_ROWS = 200_000  # of a device; beyond them, or these cells, a profile is fitted to a sample
MOST_CELLS = 2_000_000
SAMPLE_BLOCKS = 50
WARM_CORRELATION_TIMES = 5
SIGNAL_BYTES = 540  # of a model's file, unpacked, for each signal of each device
DEVICE_BYTES = 200  # and for the device itself
FIT_CELLS = 5000  # a fit's fixed cost, in readings
HEAVY_CELLS = 8_000_000  # the work that repays starting processes


class FleetFitter:
    """All that stays the same while the detector is fitted to one choice of rows or another."""

    def __init__(self, recording: Recording, watched: Watched, timing: Timing, sensors: Sensors) -> None:
        self.recording = recording
        self.watched = watched
        self.period = timing.period or 1.0
        self._timing = timing
        self._sensors = sensors
        most = MAX_BYTES // (DEVICE_BYTES + SIGNAL_BYTES * len(watched.names))
        if len(recording.devices) > most:
            raise TuyereError(
                f"one model holds at most {most:,} devices with {len(watched.names):,} signals; "
                "train on part of the devices at a time"
            )
        self._rows = Groups(recording.device, watched.judged).members()
        resolutions = _resolutions(watched.values, list(self._rows.values()))
        self._resolution = dict(zip(self._rows, resolutions, strict=True))

    def fit(self, normal: Mask, sound: Mask | None = None) -> tuple[Detector, Mask]:
        """Also gives the rows that looked like faults, and were left out.

        `sound` are the rows whose readings a working sensor may give, if they are more than the normal.
        """
        signals = len(self.watched.names)
        samples = {
            device: _sample(own[normal[own]], min(MOST_CELLS // signals, MOST_ROWS))
            for device, own in self._rows.items()
            if normal[own].sum() >= LEAST_ROWS
        }
        if not samples:
            raise TuyereError(f"no device has {LEAST_ROWS} rows of normal running; train on a longer record")
        heavy = sum(len(rows) * signals + FIT_CELLS for rows in samples.values()) > HEAVY_CELLS
        jobs = ((self._device_rows(device, rows),) for device, rows in samples.items())
        found = run_jobs(fit_profile, jobs, "devices", heavy=heavy, total=len(samples))
        profiles = []
        faulty = np.zeros(len(normal), bool)
        for (device, rows), (profile, left_out) in zip(samples.items(), found, strict=True):
            faulty[rows] = left_out
            own = self._rows[device]
            readings = own[normal[own] & ~faulty[own] if sound is None else sound[own]]
            self._sensors.limit(profile, self.watched.values[readings])
            profiles.append(profile)

        template = _typical(profiles)
        warm_rows = self._warm_rows(profiles[template], list(samples.values())[template])
        if completed := _completed(profiles[template], profiles):
            template = len(profiles)
            profiles.append(completed)
        names = [self.recording.devices[device] for device in samples]
        settings = SensorSettings(
            self.watched.names, names, template, self.period, self._timing.events, warm_rows
        )
        stacked = Profile(*(np.stack(arrays).view(type(arrays[0])) for arrays in zip(*profiles, strict=True)))
        return Detector(stacked, settings, _follows_the_day(stacked), self._sensors.stale_after), faulty

    def _warm_rows(self, template: Profile, rows: RowNumbers) -> int:
        """Long enough for the slowest signal to show its range, but no longer than a day."""
        day = 86_400 / self.period
        slowest = WARM_CORRELATION_TIMES * autocorrelation_time(self.watched.values[rows]).max()
        needed = day if _follows_the_day(template) else min(slowest, len(rows) / 2, day)
        return int(max(needed, LEAST_WARM_ROWS))

    def _device_rows(self, device: int, rows: RowNumbers) -> DeviceRows:
        zone = find_zone(self._timing.zone) if self._timing.zone and self.recording.clock == "utc" else UTC
        return DeviceRows(
            self.recording.time[rows],
            self.watched.values[rows],
            self._resolution[device],
            self.period,
            self._sensors.run_length,
            independent=self._timing.events,
            zone=zone if self.recording.dated else None,
        )


def _resolutions(values: Floats, devices: list[RowNumbers]) -> Floats:
    """The smallest step between two readings, for each signal of each device.

    A signal that never moved takes the step of other devices, or else must move by a little.
    """
    steps, size = np.empty((2, len(devices), values.shape[1]))
    for device, rows in enumerate(devices):
        ordered = np.sort(values[rows], axis=0)
        size[device] = np.nan_to_num(np.abs(ordered[0]))
        apart = np.diff(ordered, axis=0)
        steps[device] = apart.min(axis=0, where=apart > 0, initial=np.inf)
    finest = steps.min(axis=0, initial=np.inf)
    borrowed = np.where(finest < np.inf, finest, np.where(size > 0, 1e-3 * size, 0.1))
    return np.where(steps < np.inf, steps, borrowed)


def _sample(rows: RowNumbers, most: int) -> RowNumbers:
    """Unbroken blocks, spread over the whole record."""
    if len(rows) <= most:
        return rows
    return np.concatenate([block[: most // SAMPLE_BLOCKS] for block in np.array_split(rows, SAMPLE_BLOCKS)])


def _follows_the_day(profile: Profile) -> bool:
    return bool((profile.terms >= 2 * profile.bias.shape[-1]).any())


def _typical(profiles: list[Profile]) -> int:
    """Of those that have the most signals, the one whose deviations are nearest to the usual."""
    scales = np.log([profile.sensors.scale for profile in profiles])
    lacking = np.isnan([profile.sensors.centre for profile in profiles]).sum(axis=1)
    return int(np.lexsort([np.abs(scales - np.median(scales, axis=0)).sum(axis=1), lacking])[0])


def _completed(template: Profile, profiles: list[Profile]) -> Profile | None:
    """With the levels of the signals that only other devices have, for a new device of their kind."""
    has = ~np.isnan([profile.sensors.centre for profile in profiles])
    lacking = np.flatnonzero(np.isnan(template.sensors.centre) & has.any(axis=0))
    if not len(lacking):
        return None
    whole = deepcopy(template)
    for j in lacking:
        donor = profiles[has[:, j].argmax()]
        whole.sensors[j] = donor.sensors[j]
        whole.charts[LEVEL, j] = donor.charts[LEVEL, j]
    # The joint charts were measured on the template's own signals.
    whole.joint.weights[LEVEL, lacking] = 0
    whole.joint.gain.mean_jump = 0
    return whole


def widened(model: Model, factor: float) -> Model:
    """The same detector with every control limit this many times as wide."""
    stages = {spec.writes: spec for spec in model.stages}
    charts = ChartLimits.view(stages["control-charts"].arrays["limits"].copy())
    for gains in (charts.median, charts.ewma, charts.forecast_error):
        gains.rise /= factor
        gains.fall /= factor
    charts.activity /= factor
    joint = JointLimits.view(stages["pooling"].arrays["limits"].copy(), signals=charts.shape[-1])
    joint.gain.mean_jump /= factor
    joint.gain.sum_of_squares /= factor
    for name, limits in (("control-charts", charts), ("pooling", joint)):
        stages[name] = replace(stages[name], arrays=stages[name].arrays | {"limits": cells_of(limits)})
    return replace(model, stages=list(stages.values()))
