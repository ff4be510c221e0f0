"""The kinds of model that an ensemble may hold. Further keywords go to scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuyere.stages import Columns
from tuyere_trainer.modelling.search import Candidate

Reads = Sequence[Columns]

SHRINKAGE = 0.02  # a ridge penalty for each row, which keeps correlated features from cancelling each other


@dataclass(frozen=True)
class Regressor(Candidate):
    """Its estimator is fitted to a standardised target, and by default reads all the problem's features."""

    family: str = ""  # shared by variants of one model; by default, the name that it is made with
    standardise: bool = True  # the features, and fill their gaps
    copies: int = 1  # fitted with different seeds, and averaged
    validate_one_copy: bool = False  # they differ so little that one stands for all on held-back rows
    most_rows: int | None = None  # beyond this, it is fitted to a random sample
    sqrt_target: bool = False  # which suits a target with a long upper tail
    on_linear_residuals: bool = False  # so that it extrapolates; needs `standardise`

    def __post_init__(self) -> None:
        object.__setattr__(self, "family", self.family or self.name)


def linear(name: str = "linear", reads: Reads = (), alpha: float | None = None) -> Regressor:
    from sklearn.linear_model import Ridge, RidgeCV

    return Regressor(name, RidgeCV(np.logspace(-4, 4, 9)) if alpha is None else Ridge(alpha), reads)


def network(
    name: str = "network", reads: Reads = (), copies: int = 1, most_rows: int = 30_000, **how: Any
) -> Regressor:
    from sklearn.neural_network import MLPRegressor

    usual = {"hidden_layer_sizes": (32,), "alpha": 0.1, "learning_rate_init": 0.003, "max_iter": 60}
    return Regressor(name, MLPRegressor(**usual | how), reads, copies=copies, most_rows=most_rows)


def boosted(name: str = "boosted trees", reads: Reads = (), **how: Any) -> Regressor:
    from sklearn.ensemble import HistGradientBoostingRegressor

    usual = {"max_iter": 200, "learning_rate": 0.05, "max_leaf_nodes": 15, "max_features": 0.5}
    estimator = HistGradientBoostingRegressor(early_stopping=False, **usual | how)
    return Regressor(name, estimator, reads, standardise=False, most_rows=200_000)


def forest(name: str = "forest", reads: Reads = (), most_rows: int = 30_000, **how: Any) -> Regressor:
    from sklearn.ensemble import ExtraTreesRegressor

    usual = {"n_estimators": 60, "min_samples_leaf": 3, "max_features": 0.5, "max_leaf_nodes": 512}
    # Standardised, because these trees are fitted in single precision, which would blur a totaliser.
    return Regressor(name, ExtraTreesRegressor(**usual | how), reads, most_rows=most_rows)
