"""Fits the profile of one device's normal running. Every check is computed by the gateway's own stage."""

from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats
from tuyere.kernels import bank, tracks
from tuyere.stages.detector.bank import Bank, Layout, Profile, Settings, bank_stage, day_waves
from tuyere.stages.steps import Steps
from tuyere_trainer.recipes.anomaly.control_limits import (
    MOST_FAULTY,
    control_limits,
    effective_sample_size,
    hidden_faults,
    mean,
    rms,
)
from tuyere_trainer.recipes.anomaly.residual_models import (
    ResidualModels,
    find_modes,
    fit_residual_models,
    folds,
)

RUN_IN = 48  # rows in which the averages settle
SEARCHES = 3  # for faults hidden in the rows
LEAST_DAYS = 3  # to learn a daily cycle from
STEADY = 20  # independent stretches; a series with fewer wanders
REVISITING = 8  # and a signal with fewer has not yet shown its range
JUMP_MARGIN = 2.5  # forecast errors have far heavier tails than a short record shows
# However quiet the training rows, a limit is no less than...
LEAST_SHIFT = 1.7  # deviations, for a lasting shift
LEAST_STEPS = 2.5, 0.5, 2.5, 0  # steps of the sensor, for each check
LEAST_ACTIVITY = 0.5  # usual changes
LEAST_SCATTER, LEAST_SCATTER_SHARE = 0.5, 0.7  # in limits squared, and as a share of the usual scatter


@dataclass(frozen=True)
class History:
    """A device's aligned rows, and how they are to be read."""

    time: Floats
    values: Floats
    resolution: Floats  # of each signal
    period: float
    horizon: float  # rows to a false alarm
    ordered: bool = True  # false if rows are independent
    dated: bool = False  # the time of day means something
    zone: tzinfo | None = None

    @cached_property
    def daily(self) -> bool:
        return self.dated and float(np.ptp(self.time)) >= LEAST_DAYS * 86_400

    def rows(self, which: NDArray[np.intp] | NDArray[np.bool_]) -> "History":
        return replace(self, time=self.time[which], values=self.values[which])


def fit_profile(history: History) -> tuple[Profile, NDArray[np.bool_]]:
    """Also gives the rows that looked like faults, and were left out."""
    (profile, found), faulty = _fit(history), np.zeros(len(history.time), bool)
    for _ in range(SEARCHES):  # a gross fault hides lesser ones
        if not found.any() or faulty.sum() + found.sum() > MOST_FAULTY * len(faulty):
            break
        faulty[~faulty] = found
        profile, found = _fit(history.rows(~faulty))
    return profile, faulty


def _fit(history: History) -> tuple[Profile, NDArray[np.bool_]]:
    width = history.values.shape[1]
    layout, tracer = Layout(width), Tracer(_standardising(history), history)
    profile = tracer.profile
    features = tracer.trace(layout.features)
    profile.modes[:] = find_modes(features[:, :width])
    if not np.isnan(profile.modes[0, 0]):
        features = tracer.trace(layout.features)
    relations = fit_residual_models(features, width)
    del features
    series, step = profile.series, np.tile(history.resolution / profile.signals[:, bank.SCALE], 2)

    every_now = slice(layout.checks.start + tracks.NOW, layout.checks.stop, tracks.CHECKS)
    raw = tracer.held_out(relations, every_now, ordered=False)
    series[:, tracks.SPREAD] = np.maximum(rms(raw), step / 2)
    series[:, tracks.NOISE] = np.maximum(rms(np.diff(raw, axis=0)), step / 2)
    series[:, tracks.PER_NOISE] = 1 / series[:, tracks.NOISE]

    checks = tracer.held_out(relations, layout.checks).reshape(len(raw), -1, tracks.CHECKS)
    series[:, tracks.USUAL_ACTIVITY] = _centre(checks[:, :, tracks.ACTIVITY])
    seen = effective_sample_size(raw)
    sides = _series_limits(checks, seen, step, series[:, tracks.SPREAD], history.horizon)
    steady = effective_sample_size(checks[:, :, tracks.NOW]) > STEADY
    # Any two trends agree for a while, so the relation of one is believed only if it is steady.
    sides[:, width:][:, ~steady[width:] & (seen[:width] < REVISITING) | (seen[width:] == 0)] = np.inf
    limit = sides.max(axis=0)
    steady[:width] &= ~steady[width:]  # each signal is counted once
    series[:, tracks.SCATTER_WEIGHT] = steady / limit[:, tracks.NOW]

    _limit_jointly(profile, tracer.held_out(relations, layout.joint), limit, history.horizon)
    if not history.ordered:
        sides[..., tracks.LASTING :], profile.joint[bank.STIR] = np.inf, 0
    series[:, : tracks.CHECKS], profile.falls[:] = 1 / sides[0], 1 / sides[1, :, : tracks.SIGNED]
    _use(profile, relations, -1)
    unused = series[width:, tracks.NOW] == 0
    profile.terms[unused], profile.signals[unused, bank.BIAS] = -1, np.nan

    judged = np.hstack([raw, checks[:, :, tracks.LASTING], checks[:, :, tracks.ACTIVITY]])
    least_fault = np.concatenate([step, step / 4, np.full(2 * width, LEAST_ACTIVITY / 2)])
    return profile, hidden_faults(judged, least_fault)


