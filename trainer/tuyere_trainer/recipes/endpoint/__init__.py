"""End points: how long a batch has left, or what a column will be at its end."""

from tuyere_trainer.recipes.endpoint.options import EndpointOptions
from tuyere_trainer.recipes.endpoint.recipe import EndpointRecipe

__all__ = ["RECIPE", "EndpointOptions"]

RECIPE = EndpointRecipe()
