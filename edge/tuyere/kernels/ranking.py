"""A recommender's scores: for pairs of a user and an item, or for all of one user's items at once.

Both tables are sparse rows: `starts`, sorted `columns` and `values`. `links` has a row for each part of each
user, whose columns are rows of `lists`, whose columns are items.
"""

import math

from tuyere.kernels import F32, F64, I8, I32, inline, kernel
from tuyere.quality import MISSING, PARTIAL

HISTORY, SOURCE, POPULAR = range(3)  # what a user's scores rest on


@inline
def place_of(values: F64, count: int, wanted: float) -> int:
    """Among sorted values, or -1."""
    at = 0
    while count > 1:
        half = count // 2
        at += half * (values[at + half] <= wanted)
        count -= half
    return at if values[at] == wanted else -1


@inline
def cell(starts: I32, columns: I32, values: F32, row: int, column: int) -> float:
    at = int(starts[row])
    count = starts[row + 1] - at
    if count == 0:
        return 0.0
    while count > 1:
        half = count // 2
        at += half * (columns[at + half] <= column)
        count -= half
    return float(values[at]) if columns[at] == column else 0.0


@inline
def worth(weights: F64, at: int, evidence: float) -> float:
    """Each further piece of one part's evidence counts for less."""
    root = math.sqrt(max(evidence, 0.0))
    return float(weights[2 * at] * root + weights[2 * at + 1] * math.sqrt(root))


@inline
def product(size: int, user_vectors: F32, item_vectors: F32, user: int, item: int) -> float:
    total = 0.0
    for k in range(size):
        total += float(user_vectors[user * size + k]) * item_vectors[item * size + k]
    return total


@kernel(reorder=True)
def score_pairs(
    items: int, parts: int, size: int, bases: I32, priors: F64, weights: F64, user_vectors: F32,
    item_vectors: F32, link_starts: I32, link_columns: I32, link_values: F32, list_starts: I32,
    list_columns: I32, list_values: F32, users: int, user_codes: F64, item_codes: F64,
    rows: int, values: F64, quality: I8, out: F64,
) -> None:  # fmt: skip
    for row in range(rows):
        user = place_of(user_codes, users, values[2 * row])
        item = place_of(item_codes, items, values[2 * row + 1])
        if item < 0 or math.isnan(values[2 * row]):
            out[row], quality[row] = math.nan, max(quality[row], MISSING)
        elif user < 0 or bases[user] == POPULAR:
            out[row], quality[row] = priors[POPULAR * items + item], max(quality[row], PARTIAL)
        else:
            basis = bases[user]
            score = priors[basis * items + item] + product(size, user_vectors, item_vectors, user, item)
            for part in range(parts):
                evidence = 0.0
                for at in range(link_starts[user * parts + part], link_starts[user * parts + part + 1]):
                    listed = cell(list_starts, list_columns, list_values, link_columns[at], item)
                    evidence += link_values[at] * listed
                score += worth(weights, basis * parts + part, evidence)
            out[row] = score


@kernel(reorder=True)
def score_items(
    items: int, parts: int, size: int, bases: I32, priors: F64, weights: F64, user_vectors: F32,
    item_vectors: F32, link_starts: I32, link_columns: I32, link_values: F32, list_starts: I32,
    list_columns: I32, list_values: F32, evidence: F64, user: int, out: F64,
) -> None:  # fmt: skip
    """For a user whose basis is not POPULAR. `evidence` is room for a number for each item."""
    basis = bases[user]
    for item in range(items):
        out[item] = priors[basis * items + item] + product(size, user_vectors, item_vectors, user, item)
    for part in range(parts):
        for item in range(items):
            evidence[item] = 0.0
        for at in range(link_starts[user * parts + part], link_starts[user * parts + part + 1]):
            row, strength = link_columns[at], float(link_values[at])
            for entry in range(list_starts[row], list_starts[row + 1]):
                evidence[list_columns[entry]] += strength * list_values[entry]
        for item in range(items):
            out[item] += worth(weights, basis * parts + part, evidence[item])
