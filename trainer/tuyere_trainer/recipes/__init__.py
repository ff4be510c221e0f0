"""A recipe for each task: how a model is fitted, and how it is judged."""

from tuyere.registry import look_up
from tuyere_trainer.recipes.recipe import Recipe, TrainOptions

__all__ = ["RECIPES", "Recipe", "TrainOptions", "recipe_for"]

RECIPES = {
    "anomaly": "tuyere_trainer.recipes.anomaly.recipe:AnomalyRecipe",
    "endpoint": "tuyere_trainer.recipes.endpoint.recipe:EndpointRecipe",
    "intrusion": "tuyere_trainer.recipes.intrusion.recipe:IntrusionRecipe",
    "recommender": "tuyere_trainer.recipes.recommender.recipe:RecommenderRecipe",
    "softsensor": "tuyere_trainer.recipes.softsensor.recipe:SoftSensorRecipe",
}


def recipe_for(task: str) -> Recipe:
    recipe: Recipe = look_up(RECIPES, task)()
    return recipe
