"""How much each method counts, and the stage that adds them up.

The weights are a conditional logit: those under which held-out items are likeliest among their negatives.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array, vstack

from tuyere.block import Floats, Mask
from tuyere.model import StageSpec
from tuyere.stages.recommender.ranker import POPULAR, ranker_spec
from tuyere_trainer.modelling.interactions import Dense, Sparse, Vectors
from tuyere_trainer.recipes.recommender.domains import Domains
from tuyere_trainer.recipes.recommender.methods import FROM_SOURCE, POPULARITY
from tuyere_trainer.recipes.recommender.scorers import ItemEvidence, Scorer, popularity, scaled
from tuyere_trainer.recipes.recommender.validation import LeaveLastOut

MIN_ROWS = 20  # held out, to weigh methods by
TIE_BREAK = 1e-6
PRIOR_WEIGHT = 0.15  # standardised
PRIOR_STRENGTH = 5.0  # how firmly each weight is drawn to that: few rows prove little
WORTH_ITS_SIZE = 0.002  # in the log likelihood of a row

Scorers = Mapping[str, Sequence[Scorer]]  # by method
# By method. Popularity has a weight for each of its columns, Vectors have one, and each ItemEvidence has two.
Blend = dict[str, Floats]


class Blender:
    """Weighs scorers fitted without the held-out rows. Each basis of a user gets its own blend."""

    def __init__(self, held: LeaveLastOut, scorers: Scorers) -> None:
        self._held = held
        self._scorers = scorers
        self._in_target = held.rest.target.active[held.rows.user]
        # By method: terms by rows by candidates.
        self._terms = {POPULARITY: popularity(held.rest).T.astype(np.float32)[:, held.candidates]}
        for name, own in scorers.items():
            self._terms[name] = np.stack([term for scorer in own for term in _terms(held, scorer)])

    def alone(self, name: str) -> list[Blend]:
        for_source = name if name in ("hsge", POPULARITY) else FROM_SOURCE
        return [self._equal([name]), self._equal([for_source]), self._equal([])]

    def blended(self, names: Sequence[str], rows: Mask) -> list[Blend]:
        """Every user who is in the source stands in for those who are only there."""
        in_source = self._held.rest.source.active[self._held.rows.user]
        for_source = [FROM_SOURCE] if FROM_SOURCE in self._scorers else []
        blends = []
        for used, among in (names, rows & self._in_target), (for_source, rows & in_source), ([], rows):
            blend = self._fit(used, among)[0] if among.sum() >= MIN_ROWS else self._equal(used)
            # So that items for which nothing speaks still have an order.
            blend[POPULARITY][0] = max(blend[POPULARITY][0], 1e-3)
            blends.append(blend)
        return blends

    def needed(self, names: Sequence[str]) -> list[str]:
        """Backward elimination of the methods that the others make up for."""
        if self._in_target.sum() < 2 * MIN_ROWS:
            return [name for name in names if name in ("linear", "again", "neighbours")]
        kept = list(names)
        _, kept_loss = self._fit(kept, self._in_target)
        for name in reversed(names):
            fewer = [other for other in kept if other != name]
            _, loss = self._fit(fewer, self._in_target)
            if loss < kept_loss + WORTH_ITS_SIZE:
                kept = fewer
                kept_loss = loss
        return kept

    def _equal(self, names: Sequence[str]) -> Blend:
        """For one method alone, or where too few rows are held out. Popularity only breaks ties."""
        used = [name for name in names if name in self._scorers]
        blend = {POPULARITY: np.eye(len(self._terms[POPULARITY]))[0] * (TIE_BREAK if used else 1)}
        for name in used:
            weights = [[1.0] if isinstance(each, Vectors) else [1.0, 0.0] for each in self._scorers[name]]
            blend[name] = np.concatenate(weights)
        return blend

    def _fit(self, names: Sequence[str], rows: Mask) -> tuple[Blend, float]:
        """The blend with popularity, and its loss. No weight is negative: evidence never lowers an item."""
        from scipy.optimize import minimize

        names = [POPULARITY, *names]
        terms = np.concatenate([self._terms[name][:, rows] for name in names])
        spread = terms.std(axis=(1, 2)) + 1e-6
        terms /= spread[:, None, None]
        flat = terms.reshape(len(terms), -1)
        excluded = np.where(self._held.eligible[rows], 0, -np.inf).astype(np.float32)
        ratings = self._held.rows.weight[rows]

        def loss(weights: Floats) -> tuple[float, Floats]:
            scores = (weights.astype(np.float32) @ flat).reshape(excluded.shape) + excluded
            scores -= scores.max(axis=1, keepdims=True)
            errors = np.exp(scores)
            sums = errors.sum(axis=1, dtype=np.float64)
            errors *= (ratings / sums).astype(np.float32)[:, None]
            errors[:, 0] -= ratings
            away = weights - PRIOR_WEIGHT
            value = ratings @ (np.log(sums) - scores[:, 0]) + PRIOR_STRENGTH * (away**2).sum()
            gradient = flat @ errors.ravel() + 2 * PRIOR_STRENGTH * away
            return value / ratings.sum(), gradient / ratings.sum()

        start = np.full(len(terms), PRIOR_WEIGHT)
        bounds = [(0, None)] * len(terms)
        found = minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-6, "maxiter": 60})
        ends = np.cumsum([len(self._terms[name]) for name in names])[:-1]
        weights = np.where(spread > 1e-5, found.x / spread, 0)
        return dict(zip(names, np.split(weights, ends), strict=True)), float(found.fun)


def _terms(held: LeaveLastOut, scorer: Scorer) -> list[Dense]:
    """What the ranker's kernels weigh."""
    if isinstance(scorer, Vectors):
        return [held.scores(scorer)]
    root = np.sqrt(np.maximum(held.scores(scorer), 0))
    return [root, np.sqrt(root)]