def _series_limits(checks: Floats, seen: Floats, step: Floats, spread: Floats, horizon: float) -> Floats:
    """For rises and for falls, a row for each series. All the checks share the false alarms allowed."""
    horizon *= tracks.CHECKS * max(int(np.count_nonzero(seen)), 1)
    limit = np.empty((2, *checks.shape[1:]))
    for check in range(tracks.CHECKS):
        of_level = check in (tracks.NOW, tracks.LASTING)
        limit[..., check] = control_limits(
            checks[:, :, check], horizon, seen if of_level else None, one_sided=check == tracks.ACTIVITY
        )
    limit = np.maximum(limit, np.outer(step, LEAST_STEPS))
    limit[..., tracks.LASTING] = np.maximum(limit[..., tracks.LASTING], LEAST_SHIFT * spread)
    limit[..., tracks.ACTIVITY] = np.maximum(limit[..., tracks.ACTIVITY], LEAST_ACTIVITY)
    limit[..., tracks.JUMP] *= JUMP_MARGIN
    return np.asarray(limit)


def _limit_jointly(profile: Profile, joint: Floats, limit: Floats, horizon: float) -> None:
    """The floors keep one signal from tripping a joint check long before its own."""
    width, usual = len(profile.signals), _centre(joint)
    least_stir = limit[:width, tracks.JUMP].max() / width
    least_scatter = max(LEAST_SCATTER, LEAST_SCATTER_SHARE * usual[bank.SCATTER])
    found = control_limits(joint, horizon * tracks.CHECKS, one_sided=True)[0]
    profile.joint[:] = *(1 / np.maximum(found, [least_stir, least_scatter])), *usual


def _standardising(history: History) -> Profile:
    """A profile that finds no fault."""
    width, centre = history.values.shape[1], mean(history.values)
    signals, terms = np.full((width, bank.SIGNAL), np.nan), np.full((width, bank.TERMS), -1, np.int32)
    signals[:, bank.CENTRE] = np.where(np.isnan(history.values).all(axis=0), np.nan, centre)
    signals[:, bank.SCALE] = np.maximum(rms(history.values - centre), history.resolution / 2)
    series, modes = np.zeros((2 * width, tracks.SERIES)), np.full((bank.MODES, width), np.nan)
    falls = np.zeros((2 * width, tracks.SIGNED))
    return Profile(signals, series, falls, np.zeros(bank.JOINT), terms, np.zeros(terms.shape), modes)


def _centre(averages: Floats) -> Floats:
    """Subtract each column's mean, without the first rows, in which it was still rising from 0."""
    averages[: min(RUN_IN, len(averages) // 4)] = np.nan
    usual = mean(averages)
    averages -= usual
    return usual


def _use(profile: Profile, relations: ResidualModels, fold: int) -> None:
    profile.terms[:], profile.weights[:] = relations.terms, relations.weights[fold]
    profile.signals[:, bank.BIAS] = np.where(relations.terms[:, 0] >= 0, relations.bias[fold], np.nan)


class Tracer:
    """Runs a device's rows through the stage. The stage sees each later change to the arrays of `profile`."""

    def __init__(self, profile: Profile, history: History) -> None:
        time, (rows, width) = history.time, history.values.shape
        settings = Settings([""], 0, history.period, history.ordered, history.daily, traced=True)
        spec = bank_stage([profile], settings, "")
        self.profile = Profile(*(spec.arrays[name][0] for name in Profile._fields))
        self._ordered = Bank(spec, width)
        spec.settings["history"] = False
        self._unordered, self._start = Bank(spec, width), self._ordered.initial_state("")[None]
        gap = np.maximum(np.diff(time, prepend=time[:1]), 0)
        self._steps = Steps(np.zeros(rows, np.int32), time, gap, np.zeros(rows, np.int8), history.zone)
        self._values = history.values
        self._waves = day_waves(self._steps) if history.daily else history.values

    def trace(self, columns: slice, rows: slice = slice(None), ordered: bool = True) -> Floats:
        stage, whole = self._ordered if ordered else self._unordered, self._steps
        steps = Steps(whole.slot[rows], whole.time[rows], whole.gap[rows], whole.quality[rows].copy(), None)
        out = np.empty((len(steps), stage.width))
        stage.judge(steps, self._values[rows], self._waves[rows], self._start.copy(), out)
        return out[:, columns].copy()

    def held_out(self, relations: ResidualModels, columns: slice, ordered: bool = True) -> Floats:
        """Each fold of the rows is judged by relations that were fitted to the others."""
        if (relations.terms < 0).all():
            return self.trace(columns, ordered=ordered)
        parts = []
        for number, fold in enumerate(folds(len(self._steps))):
            _use(self.profile, relations, number)
            start = max(fold.start - RUN_IN, 0)
            parts.append(self.trace(columns, slice(start, fold.stop), ordered)[fold.start - start :])
        return np.concatenate(parts)
