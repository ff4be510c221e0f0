"""The one stage of a recommender, whichever method fitted it.

An item's score is its prior, plus the product of its vector and the user's, plus what each part's evidence is
worth. It compares only with that user's other scores. Evidence is the product of two tables of sparse rows,
each held as `starts`, sorted `columns` and `values`: `links` has a row for each part of each user, whose
columns are rows of `lists`, whose columns are items. `seen` has the items that a user is not offered again.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tuyere.block import Floats, code_of
from tuyere.errors import TuyereError
from tuyere.kernels import F32, F64, I32, Array, Record, inline, kernel
from tuyere.model import Model, StageSpec
from tuyere.quality import MISSING, PARTIAL
from tuyere.stages import Stage, StageSettings, Step, stage_spec
from tuyere.stages.binary_search import index_of

BASES = ("history", "source", "popular")  # what a user's scores rest on; each has its own priors and weights
HISTORY, SOURCE, POPULAR = range(len(BASES))
NOTES = {
    "history": "",
    "source": "this user is known only from the source, so these follow from what it did there",
    "popular": "nothing is known of what suits this user, so these are the popular items",
}


class Pair(Record):
    user: float
    item: float


class Weights(Record):
    """Of the roots of one part's evidence, so that each further piece counts for less."""

    square_root: float
    fourth_root: float


@inline
def worth(weights: Weights, evidence: float) -> float:
    root = math.sqrt(max(evidence, 0.0))
    return weights.square_root * root + weights.fourth_root * math.sqrt(root)


@inline
def product(first: F32, second: F32) -> float:
    total = 0.0
    for k in range(len(first)):
        total += float(first[k]) * second[k]
    return total


@kernel(reorder=True)
def score_pairs(
    users: Array[F64, "users"],
    items: Array[F64, "items"],
    bases: Array[I32, "users"],
    priors: Array[F64, len(BASES), "items"],
    weights: Array[Weights, len(BASES), "parts"],
    user_vectors: Array[F32, "users size"],
    item_vectors: Array[F32, "items size"],
    links_starts: Array[I32, "link_bounds"],
    links_columns: Array[I32, "links"],
    links_values: Array[F32, "links"],
    lists_starts: Array[I32, "list_bounds"],
    lists_columns: Array[I32, "entries"],
    lists_values: Array[F32, "entries"],
    steps: Array[Step, "rows"],
    values: Array[Pair, "rows"],
    out: Array[F64, "rows"],
) -> None:
    for row, step in enumerate(steps):
        user = index_of(values[row].user, users, 0, len(users))
        item = index_of(values[row].item, items, 0, len(items))
        if item < 0 or math.isnan(values[row].user):
            score = math.nan
            step.quality = max(step.quality, MISSING)
        elif user < 0 or bases[user] == POPULAR:
            score = priors[POPULAR, item]
            step.quality = max(step.quality, PARTIAL)
        else:
            parts = weights[bases[user]]
            score = priors[bases[user], item] + product(user_vectors[user], item_vectors[item])
            for own, part in enumerate(parts, user * len(parts)):
                evidence = 0.0
                for link in range(links_starts[own], links_starts[own + 1]):
                    listed = links_columns[link]
                    entry = index_of(item, lists_columns, lists_starts[listed], lists_starts[listed + 1])
                    evidence += links_values[link] * (float(lists_values[entry]) if entry >= 0 else 0.0)
                score += worth(part, evidence)
        out[row] = score


