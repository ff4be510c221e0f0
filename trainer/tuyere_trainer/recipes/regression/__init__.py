"""How every recipe that predicts a number searches, averages, calibrates and reports."""

from tuyere_trainer.recipes.regression.candidates import (
    SHRINKAGE,
    Regressor,
    boosted,
    forest,
    linear,
    network,
)
from tuyere_trainer.recipes.regression.ensemble import Ensemble, add_ensemble, select_ensemble, select_weights
from tuyere_trainer.recipes.regression.evaluation import (
    HeldOut,
    held_out_parts,
    measured_parts,
    summarise_held_out,
)
from tuyere_trainer.recipes.regression.interval import Interval, add_interval, calibrate
from tuyere_trainer.recipes.regression.one_hot import add_one_hot
from tuyere_trainer.recipes.regression.outliers import without_outliers
from tuyere_trainer.recipes.regression.problem import Problem
from tuyere_trainer.recipes.regression.screening import correlations, screen_features, standardised

__all__ = [
    "SHRINKAGE",
    "Ensemble",
    "HeldOut",
    "Interval",
    "Problem",
    "Regressor",
    "add_ensemble",
    "add_interval",
    "add_one_hot",
    "boosted",
    "calibrate",
    "correlations",
    "forest",
    "held_out_parts",
    "linear",
    "measured_parts",
    "network",
    "screen_features",
    "select_ensemble",
    "select_weights",
    "standardised",
    "summarise_held_out",
    "without_outliers",
]
