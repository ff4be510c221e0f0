"""What is to be predicted, from what, and how predictions are judged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tuyere.block import Floats, RowNumbers
from tuyere.stages import Columns
from tuyere_trainer.modelling.splits import Fold

Loss = Literal["squared", "absolute"]
Predictions = Mapping[str, Floats]  # for every row, by the name of a candidate, a naive rule or an output


def error_of(errors: Floats, loss: Loss, weights: Floats | None = None) -> float:
    """RMSE or MAE."""
    if loss == "absolute":
        return float(np.average(np.abs(errors), weights=weights))
    return float(np.sqrt(np.average(errors**2, weights=weights)))


@dataclass(frozen=True)
class Problem:
    features: Mapping[Columns, Floats]  # as `replay` keeps them; NaN where missing
    target: Floats  # finite
    folds: Sequence[Fold]  # no row is tested twice
    weights: Floats | None = None
    loss: Loss = "squared"
    seed: int = 0
    groups: RowNumbers | None = None  # rows that err together, such as a batch's, are one piece of evidence
    drifts: bool = False  # the folds are periods, and the next one may be worse than their average
    # Where features were themselves chosen by the target: those that each fold's training rows chose.
    fold_features: Sequence[Mapping[Columns, Floats]] | None = None

    @property
    def tested(self) -> RowNumbers:
        return np.concatenate([fold.test for fold in self.folds])

    def matrix(self, reads: Sequence[Columns], fold: int | None = None) -> Floats:
        """These features side by side or, with a `fold`, what stands for them there."""
        features = self.features if fold is None or not self.fold_features else self.fold_features[fold]
        return np.column_stack([features[each] for each in reads])

    def weights_of(self, rows: RowNumbers) -> Floats:
        return np.ones(len(rows)) if self.weights is None else self.weights[rows] / self.weights[rows].mean()

    def error(self, predicted: Floats, rows: RowNumbers | None = None) -> float:
        """Of predictions for every row, over those given or else all that the folds test."""
        rows = self.tested if rows is None else rows
        return error_of(predicted[rows] - self.target[rows], self.loss, self.weights_of(rows))
