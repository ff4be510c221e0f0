"""What explains each signal: a few other signals, the operating mode, the time of day."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats, Indices
from tuyere.kernels.bank import MODES, TERMS

FOLDS = 5
WORTH_A_TERM = 0.97  # each term must bring the held-out error down to this share
WORTH_A_RELATION = 0.7  # and all of them together to this
EXACT = 1e-9  # a copy or a sum of other columns says nothing of the process
MOST_MISSING = 0.25  # of a signal's rows, to take part in relations
LEAST_ROWS = 10 * FOLDS
SHORTEST_STAY, LEAST_VISITS = 10, 3  # of a mode: rows on average, and separate times
VALLEY = 0.25  # of a signal's range, nearly empty, parts two modes


class Relations(NamedTuple):
    terms: Indices
    weights: Floats  # a set for each fold that was left out, then one from all rows
    bias: Floats


def folds(rows: int) -> list[slice]:
    return [slice(rows * k // FOLDS, rows * (k + 1) // FOLDS) for k in range(FOLDS)]


def fit_relations(features: Floats, width: int) -> Relations:
    """The first `width` features are the signals themselves, and the next as many are their mode's centre."""
    missing = np.isnan(features)
    usable = _mostly_complete(missing)
    complete = missing[:, usable].sum(axis=1) == 0
    terms = np.full((width, TERMS), -1, np.int32)
    weights, bias = np.zeros((FOLDS + 1, width, TERMS)), np.zeros((FOLDS + 1, width))
    if complete.sum() < LEAST_ROWS or not usable.any():
        return Relations(terms, weights, bias)
    table = np.column_stack([np.where(usable & complete[:, None], features, 0), complete])
    held = np.stack([table[fold].T @ table[fold] for fold in folds(len(table))])
    whole = held.sum(axis=0)
    kept = np.concatenate([whole - held, whole[None]])
    path = _greedy_path(whole[:-1, :-1] - np.outer(whole[-1, :-1], whole[-1, :-1]) / whole[-1, -1], width)
    target = np.arange(width)[:, None]
    best = np.diag(whole)[:width] - whole[-1, :width] ** 2 / whole[-1, -1]
    best = best * WORTH_A_RELATION / WORTH_A_TERM
    for size in range(1, min(TERMS, int((path >= 0).sum(axis=1).max())) + 1):
        used = np.column_stack([path[:, :size], np.full(width, -1)])  # the last column is the constant
        square = np.s_[:, used[:, :, None], used[:, None, :]]
        ridge = EXACT * whole[-1, -1] * np.eye(size + 1)
        fitted = np.linalg.solve(kept[square] + ridge, kept[:, used, target][..., None])[..., 0]
        tried = fitted[:FOLDS]
        error = np.diag(whole)[:width] - 2 * (tried * held[:, used, target]).sum(axis=(0, 2))
        error += np.einsum("fja,fjab,fjb->j", tried, held[square], tried)
        better = (error < WORTH_A_TERM * best) & (path[:, size - 1] >= 0)
        best[better], terms[better, :size] = error[better], path[better, :size]
        weights[:, better, :size], bias[:, better] = fitted[:, better, :size], fitted[:, better, size]
    return Relations(terms, weights, bias)


def _mostly_complete(missing: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The most columns that leave a third of the rows whole."""
    order = np.argsort(missing.sum(axis=0), kind="stable")
    usable = np.empty(len(order), bool)
    usable[order] = np.logical_or.accumulate(missing[:, order], axis=1).mean(axis=0) <= 2 / 3
    usable[missing.mean(axis=0) > MOST_MISSING] = False
    return usable


def _greedy_path(covariance: Floats, width: int) -> Indices:
    """Forward selection for all signals at once, by a growing Cholesky factor for each."""
    own, size = np.arange(width), np.diag(covariance)
    shared, unexplained = covariance[:width].copy(), np.tile(size, (width, 1))
    allowed = np.ones(shared.shape, bool)
    allowed[:, width : 2 * width] = np.eye(width, dtype=bool)
    allowed[own, own] = False
    path, factor = np.full((width, TERMS), -1, np.int32), np.zeros((TERMS, *shared.shape))
    for step in range(TERMS):
        gain = shared**2 / np.maximum(unexplained, 1e-300)
        left = unexplained[own, own][:, None] - gain
        gain[~(allowed & (unexplained > 1e3 * EXACT * size + 1e-9) & (left > EXACT * size[:width, None]))] = 0
        chosen = gain.argmax(axis=1)
        found = gain[own, chosen] > 0
        path[found, step] = chosen[found]
        row = covariance[chosen] - np.einsum("kj,kjf->jf", factor[:, own, chosen], factor)
        factor[step, found] = row[found] / np.sqrt(unexplained[own, chosen][found])[:, None]
        shared -= factor[step, own, own][:, None] * factor[step]
        unexplained -= factor[step] ** 2
    return path


def find_modes(levels: Floats) -> Floats:
    """The centres of clearly separate states that the plant returns to; none if it has only one."""
    levels = np.nan_to_num(levels[np.isnan(levels).mean(axis=1) < 0.5])
    waiting = [np.arange(len(levels))]
    found: list[NDArray[np.intp]] = []
    while waiting:
        rows = waiting.pop(0)
        upper = _split(levels[rows]) if len(waiting) + len(found) + 2 <= MODES else None
        if upper is None:
            found.append(rows)
        else:
            waiting += [rows[upper], rows[~upper]]
    modes = np.full((MODES, levels.shape[1]), np.nan)
    if len(found) > 1:
        modes[: len(found)] = [levels[rows].mean(axis=0) for rows in found]
    return modes


def _split(levels: Floats) -> NDArray[np.bool_] | None:
    if len(levels) < LEAST_ROWS:
        return None
    marks = np.sort(levels, axis=0)[np.linspace(0.02 * len(levels), 0.98 * len(levels), 49).astype(int)]
    valleys = np.diff(marks[1:-1], axis=0) / (marks[-1] - marks[0] + 1e-9)
    for j in np.argsort(-valleys.max(axis=0))[: (valleys.max(axis=0) > VALLEY).sum()]:
        widest = valleys[:, j].argmax() + 1
        upper: NDArray[np.bool_] = levels[:, j] > marks[widest : widest + 2, j].mean()
        if 2 * LEAST_VISITS - 1 <= np.count_nonzero(np.diff(upper)) <= len(levels) / SHORTEST_STAY:
            return upper
    return None
