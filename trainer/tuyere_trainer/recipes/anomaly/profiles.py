"""Fits the profile of one device's normal running. Every statistic is computed by the gateway's own stages.

The signals are standardised, and regressed on each other. Each block of rows is then charted with a
regression that was fitted to the other blocks, and the charts' limits are set above what those rows showed.
Episodes that stand far out are taken for faults, and the fit is made again without them.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tuyere.block import Floats, Mask
from tuyere.kernels import cells_of
from tuyere.stages.detector.features import WAVES, source_of
from tuyere.stages.detector.findings import Finding
from tuyere.stages.detector.pooling import Joint
from tuyere.stages.detector.profile import Profile
from tuyere.stages.detector.regression import lead_of
from tuyere.stages.detector.series import FARTHEST, LEVEL, RESIDUAL, SERIES, Statistics
from tuyere_trainer.recipes.anomaly.angles import unwrapped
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
    preferences,
)
from tuyere_trainer.recipes.anomaly.schedules import Schedules, fit_schedules
from tuyere_trainer.recipes.anomaly.tracing import DeviceRows, Tracer

RUN_IN = 48  # rows in which the averages settle
SEARCHES = 3  # for faults hidden in the rows
STEADY = 20  # effective samples; a series with fewer wanders
REVISITING = 8  # and a signal with fewer has not yet shown its range
SEEN_MARGIN = 0.25  # of its range, by which a signal may leave that before predictions from it are doubted
RESTS = 0.01  # of the rows; a signal that spends more at an end of its range cannot pass it
JUMP_MARGIN = 2.5  # forecast errors have far heavier tails than a short record shows
STATISTICS = len(Statistics.layout.fields)
# However quiet the training rows, a limit is no less than...
LEAST_SHIFT = 1.7  # deviations, for the EWMA
LEAST_STEPS = Statistics.pack(median=2.5, ewma=0.5, forecast_error=2.5)  # of the sensor's resolution
LEAST_ACTIVITY = 0.5  # usual changes
LEAST_SQUARES = 0.5  # limits squared, for the sum of squares
LEAST_SQUARES_SHARE = 0.7  # of the usual sum


class Fitted(NamedTuple):
    profile: Profile
    schedules: np.ndarray  # that it refers to
    faulty: Mask  # the rows that looked like faults


def fit_profile(device: DeviceRows) -> Fitted:
    """The rows that looked like faults were left out."""
    fitted = _fit(device)
    faulty = np.zeros(len(device.time), bool)
    for _ in range(SEARCHES):  # a gross fault hides lesser ones
        found = fitted.faulty & ~device.sound[~faulty]
        if not found.any() or faulty.sum() + found.sum() > MOST_FAULTY * len(faulty):
            break
        faulty[~faulty] = found
        rest = {name: getattr(device, name)[~faulty] for name in ("time", "values", "sound")}
        fitted = _fit(replace(device, **rest))
    return fitted._replace(faulty=faulty)


def _standardise(profile: Profile, device: DeviceRows) -> Floats:
    """Gives the levels."""
    values = unwrapped(device.values, device.turns)
    centre = mean(values)
    sensors, scalings = profile.sensors, profile.scalings
    sensors.centre = scalings.centre = np.where(np.isnan(values).all(axis=0), np.nan, centre)
    sensors.scale = scalings.scale = np.maximum(rms(values - centre), device.resolution / 2)
    sensors.turn = device.turns
    levels: Floats = (values - sensors.centre) / sensors.scale
    low, high = np.fmin.reduce(levels), np.fmax.reduce(levels)
    sensors.seen_low = low - SEEN_MARGIN * (high - low)
    sensors.seen_high = high + SEEN_MARGIN * (high - low)
    zero = np.where(np.fmin.reduce(values) >= 0, -sensors.centre / sensors.scale, np.nan)
    rests = [((levels == end).sum(axis=0) - 1) > RESTS * len(levels) for end in (low, high)]
    scalings.least = np.where(rests[0], low, zero)
    scalings.most = np.where(rests[1], high, np.nan)
    unbounded = (device.turns > 0) | (np.arange(len(centre)) >= len(centre) - device.spells)
    scalings.least[unbounded] = scalings.most[unbounded] = np.nan
    scalings.wraps = np.where(np.fmin.reduce(device.values) >= 0, np.nan_to_num(device.turns), 0)
    if device.rich:
        profile.knots[:] = np.quantile(np.nan_to_num(levels), [0.25, 0.5, 0.75], axis=0).T
    return levels


def _fit_expected(tracer: Tracer, device: DeviceRows, levels: Floats) -> tuple[ResidualModels, Schedules]:
    signals = levels.shape[1]
    profile = tracer.profile
    profile.modes[:] = find_modes(levels)
    schedules = Schedules([], tracer.schedules[None, :0], [])
    if device.daily and device.rich:
        waves = tracer.trace(tracer.written.expected["features"][2 * signals : 2 * signals + WAVES])
        time_of_week = tracer.steps.time_of_week + lead_of(device.manner.period)
        schedules = fit_schedules(levels, device.time, time_of_week, waves)
        profile.schedule_of[schedules.signals] = range(len(schedules.signals))

    def use(fold: int) -> None:
        tracer.schedules[: len(schedules.signals)] = schedules.tables[fold]

    features = tracer.trace(tracer.written.expected["features"], use if schedules.signals else None)
    preferred = preferences(features.shape[1], len(levels), effective_sample_size(levels), schedules.leaders)
    for spell in range(signals - device.spells, signals):
        preferred[:, [source_of(term, signals) == spell for term in range(features.shape[1])]] = 0
    models = fit_residual_models(features, preferred, adapts=device.daily and device.manner.day > 0)
    return models, schedules


def _fit(device: DeviceRows) -> Fitted:
    tracer = Tracer(device)
    profile = tracer.profile
    written = tracer.written
    run_length = device.manner.run_length
    models, schedules = _fit_expected(tracer, device, _standardise(profile, device))

    def use(fold: int) -> None:
        profile.terms[:] = models.terms
        profile.weights[:] = models.weights[fold]
        profile.bias[:] = np.where(models.terms[:, 0] >= 0, models.bias[fold], np.nan)
        if schedules.signals:
            tracer.schedules[: len(schedules.signals)] = schedules.tables[fold]

    # From here on, a column is a series: the levels, and then the residuals.
    held_out = use if (models.terms >= 0).any() else None
    findings = tracer.trace(written.charts["findings"], held_out).reshape(
        len(device.time), len(profile.bias), -1
    )
    series = np.hstack(Finding.view(findings).series.departure.transpose(2, 0, 1)).clip(-FARTHEST, FARTHEST)
    del findings
    charts = profile.charts.reshape(-1)
    resolution = np.tile(device.resolution / profile.sensors.scale, SERIES)
    charts.spread.deviation = np.maximum(rms(series), resolution / 2)
    charts.noise = np.maximum(rms(np.diff(series, axis=0)), resolution / 2)
    charts.spread.per_noise = 1 / charts.noise

    traced = tracer.trace(written.charts["statistics"], held_out).reshape(
        len(series), len(charts), STATISTICS
    )
    statistics = Statistics.view(traced)
    charts.usual_activity = _centre(statistics.activity)
    samples = effective_sample_size(series)
    sides = _chart_limits(traced, samples, resolution, charts.spread.deviation, run_length)

    steady = (effective_sample_size(statistics.median) > STEADY).reshape(SERIES, -1)
    samples = samples.reshape(SERIES, -1)
    # Any two trends agree for a while, so the residual model of one is believed only if it is steady.
    doubted = ~steady[RESIDUAL] & (samples[LEVEL] < REVISITING) | (samples[RESIDUAL] == 0)
    sides[:, RESIDUAL, doubted] = np.inf
    limits = Statistics.view(sides.max(axis=0))
    steady[LEVEL] &= ~steady[RESIDUAL]  # each signal is counted once
    profile.joint.weights = steady / limits.median

    joint = tracer.trace(written.pooled["joint"], held_out)
    _limit_jointly(profile, joint, limits.forecast_error[LEVEL].max(), run_length)
    Statistics.view(sides).forecast_error[..., len(profile.bias) - device.spells :] = np.inf  # spells do jump
    _set_gains(profile, sides, device.manner.independent)
    models.terms[doubted] = -1
    if device.manner.day and len(series) * device.manner.period >= device.manner.day:
        _rehearse(tracer, held_out)
    use(-1)
    profile.scalings.predicted = profile.terms[:, 0] >= 0

    judged = np.hstack([series, statistics.ewma, statistics.activity])
    least_fault = np.concatenate([resolution, resolution / 4, np.full(len(charts), LEAST_ACTIVITY / 2)])
    return Fitted(deepcopy(profile), schedules.tables[-1].copy(), hidden_faults(judged, least_fault))


def _rehearse(tracer: Tracer, held_out: Callable[[int], None] | None) -> None:
    """Lets the limits learn from the days of training, as they will from those to come."""
    tracer.trace(tracer.written.pooled["score"], held_out)
    series = tracer.state_of(tracer.written.charts).signals.series.T
    rehearsed = tracer.profile.rehearsed
    rehearsed.days = series.days
    rehearsed.usual_peaks = series.limits.usual_peak
    rehearsed.excesses = series.limits.excess
    rehearsed.learnt = series.limits.learnt
    tracer.profile.joint.rehearsed = tracer.state_of(tracer.written.pooled).history


def _chart_limits(
    traced: Floats, samples: Floats, resolution: Floats, deviation: Floats, run_length: float
) -> Floats:
    """For rises and for falls, each series' `Statistics`. All of them share the false alarms allowed."""
    run_length *= STATISTICS * max(int(np.count_nonzero(samples)), 1)
    statistics = Statistics.view(traced)
    limits = Statistics.zeros(2, len(samples))
    limits.median = control_limits(statistics.median, run_length, samples)
    limits.ewma = np.maximum(control_limits(statistics.ewma, run_length, samples), LEAST_SHIFT * deviation)
    limits.forecast_error = control_limits(statistics.forecast_error, run_length)
    limits.activity = np.maximum(
        control_limits(statistics.activity, run_length, one_sided=True), LEAST_ACTIVITY
    )
    sides = np.maximum(cells_of(limits), np.outer(resolution, LEAST_STEPS))
    Statistics.view(sides).forecast_error *= JUMP_MARGIN
    return np.asarray(sides.reshape(2, SERIES, -1, STATISTICS))


