"""Fits a profile for each device, and joins them in one detector."""

from copy import deepcopy
from datetime import UTC

import numpy as np
from msgspec.structs import replace

from tuyere.block import Floats, Mask, RowNumbers
from tuyere.errors import TuyereError
from tuyere.model import Model, Timing
from tuyere.model.file import MAX_BYTES
from tuyere.stages.detector.adaptive_limits import LawSettings
from tuyere.stages.detector.control_charts import ChartSettings
from tuyere.stages.detector.features import (
    EXTRAS,
    KNOTS,
    SCHEDULE,
    WAVES,
    first_extra,
    no_schedules,
    sources_of,
)
from tuyere.stages.detector.profile import Detector, Profile
from tuyere.stages.detector.regression import RegressionSettings
from tuyere.stages.detector.sensor_checks import LEAST_WARM_ROWS, SensorSettings
from tuyere.stages.detector.series import LEVEL
from tuyere.stages.steps import DAY
from tuyere.times import find_zone
from tuyere_trainer.jobs import run_jobs
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.recipes.anomaly.control_limits import autocorrelation_time
from tuyere_trainer.recipes.anomaly.profiles import Fitted, fit_profile
from tuyere_trainer.recipes.anomaly.sensors import Sensors
from tuyere_trainer.recipes.anomaly.signals import Watched
from tuyere_trainer.recipes.anomaly.tracing import DeviceRows, Manner
from tuyere_trainer.tables import Recording

TAIL = 2.9  # of the limits' law, for one false alarm a day in one signal
TAIL_POWER = 0.3  # by which it grows with the days to one; real peaks have heavier tails than Gumbel's
ROWS_A_DAY = 12  # at least; with slower readings, the detector's day is longer
SUMMER_TIME = 3600.0  # seconds
SMALL_WHOLE = 10  # a constant that is a whole number below this may be a state
SPELL_RESOLUTION = 0.2  # of its logarithm; however steady a cycle, so small a change does not matter
LEAST_ROWS = 20  # of a device, for a profile of its own
MOST_ROWS = 200_000  # of a device; beyond them, or these cells, a profile is fitted to a sample
MOST_CELLS = 2_000_000
SAMPLE_BLOCKS = 50
WARM_CORRELATION_TIMES = 5
SIGNAL_BYTES = 1200  # of a model's file, unpacked, for each signal of each device; at most, but for schedules
DEVICE_BYTES = 400  # and for the device itself
FIT_CELLS = 5000  # a fit's fixed cost, in readings
HEAVY_CELLS = 8_000_000  # the work that repays starting processes


def manner_of(recording: Recording, timing: Timing, run_length: float, signals: int, adapts: bool) -> Manner:
    period = timing.period or 1.0
    zone = find_zone(timing.zone) if timing.zone and recording.clock == "utc" else UTC
    slack = SUMMER_TIME if recording.clock == "utc" and not recording.options.zone else 0.0
    day = max(DAY, ROWS_A_DAY * period)
    tail = TAIL * (run_length * period / day * signals) ** TAIL_POWER  # the signals share the false alarms
    return Manner(
        period, run_length, timing.events, zone if recording.dated else None, slack, day * adapts, tail
    )


class FleetFitter:
    """All that stays the same while the detector is fitted to one choice of rows or another.

    The `included` rows are never taken for faults.
    """

    def __init__(
        self, recording: Recording, watched: Watched, manner: Manner, sensors: Sensors, included: Mask
    ) -> None:
        self.recording = recording
        self.watched = watched
        self.period = manner.period
        self._manner = manner
        self._sensors = sensors
        self._included = included
        most = MAX_BYTES // (DEVICE_BYTES + SIGNAL_BYTES * len(watched.names))
        if len(recording.devices) > most:
            raise TuyereError(
                f"one model holds at most {most:,} devices with {len(watched.names):,} signals; "
                "train on part of the devices at a time"
            )
        self._rows = Groups(recording.device, watched.judged).members()
        resolutions = _resolutions(watched.values, list(self._rows.values()))
        resolutions[:, len(watched.names) - len(watched.spells) :] = SPELL_RESOLUTION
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
        fits = list(found)
        faulty = np.zeros(len(normal), bool)
        for (device, rows), fitted in zip(samples.items(), fits, strict=True):
            faulty[rows] = fitted.faulty
            own = self._rows[device]
            readings = own[normal[own] & ~faulty[own] if sound is None else sound[own]]
            self._sensors.limit(fitted.profile, self.watched.values[readings])

        profiles, schedules = _in_one_form(fits)
        template = _typical(profiles)
        warm_rows = self._warm_rows(profiles[template], list(samples.values())[template])
        if completed := _completed(profiles[template], profiles):
            template = len(profiles)
            profiles.append(completed)
        names = [self.recording.devices[device] for device in samples]
        stacked = Profile(*(np.stack(arrays).view(type(arrays[0])) for arrays in zip(*profiles, strict=True)))
        if not stacked.rehearsed.days.any():
            stacked = stacked._replace(rehearsed=stacked.rehearsed[:1])
        manner = self._manner
        corrected = bool(manner.day and (stacked.terms >= 0).any())
        detector = Detector(
            stacked,
            schedules,
            SensorSettings(
                self.watched.names, names, template, self.period, manner.independent, warm_rows, manner.day
            ),
            RegressionSettings(_follows_the_day(stacked), self.period, manner.slack, adapted=corrected),
            ChartSettings(self._sensors.stale_after, LawSettings(manner.tail), prompt=True),
        )
        return detector, faulty

    def _warm_rows(self, template: Profile, rows: RowNumbers) -> int:
        """Long enough for the slowest signal to show its range, but no longer than a day."""
        day = 86_400 / self.period
        slowest = WARM_CORRELATION_TIMES * autocorrelation_time(self.watched.values[rows]).max()
        needed = day if _follows_the_day(template) else min(slowest, len(rows) / 2, day)
        return int(max(needed, LEAST_WARM_ROWS))

    def _device_rows(self, device: int, rows: RowNumbers) -> DeviceRows:
        time, values = self.recording.time[rows], self.watched.values[rows]
        resolution = self._resolution[device]
        turns, spells = self.watched.turns, len(self.watched.spells)
        return DeviceRows(time, values, resolution, turns, spells, self._included[rows], self._manner)


