"""`tuyere train softsensor`."""

from tuyere_trainer.recipes.softsensor.options import SoftSensorOptions
from tuyere_trainer.recipes.softsensor.recipe import RECIPE

__all__ = ["RECIPE", "SoftSensorOptions"]