def _limit_jointly(profile: Profile, joint: Floats, widest_jump: float, run_length: float) -> None:
    """The floors keep one signal from tripping a joint chart long before its own."""
    profile.joint.usual = usual = Joint.view(_centre(joint))
    least = Joint.pack(
        mean_jump=widest_jump / len(profile.sensors),
        sum_of_squares=max(LEAST_SQUARES, LEAST_SQUARES_SHARE * usual.sum_of_squares),
    )
    found = control_limits(joint, run_length * STATISTICS, one_sided=True)[0]
    profile.joint.gain = Joint.view(1 / np.maximum(found, least))


def _set_gains(profile: Profile, sides: Floats, independent: bool) -> None:
    """Of independent rows, only the value itself can be judged."""
    rise, fall = Statistics.view(1 / sides)
    for name in ["median"] if independent else ["median", "ewma", "forecast_error"]:
        profile.charts[name]["rise"] = rise[name]
        profile.charts[name]["fall"] = fall[name]
    if independent:
        profile.joint.gain.mean_jump = 0
    else:
        profile.charts.activity = rise.activity


def _centre(averages: Floats) -> Floats:
    """Subtract each column's mean, without the first rows, in which it was still rising from 0."""
    averages[: min(RUN_IN, len(averages) // 4)] = np.nan
    usual = mean(averages)
    averages -= usual
    return usual
