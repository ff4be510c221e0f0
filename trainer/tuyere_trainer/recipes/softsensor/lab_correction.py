"""Sets up the `lab` stage's Kalman filter, and tunes it by a backtest on held-back predictions."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from tuyere.block import Floats
from tuyere.stages import Steps
from tuyere.stages.predictors.linear import linear_spec
from tuyere.stages.softsensor.lab import MAX_FEATURES, LabCorrection, LabSettings, lab_spec
from tuyere_trainer.modelling.search import Trial, best
from tuyere_trainer.recipes.predictors import apply, standardiser
from tuyere_trainer.recipes.regression.ensemble import Ensemble
from tuyere_trainer.recipes.regression.evaluation import HeldOut, summarise_held_out
from tuyere_trainer.recipes.regression.interval import Interval, calibrate
from tuyere_trainer.recipes.regression.problem import Predictions
from tuyere_trainer.recipes.softsensor.candidates import robust_weights
from tuyere_trainer.recipes.softsensor.features import Features
from tuyere_trainer.recipes.softsensor.samples import hold_of, pace_of, period_of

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
    period = period_of(features.builder.model)
    pace = pace_of(features.device, features.time)
    least = 1e-9 * max(float(np.abs(problem.target).max()), 1.0)
    return LabSettings(
        delay=delay,
        period=period,
        hold=hold_of(features.builder.model),
        reach=max(LEAST_REACH, 100 * period, 2 * (delay or 0)),
        pace=max(pace, USUAL_PACE) if delay is None else pace,
        limit=max(SUSPECT_ERRORS * problem.error(predicted), least),
        wildest=max(WILDEST_RANGES * float(np.ptp(problem.target)), least),
        floor=floor,
    )


class Backtest:
    """Plays each fold's held-back predictions through the lab stage, as a gateway that starts afresh.

    The filter may have slopes on the features, or on the principal components of many. `stages` give those.
    """

    def __init__(self, features: Features) -> None:
        self.features = features
        values = np.column_stack([*features.problem.features.values()])
        self.stages = {"slopes": standardiser(values, FEATURE_BOUND)}
        self.regressors = np.nan_to_num(apply(self.stages["slopes"], values))
        if values.shape[1] > MAX_FEATURES:
            axes = np.linalg.eigh(self.regressors.T @ self.regressors).eigenvectors[:, -MAX_FEATURES:]
            self.stages["components"] = linear_spec(axes.T)
            self.regressors = apply(self.stages["components"], self.regressors)

    def run(self, settings: LabSettings, predicted: Floats, interval: Interval | None = None) -> Floats:
        """Value, low and high for each row."""
        problem = self.features.problem
        below, above = interval.reach(predicted) if interval else (0.0, 0.0)
        regressors = [self.regressors] if settings.slope_drift else []
        values = np.column_stack(
            [predicted, predicted - below, predicted + above, *regressors, problem.target]
        )
        stage = LabCorrection(lab_spec(structs.replace(settings, reach=settings.period)), values.shape[1])
        corrected = np.full((len(values), 3), np.nan)
        for _, test in problem.folds:
            devices, slot = np.unique(self.features.device[test], return_inverse=True)
            steps = Steps.of(self.features.time[test], slot=slot)
            out = np.empty((len(test), stage.width))
            stage.run(steps, values[test], np.tile(stage.initial_state(None), (len(devices), 1)), out)
            corrected[test] = out[:, :3]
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

        current = trial(structs.replace(settings, persistence=settings.delay or 0.0))
        for changes in groups * ROUNDS:
            winner = best(trial(structs.replace(current.candidate, **change)) for change in changes)
            if winner.loss < current.loss * (1 - LEAST_GAIN):
                current = winner
        return current.candidate

    def judge(
        self, settings: LabSettings, ensemble: Ensemble, reweight: bool, naive: Predictions, how: str
    ) -> tuple[Ensemble, HeldOut]:
        """Judges the candidates, and weights them again if asked, as they are once corrected."""
        problem = self.features.problem
        predictions = {name: self.run(settings, own)[:, 0] for name, own in ensemble.predictions.items()}
        if reweight:
            weights = robust_weights(replace(ensemble, predictions=predictions))
            ensemble = replace(ensemble, weights=weights)
        value, low, high = self.run(settings, ensemble.predicted, calibrate(problem, ensemble.predicted)).T
        corrected = replace(ensemble, predictions=predictions)
        how += " All were corrected by late lab values."
        held_out = summarise_held_out(corrected, value, naive, how)
        held_out.coverage = float(((low <= problem.target) & (problem.target <= high))[problem.tested].mean())
        held_out.candidates["this model, with no lab values"] = problem.error(ensemble.predicted)
        return ensemble, held_out
