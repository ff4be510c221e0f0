"""Fits a profile for each device, and joins them in one stage."""

from copy import deepcopy
from dataclasses import dataclass
from datetime import UTC

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from tuyere.block import Floats
from tuyere.errors import TuyereError
from tuyere.kernels import bank, tracks
from tuyere.model import AlarmRule, Explanation, Model, StageSpec, Timing
from tuyere.model.file import MAX_BYTES
from tuyere.stages.detector.bank import (
    LEAST_WARM_ROWS,
    Layout,
    Profile,
    Settings,
    bank_stage,
    reference,
)
from tuyere.times import find_zone
from tuyere_trainer.jobs import run_jobs
from tuyere_trainer.recipes.anomaly.control_limits import autocorrelation_time
from tuyere_trainer.recipes.anomaly.performance import Mask
from tuyere_trainer.recipes.anomaly.profiles import History, fit_profile
from tuyere_trainer.recipes.anomaly.sensors import Sensors
from tuyere_trainer.recipes.anomaly.signals import Watched
from tuyere_trainer.tables import Recording

Rows = NDArray[np.intp]

LEAST_ROWS = 20  # of a device, for a profile of its own
MOST_CELLS, MOST_ROWS = 2_000_000, 200_000  # of a device; beyond them a profile is fitted to a sample
SAMPLE_BLOCKS = 50
WARM_MEMORIES = 5
SIGNAL_BYTES = 440  # of a model, for each signal of each device, with a margin
FIT_CELLS, HEAVY_CELLS = 5000, 8_000_000  # a fit's fixed cost in readings, and the work that repays processes


@dataclass(frozen=True)
class Fitted:
    stage: StageSpec
    faulty: Mask  # rows that looked like faults, and were left out


