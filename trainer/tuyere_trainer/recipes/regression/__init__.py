"""How every recipe that predicts a number searches, averages, calibrates and reports."""

from tuyere_trainer.recipes.regression.candidates import SHRINKAGE, Regressor, boosted, forest, linear, network
from tuyere_trainer.recipes.regression.ensemble import Ensemble, add_ensemble, select_ensemble, select_weights
from tuyere_trainer.recipes.regression.evaluation import HeldOut, held_out_parts, measured_parts, summarise_held_out
from tuyere_trainer.recipes.regression.interval import Interval, add_interval, calibrate
from tuyere_trainer.recipes.regression.one_hot import add_one_hot
from tuyere_trainer.recipes.regression.outliers import without_outliers
from tuyere_trainer.recipes.regression.problem import Problem
from tuyere_trainer.recipes.regression.screening import correlations, screen_features, standardised

__all__ = ['SHRINKAGE', 'Regressor', 'boosted', 'forest', 'linear', 'network', 'Ensemble', 'add_ensemble', 'select_ensemble', 'select_weights', 'HeldOut', 'held_out_parts', 'measured_parts', 'summarise_held_out', 'Interval', 'add_interval', 'calibrate', 'add_one_hot', 'without_outliers', 'Problem', 'correlations', 'screen_features', 'standardised']
