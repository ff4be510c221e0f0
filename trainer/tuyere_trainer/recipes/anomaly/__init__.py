"""Detectors of whatever differs from normal running."""

from tuyere_trainer.recipes.anomaly.recipe import AnomalyRecipe

RECIPE = AnomalyRecipe()
