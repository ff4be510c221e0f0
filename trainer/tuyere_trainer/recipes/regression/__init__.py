"""How every recipe that predicts a number searches, averages, calibrates and reports."""

from tuyere_trainer.recipes.regression.candidates import (
    SHRINKAGE,
    Candidate,
    boosted,
    forest,
    linear,
    network,
)
from tuyere_trainer.recipes.regression.ensemble import Ensemble, cross_validate, fit_stages, select_weights
from tuyere_trainer.recipes.regression.evaluation import held_out_parts, measured_parts, summarise
from tuyere_trainer.recipes.regression.interval import Interval, calibrate, interval_stage
from tuyere_trainer.recipes.regression.one_hot import one_hot_stage
from tuyere_trainer.recipes.regression.outliers import is_outlier, without_outliers
from tuyere_trainer.recipes.regression.problem import Fold, Problem, folds_by_group, folds_in_time
from tuyere_trainer.recipes.regression.screening import correlations, screen_features, standardised

__all__ = [
    "SHRINKAGE",
    "Candidate",
    "Ensemble",
    "Fold",
    "Interval",
    "Problem",
    "boosted",
    "calibrate",
    "correlations",
    "cross_validate",
    "fit_stages",
    "folds_by_group",
    "folds_in_time",
    "forest",
    "held_out_parts",
    "interval_stage",
    "is_outlier",
    "linear",
    "measured_parts",
    "network",
    "one_hot_stage",
    "screen_features",
    "select_weights",
    "standardised",
    "summarise",
    "without_outliers",
]
Search = Ensemble  # TEMPORARY
search = cross_validate  # TEMPORARY