def _in_one_form(fits: list[Fitted]) -> tuple[list[Profile], np.ndarray]:
    """With no more terms or features than some device uses, and with one table of all their schedules."""
    signals = len(fits[0].profile.bias)
    terms = max(max(int((fitted.profile.terms >= 0).sum(axis=1).max()) for fitted in fits), 1)
    rich = signals * any((fitted.profile.terms >= first_extra(signals)).any() for fitted in fits)
    profiles = []
    schedules: list[np.ndarray] = []
    for profile, own, _ in fits:
        knots = np.full((rich, KNOTS), np.nan)
        bent = sources_of(profile.terms)[profile.terms >= first_extra(signals)]
        knots[bent[bent >= 0]] = profile.knots[bent[bent >= 0]]
        schedule_of = np.full(rich, -1, np.int32)
        scheduled = first_extra(signals) + SCHEDULE + EXTRAS * np.arange(signals)
        for j in np.flatnonzero((profile.terms == scheduled[:, None]).any(axis=1)):
            schedule_of[j] = len(schedules)
            schedules.append(own[profile.schedule_of[j]])
        trimmed = {"terms": profile.terms[:, :terms], "weights": profile.weights[:, :terms]}
        profiles.append(profile._replace(knots=knots, schedule_of=schedule_of, **trimmed))
    return profiles, np.stack(schedules) if schedules else no_schedules()


def _least_change(constant: float) -> float:
    """As a resolution: enough that one count is nothing, but a switch that turns is an alarm."""
    if constant == round(constant) and constant < SMALL_WHOLE:
        return 0.3
    decimals = len(np.format_float_positional(constant, 6, fractional=False, trim="-").partition(".")[2])
    return max(3 * 10.0**-decimals, 0.01 * constant)


def _resolutions(values: Floats, devices: list[RowNumbers]) -> Floats:
    """The smallest step between two readings, for each signal of each device.

    A signal that never moved takes the step of other devices, or else must move by a few counts.
    """
    steps, size = np.empty((2, len(devices), values.shape[1]))
    for device, rows in enumerate(devices):
        ordered = np.sort(values[rows], axis=0)
        size[device] = np.nan_to_num(np.abs(ordered[0]))
        apart = np.diff(ordered, axis=0)
        steps[device] = apart.min(axis=0, where=apart > 0, initial=np.inf)
    finest = steps.min(axis=0, initial=np.inf)
    steps = np.where(steps < np.inf, steps, finest)
    steps[steps == np.inf] = [_least_change(each) for each in size[steps == np.inf].tolist()]
    return steps


def _sample(rows: RowNumbers, most: int) -> RowNumbers:
    """Unbroken blocks, spread over the whole record."""
    if len(rows) <= most:
        return rows
    return np.concatenate([block[: most // SAMPLE_BLOCKS] for block in np.array_split(rows, SAMPLE_BLOCKS)])


def _follows_the_day(profile: Profile) -> bool:
    extra = profile.terms - first_extra(profile.bias.shape[-1])
    return bool(((extra >= -WAVES) & ((extra < 0) | (extra % EXTRAS == SCHEDULE))).any())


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
        whole.scalings[j] = donor.scalings[j]
        whole.scalings.predicted[j] = False
        whole.charts[LEVEL, j] = donor.charts[LEVEL, j]
        whole.rehearsed[LEVEL, j] = donor.rehearsed[LEVEL, j]
    # The joint charts were measured on the template's own signals.
    whole.joint.weights[LEVEL, lacking] = 0
    whole.joint.gain.mean_jump = 0
    return whole


def widened(model: Model, factor: float) -> Model:
    """The same detector with every control limit this many times as wide as its law makes it."""
    stages = [
        replace(spec, settings=spec.settings | {"law": spec.settings["law"] | {"width": factor}})
        if "law" in spec.settings
        else spec
        for spec in model.stages
    ]
    return replace(model, stages=stages)
