"""Sets up the `lab` stage's Kalman filter, and tunes it by a backtest on held-back predictions."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
import numpy as np
from msgspec.structs import replace

from tuyere.block import Floats
from tuyere.model import StageSpec
from tuyere.stages.softsensor.lab import MAX_FEATURES, Lab, LabSettings
from tuyere.stages.steps import Steps
from tuyere_trainer.modelling.search import Trial, best
from tuyere_trainer.recipes.predictors import apply, standardise
from tuyere_trainer.recipes.regression import Interval
from tuyere_trainer.recipes.softsensor.features import Features
from tuyere_trainer.recipes.softsensor.samples import hold_of, usual_gap

LEAST_REACH = 24 * 3600.0
USUAL_PACE = 3600.0  # between lab results, where training does not show it
SUSPECT_ERRORS = 3.0  # RMSEs
WILDEST_RANGES = 5.0  # of the target in training
FEATURE_BOUND = 4.0  # deviations
LEAST_GAIN = 0.002  # the share of the error that a change of setting must remove
ROUNDS = 2


def usual_settings(
    features: Features, predicted: Floats, delay: float | None, floor: float | None
) -> LabSettings:
    """A bias that moves about a third of the way to each result."""
    problem = features.problem
    period = features.model.timing.period or 1.0
    pace = usual_gap(features.device, features.time)
    least = 1e-9 * max(float(np.abs(problem.target).max()), 1.0)
    return LabSettings(
        delay=delay,
        period=period,
        hold=hold_of(features.model),
        reach=max(LEAST_REACH, 100 * period, 2 * (delay or 0)),
        pace=max(pace, USUAL_PACE) if delay is None else pace,
        limit=max(SUSPECT_ERRORS * problem.error(predicted), least),
        wildest=max(WILDEST_RANGES * float(np.ptp(problem.target)), least),
        floor=floor,
    )


def lab_stage(settings: LabSettings, reads: list[str]) -> StageSpec:
    return StageSpec(kind="lab", reads=reads, writes="corrected", settings=msgspec.structs.asdict(settings))


def regressor_stages(features: Mapping[str, Floats]) -> tuple[list[StageSpec], Floats]:
    """What the filter may have slopes on: the features, or the principal components of many."""
    values = np.column_stack([*features.values()])
    stages = [standardise(values, list(features), "slopes", FEATURE_BOUND)]
    values = np.nan_to_num(apply(stages[0], values))
    if values.shape[1] > MAX_FEATURES:
        axes = np.linalg.eigh(values.T @ values)[1][:, -MAX_FEATURES:]
        arrays = {"weights": axes.T.copy(), "bias": np.zeros(MAX_FEATURES)}
        stages.append(StageSpec(kind="linear", reads=["slopes"], writes="components", arrays=arrays))
        values = apply(stages[1], values)
    return stages, values


@dataclass(frozen=True)
class Backtest:
    """Plays each fold's held-back predictions through the lab stage, as a gateway that starts afresh."""

    features: Features
    regressors: Floats

    def run(self, settings: LabSettings, predicted: Floats, interval: Interval | None = None) -> Floats:
        """Value, low and high for each row."""
        problem = self.features.problem
        low = high = predicted
        if interval:
            low = predicted - np.interp(predicted, interval.knots, interval.below)
            high = predicted + np.interp(predicted, interval.knots, interval.above)
        regressors = [self.regressors] if settings.slope_drift else []
        values = np.column_stack([predicted, low, high, *regressors, problem.target])
        stage = Lab(lab_stage(replace(settings, reach=settings.period), []), values.shape[1])
        corrected = np.full((len(values), 3), np.nan)
        for _, test in problem.folds:
            devices, slot = np.unique(self.features.device[test], return_inverse=True)
            rows = len(test)
            steps = Steps(
                slot.astype(np.int32), self.features.time[test], np.zeros(rows), np.zeros(rows, np.int8), None
            )
            out = np.empty((rows, 3))
            stage.run(steps, values[test], np.tile(stage.initial_state(None), (len(devices), 1)), out)
            corrected[test] = out
        return corrected

    def tune(self, settings: LabSettings, predicted: Floats) -> LabSettings:
        """Coordinate descent: one group of settings at a time."""
        wait = max(settings.delay or 0.0, settings.pace)
        fadings = [waits * wait for waits in (0.2, 0.5, 1, 3, 10)]
        groups = [
            [{"drift": drift} for drift in np.logspace(-5, 1, 7).tolist()],
            [{"slope_drift": drift} for drift in (0.0, *np.logspace(-7, -2, 6).tolist())],
            [{"passing": size, "fading": fading} for size in (0.0, 0.3, 3.0, 30.0) for fading in fadings],
            [{"persistence": waits * wait} for waits in (0, 1, 4, 16)],
            [{"limit": settings.limit * share} for share in (0.3, 1)],
        ]

        def trial(tried: LabSettings) -> Trial[LabSettings]:
            return Trial(tried, self.features.problem.error(self.run(tried, predicted)[:, 0]))

        current = trial(replace(settings, persistence=settings.delay or 0.0))
        for changes in groups * ROUNDS:
            winner = best(trial(replace(current.candidate, **change)) for change in changes)
            if winner.loss < current.loss * (1 - LEAST_GAIN):
                current = winner
        return current.candidate
