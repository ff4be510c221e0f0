"""The flags of `tuyere train anomaly`."""

from dataclasses import dataclass

from tuyere.options import option
from tuyere_trainer.recipes.recipe import TrainOptions


@dataclass(frozen=True)
class AnomalyOptions(TrainOptions):
    method: str = option("how to fit", "auto", choices=("auto", "entropy-knn"))
    label: str | None = option("a column that marks known faults, or names their kinds", None, metavar="COL")
