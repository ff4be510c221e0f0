"""How much each part counts: the weights under which held-out items are likeliest to beat their rivals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tuyere.block import Floats
from tuyere_trainer.recipes.recommender.held_out import HeldOut
from tuyere_trainer.recipes.recommender.logs import Mask
from tuyere_trainer.recipes.recommender.parts import Dense, Part, Vectors

POPULARITY = "popularity"
TIE_BREAK = 1e-6
USUAL, PULL = 0.15, 5.0  # a standardised weight, and how firmly each is drawn to it: few rows prove little
WORTH_ITS_SIZE = 0.002  # in the log likelihood of a row

# By method. Popularity has a weight for each of its columns, vectors have one, and each Evidence has two.
Blend = dict[str, Floats]


@dataclass(frozen=True)
class Entries:
    """The terms of each method's score, for the held-out items and their rivals."""

    held: HeldOut
    terms: Mapping[str, Dense]  # terms by rows by items

    @classmethod
    def of(cls, held: HeldOut, popular: Floats, methods: Mapping[str, Sequence[Part]]) -> "Entries":
        terms = {
            name: np.stack([t for part in parts for t in _terms(held, part)])
            for name, parts in methods.items()
        }
        return cls(held, {POPULARITY: popular.T.astype(np.float32)[:, held.contest[0]], **terms})

    def fit(self, names: Sequence[str], rows: Mask) -> tuple[Blend, float]:
        """Also gives the mean loss. No weight is negative, so more evidence never lowers an item."""
        from scipy.optimize import minimize

        terms = np.concatenate([self.terms[name][:, rows] for name in names])
        spread = terms.std(axis=(1, 2)) + 1e-6
        terms /= spread[:, None, None]
        barred = np.where(self.held.contest[1][rows], 0, -np.inf).astype(np.float32)
        counts = self.held.rows.weight[rows]
        flat, total = terms.reshape(len(terms), -1), counts.sum()

        def loss(weights: Floats) -> tuple[float, Floats]:
            scores = (weights.astype(np.float32) @ flat).reshape(barred.shape) + barred
            scores -= scores.max(axis=1, keepdims=True)
            chances = np.exp(scores)
            sums = chances.sum(axis=1, dtype=np.float64)
            chances *= (counts / sums).astype(np.float32)[:, None]
            chances[:, 0] -= counts
            value = counts @ (np.log(sums) - scores[:, 0]) + PULL * ((weights - USUAL) ** 2).sum()
            return value / total, (flat @ chances.ravel() + 2 * PULL * (weights - USUAL)) / total

        start, bounds = np.full(len(terms), USUAL), [(0, None)] * len(terms)
        found = minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-6, "maxiter": 60})
        ends = np.cumsum([len(self.terms[name]) for name in names])[:-1]
        weights = np.where(spread > 1e-5, found.x / spread, 0)
        return dict(zip(names, np.split(weights, ends), strict=True)), float(found.fun)

    def needed(self, names: Sequence[str], rows: Mask) -> list[str]:
        """Without the methods that the others make up for."""
        kept, (_, least) = list(names), self.fit(names, rows)
        for name in reversed(names[1:]):
            fewer = [other for other in kept if other != name]
            if (loss := self.fit(fewer, rows)[1]) < least + WORTH_ITS_SIZE:
                kept, least = fewer, loss
        return kept

    def scores(self, blend: Blend) -> Dense:
        return np.asarray(sum(np.tensordot(weights, self.terms[name], 1) for name, weights in blend.items()))


def _terms(held: HeldOut, part: Part) -> list[Dense]:
    """What `kernels.ranking.worth` weighs."""
    if isinstance(part, Vectors):
        return [held.scores(part)]
    root = np.sqrt(np.maximum(held.scores(part), 0))
    return [root, np.sqrt(root)]


def evenly(popular: Floats, methods: Mapping[str, Sequence[Part]]) -> Blend:
    """For one method alone, or where no row can be held out. Popularity only breaks ties."""
    blend = {POPULARITY: np.eye(popular.shape[1])[0] * (TIE_BREAK if methods else 1)}
    for name, parts in methods.items():
        blend[name] = np.concatenate([[1.0] if isinstance(part, Vectors) else [1.0, 0.0] for part in parts])
    return blend
