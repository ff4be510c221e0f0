"""Fits the profile of one device's normal running. Every statistic is computed by the gateway's own stages.

The signals are standardised, and regressed on each other. Each block of rows is then charted with a
regression that was fitted to the other blocks, and the charts' limits are set above what those rows showed.
Episodes that stand far out are taken for faults, and the fit is made again without them.
"""

from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cached_property, lru_cache
from threading import get_ident
from typing import Any

import numpy as np

from tuyere.block import Floats, Mask
from tuyere.kernels import cells_of
from tuyere.stages import Chain, Columns, Steps
from tuyere.stages.detector.control_charts import FARTHEST, LEVEL, RESIDUAL, SERIES, ChartLimits, Statistics
from tuyere.stages.detector.pooling import Joint, JointLimits
from tuyere.stages.detector.profile import Detector, Profile
from tuyere.stages.detector.regression import MODES, TERMS
from tuyere.stages.detector.sensor_checks import Sensor, SensorSettings
from tuyere_trainer.modelling.splits import block_slices
from tuyere_trainer.recipes.anomaly.control_limits import (
    MOST_FAULTY,
    control_limits,
    effective_sample_size,
    hidden_faults,
    mean,
    rms,
)
from tuyere_trainer.recipes.anomaly.residual_models import (
    FOLDS,
    ResidualModels,
    find_modes,
    fit_residual_models,
)

RUN_IN = 48  # rows in which the averages settle
SEARCHES = 3  # for faults hidden in the rows
LEAST_DAYS = 3  # to learn a daily cycle from
STEADY = 20  # effective samples; a series with fewer wanders
REVISITING = 8  # and a signal with fewer has not yet shown its range
JUMP_MARGIN = 2.5  # forecast errors have far heavier tails than a short record shows
BLOCK_CELLS = 2**17
STATISTICS = len(Statistics.layout.fields)
# However quiet the training rows, a limit is no less than...
LEAST_SHIFT = 1.7  # deviations, for the EWMA
LEAST_STEPS = Statistics.pack(median=2.5, ewma=0.5, forecast_error=2.5)  # of the sensor's resolution
LEAST_ACTIVITY = 0.5  # usual changes
LEAST_SQUARES = 0.5  # limits squared, for the sum of squares
LEAST_SQUARES_SHARE = 0.7  # of the usual sum


@dataclass(frozen=True)
class DeviceRows:
    """A device's aligned rows, and how they are to be read."""

    time: Floats
    values: Floats
    resolution: Floats  # of each signal
    period: float
    run_length: float  # rows to a false alarm
    independent: bool
    zone: tzinfo | None  # None if the time of day means nothing

    @cached_property
    def daily(self) -> bool:
        return self.zone is not None and float(np.ptp(self.time)) >= LEAST_DAYS * 86_400


def fit_profile(device: DeviceRows) -> tuple[Profile, Mask]:
    """Also gives the rows that looked like faults, and were left out."""
    profile, found = _fit(device)
    faulty = np.zeros(len(device.time), bool)
    for _ in range(SEARCHES):  # a gross fault hides lesser ones
        if not found.any() or faulty.sum() + found.sum() > MOST_FAULTY * len(faulty):
            break
        faulty[~faulty] = found
        profile, found = _fit(replace(device, time=device.time[~faulty], values=device.values[~faulty]))
    return profile, faulty


def _fit(device: DeviceRows) -> tuple[Profile, Mask]:
    tracer = Tracer(device)
    profile = tracer.profile
    signals = len(profile.sensors)
    levels = tracer.trace(tracer.written.checked["trusted"])
    profile.modes[:] = find_modes(levels)
    models = fit_residual_models(tracer.trace(tracer.written.expected["features"]), signals)

    # From here on, a column is a series: the levels, and then the residuals.
    residuals = levels - tracer.held_out(models, tracer.written.expected["level"])
    series = np.hstack([levels, residuals.clip(-FARTHEST, FARTHEST)])
    charts = profile.charts.reshape(-1)
    resolution = np.tile(device.resolution / profile.sensors.scale, SERIES)
    charts.spread.deviation = np.maximum(rms(series), resolution / 2)
    charts.noise = np.maximum(rms(np.diff(series, axis=0)), resolution / 2)
    charts.spread.per_noise = 1 / charts.noise

    traced = tracer.held_out(models, tracer.statistics).reshape(len(series), len(charts), STATISTICS)
    statistics = Statistics.view(traced)
    charts.usual_activity = _centre(statistics.activity)
    samples = effective_sample_size(series)
    sides = _chart_limits(traced, samples, resolution, charts.spread.deviation, device.run_length)

    steady = (effective_sample_size(statistics.median) > STEADY).reshape(SERIES, -1)
    samples = samples.reshape(SERIES, -1)
    # Any two trends agree for a while, so the residual model of one is believed only if it is steady.
    doubted = ~steady[RESIDUAL] & (samples[LEVEL] < REVISITING) | (samples[RESIDUAL] == 0)
    sides[:, RESIDUAL, doubted] = np.inf
    limits = Statistics.view(sides.max(axis=0))
    steady[LEVEL] &= ~steady[RESIDUAL]  # each signal is counted once
    profile.joint.weights = steady / limits.median

    joint = tracer.held_out(models, tracer.written.pooled["joint"])
    _limit_jointly(profile, joint, limits.forecast_error[LEVEL].max(), device.run_length)
    _set_gains(profile, sides, device.independent)
    _use(profile, models, -1)
    profile.terms[doubted] = -1
    profile.bias[doubted] = np.nan

    judged = np.hstack([series, statistics.ewma, statistics.activity])
    least_fault = np.concatenate([resolution, resolution / 4, np.full(len(charts), LEAST_ACTIVITY / 2)])
    return deepcopy(profile), hidden_faults(judged, least_fault)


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


