"""Classifiers of network flows."""

from tuyere_trainer.recipes.intrusion.recipe import IntrusionRecipe

RECIPE = IntrusionRecipe()