class Fleet:
    """All that stays the same while the detectors are fitted to one choice of rows or another."""

    def __init__(self, recording: Recording, watched: Watched, timing: Timing, sensors: Sensors) -> None:
        self.recording, self.watched, self.layout = recording, watched, Layout(len(watched.names))
        self._timing, self._sensors = timing, sensors
        if len(recording.devices) * len(watched.names) * SIGNAL_BYTES > MAX_BYTES:
            raise TuyereError(
                f"one model holds at most {MAX_BYTES // SIGNAL_BYTES // len(watched.names):,} devices with "
                f"{len(watched.names):,} signals; train on part of the devices at a time"
            )
        order = np.argsort(recording.device, kind="stable")
        counts = np.bincount(recording.device, minlength=len(recording.devices))
        self._rows = [own[watched.judged[own]] for own in np.split(order, np.cumsum(counts)[:-1])]
        self._resolution = _resolutions(watched.values, self._rows)

    def position(self, rows: Mask) -> Floats:
        """How far each row lies through its device's `rows`, from 0 to just under 1."""
        device = self.recording.device
        order, counts = np.argsort(device, kind="stable"), np.bincount(device, rows)
        so_far = np.empty(len(rows))
        so_far[order] = np.cumsum(rows[order])
        so_far -= (np.cumsum(counts) - counts)[device]
        return np.asarray(np.maximum(so_far - 1, 0) / np.maximum(counts, 1)[device])

    def fit(self, normal: Mask, sound: Mask | None = None) -> Fitted:
        """`sound` are the rows whose readings a working sensor may give, if they are more than the normal."""
        most = min(MOST_CELLS // len(self.watched.names), MOST_ROWS)
        normals = (own[normal[own]] for own in self._rows)
        samples = {n: _sample(rows, most) for n, rows in enumerate(normals) if len(rows) >= LEAST_ROWS}
        if not samples:
            raise TuyereError(f"no device has {LEAST_ROWS} rows of normal running; train on a longer record")
        cells = sum(map(len, samples.values())) * len(self.watched.names) + len(samples) * FIT_CELLS
        jobs = ((self._history(device, rows),) for device, rows in samples.items())
        found = run_jobs(fit_profile, jobs, f"of {len(samples):,} devices", heavy=cells > HEAVY_CELLS)
        profiles, faulty = [], np.zeros(len(normal), bool)
        for (device, rows), (profile, left_out) in zip(samples.items(), found, strict=True):
            own, faulty[rows] = self._rows[device], left_out
            readings = own[normal[own] & ~faulty[own] if sound is None else sound[own]]
            self._sensors.limit(profile, self.watched.values[readings])
            profiles.append(profile)

        names, template = [self.recording.devices[device] for device in samples], _typical(profiles)
        warm_rows = self._warm_rows(profiles[template], list(samples.values())[template])
        if completed := _completed(profiles[template], profiles):
            template, profiles = len(profiles), [*profiles, completed]
        daily = any(map(_follows_the_day, profiles))
        settings = Settings(names, template, self.period, not self._timing.events, daily, warm_rows)
        settings.stale_after = self._sensors.stale_after
        return Fitted(bank_stage(profiles, settings, self.watched.reads), faulty)

    def _warm_rows(self, template: Profile, rows: Rows) -> int:
        """Long enough for the slowest signal to show its range, but no longer than a day."""
        day = 86_400 / self.period
        slowest = WARM_MEMORIES * autocorrelation_time(self.watched.values[rows]).max()
        return int(
            max(day if _follows_the_day(template) else min(slowest, len(rows) / 2, day), LEAST_WARM_ROWS)
        )

    @property
    def period(self) -> float:
        return self._timing.period or 1.0

    def rule(self, score: str) -> AlarmRule:
        layout = self.layout
        why = Explanation(
            signals=self.watched.names,
            blame=reference(layout.blame),
            actual=self.watched.reads,
            expected=reference(layout.expected),
        )
        return AlarmRule(
            name="anomaly",
            reads=score,
            limit=1.0,
            deadband=0.0 if self._timing.events else 1 - bank.CLEAR,
            off_rows=1 if self._timing.events else 2,
            message="$causes" if self._timing.events else "$causes, for $duration",
            details={"duration": reference(layout.duration)},
            explanation=why,
        )

    def _history(self, device: int, rows: Rows) -> History:
        clock, zone = self.recording.clock, self._timing.zone
        return History(
            self.recording.time[rows],
            self.watched.values[rows],
            self._resolution[device],
            self.period,
            self._sensors.horizon,
            ordered=not self._timing.events,
            dated=clock in ("utc", "local"),
            zone=find_zone(zone) if zone and clock == "utc" else UTC,
        )


def _resolutions(values: Floats, devices: list[Rows]) -> Floats:
    """The smallest step between two readings, for each signal of each device.

    A signal that never moved takes the step of other devices, or else must move by a little.
    """
    steps, size = np.empty((2, len(devices), values.shape[1]))
    for device, rows in enumerate(devices):
        ordered = values[rows]
        ordered.sort(axis=0)
        size[device] = np.nan_to_num(np.abs(ordered[:1])).sum(axis=0)
        apart = np.diff(ordered, axis=0)
        steps[device] = apart.min(axis=0, where=apart > 0, initial=np.inf)
    finest = steps.min(axis=0)
    borrowed = np.where(finest < np.inf, finest, np.where(size > 0, 1e-3 * size, 0.1))
    return np.where(steps < np.inf, steps, borrowed)


def _sample(rows: Rows, most: int) -> Rows:
    """Unbroken blocks, spread over the whole record."""
    if len(rows) <= most:
        return rows
    return np.concatenate([block[: most // SAMPLE_BLOCKS] for block in np.array_split(rows, SAMPLE_BLOCKS)])


def _follows_the_day(profile: Profile) -> bool:
    return bool((profile.terms >= 2 * len(profile.terms)).any())


def _typical(profiles: list[Profile]) -> int:
    """Of those that have the most signals, the one whose deviations are nearest to the usual."""
    signals = np.array([profile.signals for profile in profiles])
    scales, lacking = np.log(signals[..., bank.SCALE]), np.isnan(signals[..., bank.CENTRE]).sum(axis=1)
    return int(np.lexsort([np.abs(scales - np.median(scales, axis=0)).sum(axis=1), lacking])[0])


def _completed(template: Profile, profiles: list[Profile]) -> Profile | None:
    """With the levels of the signals that only other devices have, for a new device of their kind."""
    has = ~np.isnan([profile.signals[:, bank.CENTRE] for profile in profiles])
    lacking = np.flatnonzero(np.isnan(template.signals[:, bank.CENTRE]) & has.any(axis=0))
    if not len(lacking):
        return None
    whole = deepcopy(template)
    for j in lacking:
        donor = profiles[has[:, j].argmax()]
        whole.signals[j], whole.series[j], whole.falls[j] = donor.signals[j], donor.series[j], donor.falls[j]
    # The joint checks were measured on the template's own signals.
    whole.signals[lacking, bank.BIAS], whole.series[lacking, tracks.SCATTER_WEIGHT] = np.nan, 0
    whole.joint[bank.STIR] = 0
    return whole


def bank_of(model: Model) -> StageSpec:
    return next(stage for stage in model.stages if stage.kind == "bank")


def widened(stage: StageSpec, factor: float) -> StageSpec:
    """The same detectors with every limit this many times as wide."""
    series, joint = stage.arrays["series"].copy(), stage.arrays["joint"].copy()
    series[..., : tracks.CHECKS] /= factor
    joint[..., : bank.JOINT_CHECKS] /= factor
    gains = {"series": series, "falls": stage.arrays["falls"] / factor, "joint": joint}
    return replace(stage, arrays=stage.arrays | gains)
