"""Classifiers of network flows."""

from tuyere_trainer.recipes.intrusion.options import IntrusionOptions
from tuyere_trainer.recipes.intrusion.recipe import IntrusionRecipe

__all__ = ["RECIPE", "IntrusionOptions"]

RECIPE = IntrusionRecipe()