def pack(domains: Domains, scorers: Scorers, blends: Sequence[Blend]) -> StageSpec:
    """`blends` has one for each basis. A user keeps only the links that its blend uses."""
    target = domains.target
    bases = domains.bases
    bases[~np.isin(bases, [basis for basis, blend in enumerate(blends) if len(blend) > 1])] = POPULAR
    user_vectors = [np.zeros((target.users, 0), np.float32)]
    item_vectors = [np.zeros((target.items, 0), np.float32)]
    evidence = []
    weights = []
    for name in dict.fromkeys(name for blend in blends for name in blend if name != POPULARITY):
        unused = np.zeros_like(next(blend[name] for blend in blends if name in blend))
        by_scorer = np.hsplit(np.array([blend.get(name, unused) for blend in blends]), len(scorers[name]))
        for scorer, by_basis in zip(scorers[name], by_scorer, strict=True):
            if isinstance(scorer, Vectors):
                user_vectors.append(scorer.users * by_basis[bases])
                item_vectors.append(scorer.items)
            elif by_basis.any():
                used = np.sign(by_basis[bases].sum(axis=1))
                evidence.append(ItemEvidence(scaled(scorer.links, used), scorer.lists))
                weights.append(by_basis)
    links, lists = _joined(evidence, target.users, target.items)
    popular = popularity(domains)
    tables = {"seen": domains.excluded, "links": links, "lists": lists}
    for table in tables.values():
        table.sort_indices()
    links.data = _rounded(links.data, 5)
    lists.data = _rounded(lists.data, 5)
    return ranker_spec(
        target.names,
        tables,
        users=domains.user_codes,
        items=target.codes,
        bases=bases,
        priors=np.array([popular @ blend[POPULARITY] for blend in blends]),
        weights=np.reshape(weights, (-1, len(blends), 2)).transpose(1, 0, 2).copy(),
        user_vectors=_rounded(np.hstack(user_vectors), 11),
        item_vectors=_rounded(np.hstack(item_vectors), 11),
    )


def _joined(evidence: Sequence[ItemEvidence], users: int, items: int) -> tuple[Sparse, Sparse]:
    """Links with a row for each evidence of each user. Lists that several share are kept once."""
    if not evidence:
        return csr_array((0, 0)), csr_array((0, items))
    distinct = {id(each.lists): each.lists for each in evidence}
    lists = vstack(list(distinct.values()), format="csr")
    first = dict(zip(distinct, np.cumsum([0, *(each.shape[0] for each in distinct.values())]), strict=False))
    shifted = [
        csr_array((links.data, links.indices + first[id(own)], links.indptr), (users, lists.shape[0]))
        for links, own in evidence
    ]
    by_user = np.arange(users * len(evidence)).reshape(-1, users).T.ravel()
    return vstack(shifted, format="csr")[by_user], lists


def _rounded(values: Dense, bits: int) -> Dense:
    """Digits that no ranking depends on would be most of the file."""
    fraction, exponent = np.frexp(values.astype(np.float32))
    return np.asarray(np.ldexp(np.round(fraction * 2**bits), exponent - bits), np.float32)
