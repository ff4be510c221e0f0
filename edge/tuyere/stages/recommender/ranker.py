"""The one stage of a recommender, whichever method fitted it."""

from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from tuyere.block import Floats, Indices, code_of
from tuyere.errors import TuyereError
from tuyere.kernels import ranking
from tuyere.kernels.ranking import POPULAR
from tuyere.model import Model, StageSpec
from tuyere.stages.stage import Stage
from tuyere.stages.steps import Steps

BASES = ("history", "source", "popular")  # in the kernels' order
NOTES = {
    "history": "",
    "source": "this user is known only from the source, so these follow from what it did there",
    "popular": "nothing is known of what suits this user, so these are the popular items",
}


class Settings(Struct, forbid_unknown_fields=True):
    items: list[str]  # as they were spelt in training


class Advice(NamedTuple):
    basis: str
    items: list[str]  # best first
    scores: list[float]

    def rows(self) -> list[tuple[int, str, float, str]]:
        """Rank, item, score and basis."""
        pairs = zip(self.items, self.scores, strict=True)
        return [(rank, item, score, self.basis) for rank, (item, score) in enumerate(pairs, 1)]


class Ranker(Stage):
    """From the codes of a user and an item to a score, which compares only with that user's other scores.

    A score is the item's prior, plus the product of the two vectors, plus what each part's evidence is worth.
    `priors` and `weights` have a row for each of BASES, and `bases` says which is a user's. `seen` lists the
    items that a user is not to be offered again. See `kernels.ranking` for `links` and `lists`.
    """

    width = 1
    advises = True

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        self.names = self.settings(Settings).items
        self.user_codes, self.item_codes = self._codes("users", None), self._codes("items", len(self.names))
        self.require(in_width == 2, "it must read a user and an item")
        users, items = len(self.user_codes), len(self.names)
        self.bases = self.indices("bases", users, below=len(BASES))
        self.priors = self.array("priors", len(BASES), items)
        weights = self.array("weights", len(BASES), None, 2)
        user_vectors = self.array("user_vectors", users, None, dtype=np.float32)
        parts, size = weights.shape[1], user_vectors.shape[1]
        item_vectors = self.array("item_vectors", items, size, dtype=np.float32)
        lists = self._table("lists", None, items)
        links = self._table("links", users * parts, len(lists[0]) - 1)
        self._seen_starts, self._seen = self._rows("seen", users, items)
        numbers = self.priors, weights, user_vectors, item_vectors, lists[2], links[2]
        self.require(all(np.isfinite(each).all() for each in numbers), "some of its numbers are not finite")
        shared = items, parts, size, self.bases, *numbers[:4], *links, *lists
        self._score_pairs = ranking.score_pairs.bind(*shared, users, self.user_codes, self.item_codes)
        self._score_items = ranking.score_items.bind(*shared, np.empty(items))

    @classmethod
    def of(cls, model: Model) -> "Ranker":
        if [stage.kind for stage in model.stages] != ["ranker"]:
            raise TuyereError(f"this {model.task} model suggests nothing; see `tuyere train recommender`")
        return cls(model.stages[0], len(model.inputs))

    def _codes(self, name: str, count: int | None) -> Floats:
        codes = self.array(name, count)
        self.require(bool(np.isfinite(codes).all()), f'"{name}" is not finite')
        self.require(len(codes) > 0 and bool((np.diff(codes) > 0).all()), f'"{name}" is empty or unsorted')
        return codes

    def _rows(self, name: str, rows: int | None, width: int) -> tuple[Indices, Indices]:
        columns = self.indices(f"{name}_columns", None, below=width)
        starts = self.indices(f"{name}_starts", None if rows is None else rows + 1, below=len(columns) + 1)
        self.require(len(starts) > 0 and bool((np.diff(starts) >= 0).all()), f'"{name}" is out of order')
        return starts, columns

    def _table(self, name: str, rows: int | None, width: int) -> tuple[Indices, Indices, Any]:
        starts, columns = self._rows(name, rows, width)
        return starts, columns, self.array(f"{name}_values", len(columns), dtype=np.float32)

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        self._score_pairs(len(values), values, steps.quality, out)

    def find(self, code: float) -> int | None:
        place = int(self.user_codes.searchsorted(code))
        return place if place < len(self.user_codes) and self.user_codes[place] == code else None

    def basis(self, user: int | None) -> int:
        return POPULAR if user is None else int(self.bases[user])

    def scores(self, user: int | None) -> Floats:
        """Of every item; minus infinity for those that the user is not to be offered again."""
        scores: Floats = self.priors[POPULAR].copy()
        if self.basis(user) != POPULAR:
            self._score_items(user, scores)
        if user is not None:
            scores[self._seen[self._seen_starts[user] : self._seen_starts[user + 1]]] = -np.inf
        return scores

    def advise(self, name: object, count: int) -> Advice:
        if count < 1:
            raise TuyereError("--top must be 1 or more")
        user = self.find(code_of(name))
        scores = self.scores(user)
        last = max(len(scores) - count, 0)
        best = np.flatnonzero(scores >= max(np.partition(scores, last)[last], np.finfo(float).min))
        best = best[np.argsort(-scores[best], kind="stable")[:count]]
        return Advice(BASES[self.basis(user)], [self.names[i] for i in best.tolist()], scores[best].tolist())