def _use(profile: Profile, models: ResidualModels, fold: int) -> None:
    profile.terms[:] = models.terms
    profile.weights[:] = models.weights[fold]
    profile.bias[:] = np.where(models.terms[:, 0] >= 0, models.bias[fold], np.nan)


class TracedChain(Chain):
    """The detector's stages for one device. They see each later change to the arrays of `profile`."""

    def __init__(self, signals: int, period: float, independent: bool, daily: bool) -> None:
        super().__init__(signals)
        self.profile = Profile(
            Sensor.zeros(signals),
            bias=np.zeros(signals),
            terms=np.zeros((signals, TERMS), np.int32),
            weights=np.zeros((signals, TERMS)),
            modes=np.zeros((MODES, signals)),
            charts=ChartLimits.zeros(SERIES, signals),
            joint=JointLimits.zeros(signals=signals),
        )
        profiles = Profile(*(array[None] for array in self.profile))
        detector = Detector(
            profiles, SensorSettings([""] * signals, ["traced"], 0, period, independent), daily
        )
        self.written = detector.add_to(self, self.columns["inputs"], traced=True)
        self.runs = [(self.runner(link), link.stage.initial_state("traced")[None]) for link in self.links]


@lru_cache(8)
def _traced_chain(thread: int, *form: Any) -> TracedChain:
    """Building one takes half as long as fitting a small device, so a thread's devices share it."""
    return TracedChain(*form)


class Tracer:
    """Runs a device's rows through the stages, beginning with a profile that finds no fault."""

    def __init__(self, device: DeviceRows) -> None:
        self._values = values = device.values
        self._chain = _traced_chain(
            get_ident(), values.shape[1], device.period, device.independent, device.daily
        )
        self.written = self._chain.written
        self.statistics = self._chain.columns[self.written.charted.matrix]["statistics"]
        self._steps = Steps.of(device.time, np.maximum(np.diff(device.time, prepend=device.time[:1]), 0))
        if device.daily:
            self._steps.set_time_of_day(device.zone)

        self.profile = profile = self._chain.profile
        profile.sensors[...] = profile.bias[...] = profile.modes[...] = np.nan
        profile.charts[...] = profile.joint[...] = profile.weights[...] = 0
        profile.terms[...] = -1
        centre = mean(values)
        profile.sensors.centre = np.where(np.isnan(values).all(axis=0), np.nan, centre)
        profile.sensors.scale = np.maximum(rms(values - centre), device.resolution / 2)

    def trace(self, columns: Columns, rows: slice = slice(None)) -> Floats:
        """Runs only the stages up to the one that writes them."""
        chain = self._chain
        needed = 1 + [link.stage.spec.writes for link in chain.links].index(columns.matrix)
        runs = [(run, start.copy()) for run, start in chain.runs[:needed]]
        values = self._values[rows]
        steps = Steps(self._steps.cells[rows].copy())
        found = np.empty((len(values), columns.count))
        for block in block_slices(len(values), 1 + len(values) * chain.width // BLOCK_CELLS):
            table = np.empty((block.stop - block.start, chain.width))
            table[:, chain.places["inputs"]] = values[block]
            for run, state in runs:
                run(steps[block], table, state)
            found[block] = table[:, chain.place_of(columns)]
        return found

    def held_out(self, models: ResidualModels, columns: Columns) -> Floats:
        """Each fold of the rows is judged by residual models that were fitted to the others."""
        if (models.terms < 0).all():
            return self.trace(columns)
        parts = []
        for number, fold in enumerate(block_slices(len(self._steps), FOLDS)):
            _use(self.profile, models, number)
            start = max(fold.start - RUN_IN, 0)
            parts.append(self.trace(columns, slice(start, fold.stop))[fold.start - start :])
        return np.concatenate(parts)
