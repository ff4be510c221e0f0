"""A recipe for each task: how a model is fitted, and how it is judged."""

from tuyere.registry import look_up
from tuyere_trainer.recipes.recipe import Recipe, TrainOptions

__all__ = ["RECIPES", "Recipe", "TrainOptions", "recipe_for"]

RECIPES = {
    "anomaly": "tuyere_trainer.recipes.anomaly:RECIPE",
    "endpoint": "tuyere_trainer.recipes.endpoint.recipe:RECIPE",
    "intrusion": "tuyere_trainer.recipes.intrusion:RECIPE",
    "recommender": "tuyere_trainer.recipes.recommender:RECIPE",
    "softsensor": "tuyere_trainer.recipes.softsensor.recipe:RECIPE",
}


def recipe_for(task: str) -> Recipe:
    recipe: Recipe = look_up(RECIPES, task)
    return recipe
