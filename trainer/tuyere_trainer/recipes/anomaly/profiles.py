"""Fits the profile of one device's normal running. Every check is computed by the gateway's own stage."""

from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats
from tuyere.engine.stages.anomaly.bank import Bank, Layout, Profile, Settings, bank_stage
from tuyere.engine.steps import Steps
from tuyere.kernels import bank
from tuyere_trainer.recipes.anomaly.limits import MOST_FAULTY, hidden_faults, limits, mean, rms, stretches
from tuyere_trainer.recipes.anomaly.relations import Relations, find_modes, fit_relations, folds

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

    @property
    def daily(self) -> bool:
        return self.dated and float(np.ptp(self.time)) >= LEAST_DAYS * 86_400

    def rows(self, which: slice | NDArray[np.bool_]) -> "History":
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
    layout, profile = Layout(width), _standardising(history)
    profile.modes[:] = find_modes(_trace(profile, history, layout.features)[:, :width])
    relations = fit_relations(_trace(profile, history, layout.features), width)
    series, step = profile.series, np.tile(history.resolution / profile.signals[:, bank.SCALE], 2)

    raw = _held_out(profile, relations, replace(history, ordered=False), layout.checks)
    raw = raw[:, bank.NOW :: bank.CHECKS].copy()
    series[:, bank.SPREAD] = np.maximum(rms(raw), step / 2)
    series[:, bank.NOISE] = np.maximum(rms(np.diff(raw, axis=0)), step / 2)
    series[:, bank.PER_NOISE] = 1 / series[:, bank.NOISE]

    checks = _held_out(profile, relations, history, layout.checks).reshape(len(raw), -1, bank.CHECKS)
    series[:, bank.USUAL_ACTIVITY] = _centre(checks[:, :, bank.ACTIVITY])
    seen = stretches(raw)
    limit = _series_limits(checks, seen, step, series[:, bank.SPREAD], history.horizon)
    steady = stretches(checks[:, :, bank.NOW]) > STEADY
    # Any two trends agree for a while, so the relation of one is believed only if it is steady.
    limit[width:][~steady[width:] & (seen[:width] < REVISITING) | (seen[width:] == 0)] = np.inf
    steady[:width] &= ~steady[width:]  # each signal is counted once
    series[:, bank.SCATTER_WEIGHT] = steady / limit[:, bank.NOW]

    _limit_jointly(profile, _held_out(profile, relations, history, layout.joint), limit, history.horizon)
    series[:, : bank.CHECKS] = 1 / limit
    if not history.ordered:
        series[:, bank.LASTING : bank.CHECKS] = profile.joint[bank.STIR] = 0
    _use(profile, relations, -1)
    unused = series[width:, bank.NOW] == 0
    profile.terms[unused], profile.signals[unused, bank.BIAS] = -1, np.nan

    judged = np.hstack([raw, checks[:, :, bank.LASTING], checks[:, :, bank.ACTIVITY]])
    least_fault = np.concatenate([step, step / 4, np.full(2 * width, LEAST_ACTIVITY / 2)])
    return profile, hidden_faults(judged, least_fault)


def _series_limits(checks: Floats, seen: Floats, step: Floats, spread: Floats, horizon: float) -> Floats:
    """A row for each series. The false alarms allowed are shared among all their checks."""
    horizon *= bank.CHECKS * max(int(np.count_nonzero(seen)), 1)
    limit = np.empty(checks.shape[1:])
    for check in range(bank.CHECKS):
        one_sided = np.full(len(seen), check == bank.ACTIVITY)
        of_level = check in (bank.NOW, bank.LASTING)
        limit[:, check] = limits(checks[:, :, check], one_sided, horizon, seen if of_level else None)
    limit = np.maximum(limit, np.outer(step, LEAST_STEPS))
    limit[:, bank.LASTING] = np.maximum(limit[:, bank.LASTING], LEAST_SHIFT * spread)
    limit[:, bank.ACTIVITY] = np.maximum(limit[:, bank.ACTIVITY], LEAST_ACTIVITY)
    limit[:, bank.JUMP] *= JUMP_MARGIN
    return np.asarray(limit)


def _limit_jointly(profile: Profile, joint: Floats, limit: Floats, horizon: float) -> None:
    """The floors keep one signal from tripping a joint check long before its own."""
    width, usual = len(profile.signals), _centre(joint)
    least_stir = limit[:width, bank.JUMP].max() / width
    least_scatter = max(LEAST_SCATTER, LEAST_SCATTER_SHARE * usual[bank.SCATTER])
    found = limits(joint, np.ones(bank.JOINT_CHECKS, bool), horizon * bank.CHECKS)
    profile.joint[:] = *(1 / np.maximum(found, [least_stir, least_scatter])), *usual


def _standardising(history: History) -> Profile:
    """A profile that finds no fault."""
    width, centre = history.values.shape[1], mean(history.values)
    signals, terms = np.full((width, bank.SIGNAL), np.nan), np.full((width, bank.TERMS), -1, np.int32)
    signals[:, bank.CENTRE] = np.where(np.isnan(history.values).all(axis=0), np.nan, centre)
    signals[:, bank.SCALE] = np.maximum(rms(history.values - centre), history.resolution / 2)
    series, modes = np.zeros((2 * width, bank.SERIES)), np.full((bank.MODES, width), np.nan)
    return Profile(signals, series, np.zeros(bank.JOINT), terms, np.zeros(terms.shape), modes)


def _centre(averages: Floats) -> Floats:
    """Subtract each column's mean, without the first rows, in which it was still rising from 0."""
    averages[: min(RUN_IN, len(averages) // 4)] = np.nan
    usual = mean(averages)
    averages -= usual
    return usual


def _use(profile: Profile, relations: Relations, fold: int) -> None:
    profile.terms[:], profile.weights[:] = relations.terms, relations.weights[fold]
    profile.signals[:, bank.BIAS] = np.where(relations.terms[:, 0] >= 0, relations.bias[fold], np.nan)


def _held_out(profile: Profile, relations: Relations, history: History, columns: slice) -> Floats:
    """Each fold of the rows is judged by relations that were fitted to the others."""
    if (relations.terms < 0).all():
        return _trace(profile, history, columns)
    parts = []
    for number, fold in enumerate(folds(len(history.time))):
        _use(profile, relations, number)
        start = max(fold.start - RUN_IN, 0)
        parts.append(_trace(profile, history, columns, slice(start, fold.stop))[fold.start - start :])
    return np.concatenate(parts)


def _trace(profile: Profile, history: History, columns: slice, rows: slice = slice(None)) -> Floats:
    settings = Settings([""], 0, history.period, history.ordered, history.daily, traced=True)
    time, values = history.time[rows], history.values[rows]
    stage = Bank(bank_stage([profile], settings, ""), values.shape[1])
    gap = np.maximum(np.diff(time, prepend=time[:1]), 0)
    steps = Steps(np.zeros(len(time), np.int32), time, gap, np.zeros(len(time), np.int8), history.zone)
    out = np.empty((len(time), stage.width))
    stage.run(steps, values, stage.initial_state("")[None], out)
    return out[:, columns].copy()
