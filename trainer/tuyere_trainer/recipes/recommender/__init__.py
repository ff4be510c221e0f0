"""A recommender for one domain, helped by another that shares its users."""

from tuyere_trainer.recipes.recommender.recipe import RecommenderRecipe

RECIPE = RecommenderRecipe()
