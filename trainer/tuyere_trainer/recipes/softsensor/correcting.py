"""Sets up the correction by lab results, and tunes it on held-back predictions."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
import numpy as np
from msgspec.structs import replace

from tuyere.block import Floats, Indices
from tuyere.model import StageSpec
from tuyere.stages import build_stage
from tuyere.stages.softsensor.lab import MAX_FEATURES, LabSettings
from tuyere.stages.steps import Steps
from tuyere_trainer.recipes.predictors import apply, standardise
from tuyere_trainer.recipes.regression import Interval, Problem

LEAST_REACH = 24 * 3600.0
SUSPECT_ERRORS = 3.0  # RMSEs
WILDEST_RANGES = 5.0  # of the target in training
FEATURE_BOUND = 4.0  # deviations
LEAST_GAIN = 0.002  # the share of the error that a change of setting must remove
ROUNDS = 2


def usual_settings(problem: Problem, error: float, period: float, hold: float, pace: float) -> LabSettings:
    """A bias that moves about a third of the way to each result."""
    least = 1e-9 * max(float(np.abs(problem.target).max()), 1.0)
    return LabSettings(
        period=period,
        hold=hold,
        reach=max(LEAST_REACH, 100 * period),
        pace=pace,
        limit=max(SUSPECT_ERRORS * error, least),
        wildest=max(WILDEST_RANGES * float(np.ptp(problem.target)), least),
    )


def lab_stage(settings: LabSettings, reads: list[str]) -> StageSpec:
    return StageSpec(kind="lab", reads=reads, writes="corrected", settings=msgspec.structs.asdict(settings))


def slope_stages(features: Mapping[str, Floats]) -> tuple[list[StageSpec], Floats]:
    """What the correction may have slopes on: the features, or the principal components of many."""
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
class Rehearsal:
    """Plays each fold's held-back predictions through the lab stage, as a gateway that starts afresh."""

    problem: Problem
    device: Indices
    time: Floats
    slopes: Floats

    def run(self, settings: LabSettings, predicted: Floats, interval: Interval | None = None) -> Floats:
        """Value, low and high for each row."""
        estimate = np.column_stack([predicted] * 3)
        if interval:
            estimate[:, 1] -= np.interp(predicted, interval.knots, interval.below)
            estimate[:, 2] += np.interp(predicted, interval.knots, interval.above)
        values = np.column_stack(
            [estimate, *([self.slopes] if settings.slope_drift else []), self.problem.target]
        )
        stage = build_stage(lab_stage(replace(settings, reach=settings.period), []), values.shape[1])
        corrected = np.full(estimate.shape, np.nan)
        for _, test in self.problem.folds:
            devices, slot = np.unique(self.device[test], return_inverse=True)
            steps = Steps(
                slot.astype(np.int32),
                self.time[test],
                np.zeros(len(test)),
                np.zeros(len(test), np.int8),
                None,
            )
            out = np.empty((len(test), 3))
            stage.run(steps, values[test], np.tile(stage.initial_state(None), (len(devices), 1)), out)
            corrected[test] = out
        return corrected

    def tune(self, settings: LabSettings, predicted: Floats) -> LabSettings:
        """One group of settings at a time."""
        wait = max(settings.delay or 0.0, settings.pace)
        choices = [
            [{"drift": drift} for drift in np.logspace(-5, 1, 7)],
            [{"slope_drift": drift} for drift in (0, *np.logspace(-7, -2, 6))],
            [
                {"passing": size, "fading": waits * wait}
                for size in (0, 0.3, 3, 30)
                for waits in (0.2, 0.5, 1, 3, 10)
            ],
            [{"persistence": waits * wait} for waits in (0, 1, 4, 16)],
            [{"limit": settings.limit * share} for share in (0.3, 1)],
        ]

        def error(tried: LabSettings) -> float:
            return self.problem.error(self.run(tried, predicted)[:, 0])

        settings = replace(settings, persistence=settings.delay or 0.0)
        least = error(settings)
        for changes in choices * ROUNDS:
            trials = [
                replace(settings, **{name: float(x) for name, x in change.items()}) for change in changes
            ]
            errors = [error(tried) for tried in trials]
            if min(errors) < least * (1 - LEAST_GAIN):
                settings, least = trials[int(np.argmin(errors))], min(errors)
        return settings
