"""How every recipe that predicts a number searches, averages, calibrates and reports."""

from tuyere_trainer.recipes.regression.candidates import Candidate, boosted, forest, linear, network
from tuyere_trainer.recipes.regression.interval import Interval, calibrate, held_out_coverage, interval_stage
from tuyere_trainer.recipes.regression.problem import Fold, Problem, folds_by_group, folds_in_time
from tuyere_trainer.recipes.regression.reporting import held_out_parts, measured_parts, summarise
from tuyere_trainer.recipes.regression.searching import Search, fit_stages, search

__all__ = [
    "Candidate",
    "Fold",
    "Interval",
    "Problem",
    "Search",
    "boosted",
    "calibrate",
    "fit_stages",
    "folds_by_group",
    "folds_in_time",
    "forest",
    "held_out_coverage",
    "held_out_parts",
    "interval_stage",
    "linear",
    "measured_parts",
    "network",
    "search",
    "summarise",
]
