"""Fits a profile for each device, and joins them in one stage."""

import logging
import time
from dataclasses import dataclass
from datetime import UTC

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats
from tuyere.engine.stages.anomaly.bank import (
    LEAST_WARM_ROWS,
    Layout,
    Profile,
    Settings,
    bank_stage,
    reference,
)
from tuyere.errors import TuyereError
from tuyere.kernels import bank
from tuyere.model import AlarmRule, Explanation, StageSpec, Timing
from tuyere.times import find_zone
from tuyere_trainer.recipes.anomaly.limits import memory
from tuyere_trainer.recipes.anomaly.profiles import History, fit_profile
from tuyere_trainer.recipes.anomaly.sensors import Sensors, resolution
from tuyere_trainer.recipes.anomaly.signals import Watched
from tuyere_trainer.tables import Recording

log = logging.getLogger(__name__)

Mask = NDArray[np.bool_]

LEAST_ROWS = 20  # of a device, for a profile of its own
MOST_CELLS, MOST_ROWS = 2_000_000, 200_000  # of a device; beyond them a profile is fitted to a sample
SAMPLE_BLOCKS = 50
WARM_MEMORIES = 5
PROGRESS_EVERY = 10.0  # seconds


@dataclass(frozen=True)
class Fitted:
    stage: StageSpec
    faulty: Mask  # rows that looked like faults, and were left out


class Fleet:
    """All that stays the same while the detectors are fitted to one choice of rows or another."""

    def __init__(self, recording: Recording, watched: Watched, timing: Timing, sensors: Sensors) -> None:
        self.recording, self.watched, self.layout = recording, watched, Layout(len(watched.names))
        self._timing, self._sensors, self._resolution = timing, sensors, resolution(watched.values)
        order = np.argsort(recording.device, kind="stable")
        self._rows = np.split(order, np.cumsum(np.bincount(recording.device))[:-1])

    def position(self, rows: Mask) -> Floats:
        """How far each row lies through its device's `rows`, from 0 to just under 1."""
        position = np.zeros(len(rows))
        for own in self._rows:
            position[own] = np.maximum(np.cumsum(rows[own]) - 1, 0) / max(rows[own].sum(), 1)
        return position

    def fit(self, normal: Mask, sound: Mask | None = None) -> Fitted:
        """`sound` are the rows whose readings a working sensor may give, if they are more than the normal."""
        profiles: dict[str, Profile] = {}
        fitted_to, faulty, told = [], np.zeros(len(normal), bool), time.monotonic()
        for name, every in zip(self.recording.devices, self._rows, strict=False):
            own = every[self.watched.judged[every]]
            if normal[own].sum() < LEAST_ROWS:
                continue
            rows = _sample(own[normal[own]], min(MOST_CELLS // len(self.watched.names), MOST_ROWS))
            profiles[name], faulty[rows] = fit_profile(self._history(rows))
            readings = own[normal[own] & ~faulty[own] if sound is None else sound[own]]
            self._sensors.limit(profiles[name], self.watched.values[readings])
            fitted_to.append(rows)
            if time.monotonic() > told + PROGRESS_EVERY:
                log.info("Fitted %s of %s devices.", f"{len(profiles):,}", f"{len(self._rows):,}")
                told = time.monotonic()
        if not profiles:
            raise TuyereError(f"no device has {LEAST_ROWS} rows of normal running; train on a longer record")
        each = list(profiles.values())
        template, daily = _typical(each), any(map(_follows_the_day, each))
        warm_rows = self._warm_rows(each[template], fitted_to[template])
        settings = Settings(list(profiles), template, self.period, not self._timing.events, daily, warm_rows)
        settings.stale_after = self._sensors.stale_after
        return Fitted(bank_stage(each, settings, self.watched.reads), faulty)

    def _warm_rows(self, template: Profile, rows: NDArray[np.intp]) -> int:
        """Long enough for the slowest signal to show its range, but no longer than a day."""
        day = 86_400 / self.period
        slowest = WARM_MEMORIES * memory(self.watched.values[rows]).max()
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

    def _history(self, rows: NDArray[np.intp]) -> History:
        clock, zone = self.recording.clock, self._timing.zone
        return History(
            self.recording.time[rows],
            self.watched.values[rows],
            self._resolution,
            self.period,
            self._sensors.horizon,
            ordered=not self._timing.events,
            dated=clock in ("utc", "local"),
            zone=find_zone(zone) if zone and clock == "utc" else UTC,
        )


def _sample(rows: NDArray[np.intp], most: int) -> NDArray[np.intp]:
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


def widened(stage: StageSpec, factor: float) -> StageSpec:
    """The same detectors with every limit this many times as wide."""
    series, joint = stage.arrays["series"].copy(), stage.arrays["joint"].copy()
    series[..., : bank.CHECKS] /= factor
    joint[..., : bank.JOINT_CHECKS] /= factor
    arrays = stage.arrays | {"series": series, "joint": joint}
    return StageSpec(
        kind=stage.kind, reads=stage.reads, writes=stage.writes, settings=stage.settings, arrays=arrays
    )
