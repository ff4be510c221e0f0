"""Rows held out of a log, and how well they are ranked. Ties count against the held-out item."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats
from tuyere.stages.recommender.ranker import Ranker
from tuyere_trainer.recipes.recommender.logs import Log, Logs, Mask
from tuyere_trainer.recipes.recommender.parts import Dense, Part, Rows, blocks

TOP, SAMPLED = 10, 99
GAINS = 1 / np.log2(np.arange(TOP) + 2)
FEW_ROWS, MOST_ROWS = 300, 2500  # to hold out
RIVALS = 300  # drawn once for each held-out row, so that settings are compared on the same items


class Figures(NamedTuple):
    sampled_hits: float
    sampled_gain: float
    hits: float
    gain: float


def figures(ahead: Rows, rivals: Rows, weights: Floats | None = None) -> Figures:
    """HR@10 and NDCG@10 of items with so many of their rivals `ahead`: among 99 of those, and among all.

    The former are averaged exactly over every draw of the 99, so they need no seed.
    """
    from scipy.special import gammaln

    def ways(count: NDArray[np.integer], chosen: NDArray[np.integer]) -> Floats:
        return np.asarray(
            gammaln(count + 1) - gammaln(chosen + 1) - gammaln(np.maximum(count - chosen + 1, 0))
        )

    places, ahead, rivals = np.arange(TOP), ahead[:, None], rivals[:, None]
    drawn = np.minimum(rivals, SAMPLED)
    with np.errstate(invalid="ignore"):
        chances = np.exp(ways(ahead, places) + ways(rivals - ahead, drawn - places) - ways(rivals, drawn))
    means = [np.average(each, axis=0, weights=weights) for each in (np.nan_to_num(chances), ahead == places)]
    return Figures(*(float(figure) for each in means for figure in (each.sum(), each @ GAINS)))


def ranks(ranker: Ranker, users: Rows, items: Rows) -> tuple[Rows, Rows]:
    """`ahead` and `rivals`, as a gateway ranks. A user of -1 is unknown."""
    ahead, rivals = np.empty((2, len(users)), np.int64)
    for row, (user, item) in enumerate(zip(users.tolist(), items.tolist(), strict=True)):
        scores = ranker.scores(None if user < 0 else user)
        barred = scores[item] == -np.inf
        ahead[row] = len(scores) + TOP if barred else np.count_nonzero(scores >= scores[item]) - 1
        rivals[row] = max(np.count_nonzero(scores > -np.inf) - 1, ahead[row])
    return ahead, rivals


@dataclass(frozen=True)
class HeldOut:
    rest: Logs
    rows: Log
    seed: int

    @cached_property
    def contest(self) -> tuple[Rows, Mask]:
        """For each row its item and then some others, and which of them take part."""
        random, count, items = np.random.default_rng(self.seed), len(self.rows), self.rows.items
        others = (
            random.integers(items, size=(count, RIVALS))
            if items > RIVALS
            else np.tile(np.arange(items), (count, 1))
        )
        entered = np.column_stack([self.rows.item, others])
        valid = entered != self.rows.item[:, None]
        for block in blocks(count, items):
            barred = self.rest.barred[self.rows.user[block]].toarray()
            valid[block] &= np.take_along_axis(barred, entered[block], axis=1) == 0
        valid[:, 0] = True
        return entered, valid

    def scores(self, part: Part) -> Dense:
        entered, _ = self.contest
        scores = np.empty(entered.shape, np.float32)
        for block in blocks(len(entered), self.rows.items):
            scores[block] = np.take_along_axis(part.scores(self.rows.user[block]), entered[block], axis=1)
        return scores

    def merit(self, scores: Dense, among: Mask | None = None) -> float:
        """What every choice is made by: the mean of 1 / log2(1 + rank), weighted by rating."""
        ahead = ((scores >= scores[:, :1]) & self.contest[1])[:, 1:].sum(axis=1)
        weights = self.rows.weight if among is None else self.rows.weight * among
        return float(weights @ (1 / np.log2(ahead + 2)) / (weights.sum() or 1))


def hold_out(logs: Logs, seed: int) -> HeldOut:
    """Each user's last row, or up to its last fifth where users are few. Only what went well is judged."""
    own = logs.target
    counts = np.bincount(own.user, minlength=own.users)
    present = np.flatnonzero(counts)
    depth = np.clip(counts // 5, 1, -(-FEW_ROWS // len(present)))
    depth[np.random.default_rng(seed).permutation(present)[MOST_ROWS:]] = 0
    if not len(logs.source):  # nothing would be left to go by
        depth[counts == 1] = 0
    last = own.age < depth[own.user]
    rest, judged = replace(logs, target=own.rows(~last)), last & (own.weight > 0)
    if judged.any():
        judged[judged] = rest.barred[own.user[judged], own.item[judged]] == 0
    return HeldOut(rest, own.rows(judged), seed)
