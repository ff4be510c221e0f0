"""A recommender for one domain, helped by another that shares its users.

Tables become logs (reading). Each method gives a part of a score (candidates, linear, hsge). Their settings
and weights are chosen on each user's last row (held_out, blending, choosing), and what was chosen is fitted
again on all rows and becomes one stage (packing).
"""

from tuyere_trainer.recipes.recommender.options import RecommenderOptions
from tuyere_trainer.recipes.recommender.recipe import Recommender

__all__ = ["RECIPE", "RecommenderOptions"]

RECIPE = Recommender()
