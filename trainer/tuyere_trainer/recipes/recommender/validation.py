"""Leave-last-out validation: rows held out of the target, and how well they rank. Ties count against them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tuyere.block import Floats, Mask
from tuyere.stages.recommender.ranker import Ranker
from tuyere_trainer.modelling.interactions import Dense, Integers, Interactions, chunks
from tuyere_trainer.recipes.recommender.domains import Domains
from tuyere_trainer.recipes.recommender.scorers import Scorer

TOP = 10
SAMPLED = 99
GAINS = 1 / np.log2(np.arange(TOP) + 2)
WANTED_ROWS = 300  # to hold out
MAX_USERS = 2500  # whose rows are held out
NEGATIVES = 300  # drawn once for each held-out row, so that settings are compared on the same items


class RankingMetrics(NamedTuple):
    """HR@10 and NDCG@10: among 99 other items, and among all."""

    sampled_hit_rate: float
    sampled_ndcg: float
    hit_rate: float
    ndcg: float


def ranking_metrics(ranked: Integers, weights: Floats | None = None) -> RankingMetrics:
    """From what `ranks` gives. The sampled ones are exact means over every draw."""
    from scipy.stats import hypergeom  # slow to import, and a replay does without

    places = np.arange(TOP)
    ahead, others = ranked[:, :, None]
    others = np.maximum(others, 1)  # SciPy draws from no empty set, and one more behind changes nothing
    probabilities = np.exp(hypergeom.logpmf(places, others, ahead, np.minimum(others, SAMPLED)))
    sampled = np.average(probabilities, axis=0, weights=weights)
    full = np.average(ahead == places, axis=0, weights=weights)
    return RankingMetrics(*map(float, (sampled.sum(), sampled @ GAINS, full.sum(), full @ GAINS)))


def ranks(ranker: Ranker, users: Integers, items: Integers) -> Integers:
    """Two rows: how many items a gateway ranks ahead of each, and of how many. A user of -1 is unknown."""
    found = np.empty((2, len(users)), np.int64)
    for row, (user, item) in enumerate(zip(users.tolist(), items.tolist(), strict=True)):
        scores = ranker.scores(user)
        excluded = scores[item] == -np.inf
        ahead = len(scores) + TOP if excluded else np.count_nonzero(scores >= scores[item]) - 1
        found[:, row] = ahead, max(np.count_nonzero(scores > -np.inf) - 1, ahead)
    return found


@dataclass(frozen=True)
class LeaveLastOut:
    rest: Domains
    rows: Interactions
    seed: int

    @cached_property
    def candidates(self) -> Integers:
        """For each row its item, and then negatives."""
        count = len(self.rows)
        if self.rows.items > NEGATIVES:
            negatives = np.random.default_rng(self.seed).integers(self.rows.items, size=(count, NEGATIVES))
        else:
            negatives = np.tile(np.arange(self.rows.items), (count, 1))
        return np.column_stack([self.rows.item, negatives])

    @cached_property
    def eligible(self) -> Mask:
        """Which of the candidates could be offered."""
        eligible = self.candidates != self.rows.item[:, None]
        for chunk in chunks(len(self.rows), self.rows.items):
            excluded = self.rest.excluded[self.rows.user[chunk]].toarray()
            eligible[chunk] &= np.take_along_axis(excluded, self.candidates[chunk], axis=1) == 0
        eligible[:, 0] = True
        return np.asarray(eligible)

    def scores(self, scorer: Scorer) -> Dense:
        """Of the candidates."""
        scores = np.empty(self.candidates.shape, np.float32)
        for chunk in chunks(len(self.rows), self.rows.items):
            of_all = scorer.scores(self.rows.user[chunk])
            scores[chunk] = np.take_along_axis(of_all, self.candidates[chunk], axis=1)
        return scores

    def ndcg(self, scorer: Scorer) -> float:
        """What settings are chosen by: the mean of 1 / log2(1 + rank), weighted by rating."""
        scores = self.scores(scorer)
        ahead = ((scores >= scores[:, :1]) & self.eligible)[:, 1:].sum(axis=1)
        return float(self.rows.weight @ (1 / np.log2(ahead + 2)) / (self.rows.weight.sum() or 1))


def hold_out(domains: Domains, seed: int) -> LeaveLastOut:
    """Each user's last row, or up to its last fifth where users are few. Only what went well is judged."""
    target = domains.target
    counts = np.bincount(target.user, minlength=target.users)
    present = np.flatnonzero(counts)
    depth = np.clip(counts // 5, 1, np.ceil(WANTED_ROWS / len(present)))
    depth[np.random.default_rng(seed).permutation(present)[MAX_USERS:]] = 0
    if not len(domains.source):  # nothing would be left to go by
        depth[counts == 1] = 0
    last = target.age < depth[target.user]
    rest = replace(domains, target=target.rows(~last))
    judged = last & (target.weight > 0)
    if judged.any():
        judged[judged] = rest.excluded[target.user[judged], target.item[judged]] == 0
    return LeaveLastOut(rest, target.rows(judged), seed)