@kernel(reorder=True)
def score_items(
    priors: Array[F64, len(BASES), "items"],
    weights: Array[Weights, len(BASES), "parts"],
    user_vectors: Array[F32, "users size"],
    item_vectors: Array[F32, "items size"],
    links_starts: Array[I32, "link_bounds"],
    links_columns: Array[I32, "links"],
    links_values: Array[F32, "links"],
    lists_starts: Array[I32, "list_bounds"],
    lists_columns: Array[I32, "entries"],
    lists_values: Array[F32, "entries"],
    seen_starts: Array[I32, "seen_bounds"],
    seen_columns: Array[I32, "seen"],
    evidence: Array[F64, "items"],  # scratch
    user: int,
    basis: int,
    scores: Array[F64, "items"],
) -> None:
    """All items at once: minus infinity for those that the user is not to be offered again."""
    if basis == POPULAR:
        for item in range(len(scores)):
            scores[item] = priors[POPULAR, item]
    else:
        for item in range(len(scores)):
            scores[item] = priors[basis, item] + product(user_vectors[user], item_vectors[item])
        for own, part in enumerate(weights[basis], user * len(weights[basis])):
            for item in range(len(scores)):
                evidence[item] = 0.0
            for link in range(links_starts[own], links_starts[own + 1]):
                listed = links_columns[link]
                strength = float(links_values[link])
                for entry in range(lists_starts[listed], lists_starts[listed + 1]):
                    evidence[lists_columns[entry]] += strength * lists_values[entry]
            for item in range(len(scores)):
                scores[item] += worth(part, evidence[item])
    if user >= 0:
        for entry in range(seen_starts[user], seen_starts[user + 1]):
            scores[seen_columns[entry]] = -math.inf


class RankerSettings(StageSettings):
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
    advises = True
    settings: RankerSettings

    def load(self) -> None:
        self.names = self.settings.items
        self.bind(score_pairs, {"items": len(self.names)})
        arrays = {name: np.ascontiguousarray(array) for name, array in self.spec.arrays.items()}
        for name, array in arrays.items():
            self.require(array.dtype.kind != "f" or np.isfinite(array).all(), f'"{name}" is not finite')
        for name in "users", "items":
            codes = arrays[name]
            self.require(len(codes) and (np.diff(codes) > 0).all(), f'"{name}" is empty or unsorted')
        self.user_codes = arrays["users"]
        self.item_codes = arrays["items"]
        self.bases = self.indices("bases", None, below=len(BASES))
        lists = self._sparse_rows("lists", None, len(self.names))
        self._sparse_rows("links", len(self.bases) * self.sizes["parts"] + 1, lists)
        self._sparse_rows("seen", len(self.bases) + 1, len(self.names))
        arrays["evidence"] = np.empty(len(self.names))
        tables = list(score_items.signature.parameters)[:-3]  # all but the user, its basis and the scores
        self._score_items = score_items.bind(**{name: arrays[name] for name in tables})

    @classmethod
    def of(cls, model: Model) -> "Ranker":
        if [stage.kind for stage in model.stages] != ["ranker"]:
            raise TuyereError(f"this {model.task} model suggests nothing; see `tuyere train recommender`")
        return cls(model.stages[0], len(model.inputs))

    def _sparse_rows(self, name: str, bounds: int | None, width: int) -> int:
        """Checks a table, and gives its number of rows."""
        columns = self.indices(f"{name}_columns", None, below=width)
        starts = self.indices(f"{name}_starts", bounds, below=len(columns) + 1)
        self.require(len(starts) and (np.diff(starts) >= 0).all(), f'"{name}" is out of order')
        return len(starts) - 1

    def find(self, code: float) -> int:
        """The user's number, or -1 if it is unknown."""
        place = int(self.user_codes.searchsorted(code))
        return place if place < len(self.user_codes) and self.user_codes[place] == code else -1

    def basis(self, user: int) -> int:
        return POPULAR if user < 0 else int(self.bases[user])

    def scores(self, user: int) -> Floats:
        scores = np.empty(len(self.names))
        self._score_items(user, self.basis(user), scores)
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


def ranker_spec(names: list[str], tables: Mapping[str, Any], **arrays: np.ndarray) -> StageSpec:
    """`tables` are `seen`, `links` and `lists`, as SciPy's sparse rows with sorted indices."""
    for name, table in tables.items():
        arrays[f"{name}_starts"] = table.indptr.astype(np.int32)
        arrays[f"{name}_columns"] = table.indices.astype(np.int32)
        if name != "seen":
            arrays[f"{name}_values"] = table.data
    return stage_spec("ranker", RankerSettings(names), **arrays)
