"""Residual models: each signal regressed on a few features of the others, the operating mode and the clock.

Forward selection puts each signal's regressors in order, and cross-validation on blocks of rows says how many
to keep. All of it works on Gram matrices, for every signal at once, so a wide table costs few passes.
"""

from typing import NamedTuple

import numpy as np

from tuyere.block import Floats, Indices, Mask
from tuyere.stages.detector.features import (
    EXTRAS,
    FIRST_HINGE,
    FIRST_LAG,
    LAG_RATIO,
    LAGS,
    MODES,
    SCHEDULE,
    first_extra,
)
from tuyere_trainer.modelling.splits import block_slices

FOLDS = 5
TERMS = 8  # at most, for one signal
PLAIN_FIRST = 0.5  # of its gain, by which a lag or a hinge competes with a level
CHANCE = 25.0  # a chi-square that none of so many lags and hinges reaches by luck
VARIED = 20  # effective samples
LAG_SPANS = 50  # that the rows must hold
WORTH_A_TERM = 0.97  # each term must bring the held-out error down to this share
WORTH_A_MODEL = 0.7  # and all of them together to this
WORTH_ADAPTING = 1.0  # or only to this, if the gateway will correct the weights: a weak relation may grow
EXACT = 1e-9  # a copy or a sum of other columns says nothing of the process
DISTINCT = 1e-3  # of its variance, for a term beside a lag or a hinge; else huge weights would cancel
MOST_MISSING = 0.25  # of a signal's rows, to take part in residual models
LEAST_ROWS = 10 * FOLDS
SHORTEST_STAY = 10  # rows in a mode, on average
LEAST_VISITS = 3  # to a mode
VALLEY = 0.25  # of a signal's range, nearly empty, parts two modes


class ResidualModels(NamedTuple):
    terms: Indices  # for each signal, the features that explain it; -1 ends the list
    weights: Floats  # a set for each fold that was left out, then one from all rows
    bias: Floats


def preferences(features: int, rows: int, samples: Floats, leaders: list[int]) -> Floats:
    """For each signal, the weight of each feature's gain; 0 for one that it may not use.

    `samples` are each signal's effective ones, of which it needs many to show a lag or a bend. The `leaders`
    may use only the clock.
    """
    signals = len(samples)
    own = np.eye(signals)
    weights = np.ones((signals, features))
    weights[:, :signals] = 1 - own
    weights[:, signals : 2 * signals] = own
    weights[leaders, : 2 * signals] = 0
    if features > first_extra(signals):
        varied = samples > VARIED
        extras = np.empty((signals, signals, EXTRAS))
        extras[..., SCHEDULE] = own
        extras[..., FIRST_LAG:] = (PLAIN_FIRST * (1 - own) * np.outer(varied, varied))[..., None]
        extras[..., FIRST_LAG:FIRST_HINGE] *= rows > LAG_SPANS * LAG_RATIO ** np.arange(1, LAGS + 1)
        extras[leaders, :, FIRST_LAG:] = 0
        weights[:, first_extra(signals) :] = extras.reshape(signals, -1)
    return weights


def fit_residual_models(features: Floats, preferred: Floats, adapts: bool) -> ResidualModels:
    """The first features are the signals themselves. `preferred` is as `preferences` gives it."""
    width = len(preferred)
    missing = np.isnan(features)
    usable = _mostly_complete(missing)
    complete = missing[:, usable].sum(axis=1) == 0
    terms = np.full((width, TERMS), -1, np.int32)
    weights = np.zeros((FOLDS + 1, width, TERMS))
    bias = np.zeros((FOLDS + 1, width))
    if complete.sum() < LEAST_ROWS or not usable.any():
        return ResidualModels(terms, weights, bias)

    # The last column is the constant.
    design = np.column_stack([np.where(usable & complete[:, None], features, 0), complete])
    held_out = np.stack([design[fold].T @ design[fold] for fold in block_slices(len(design), FOLDS)])
    gram = held_out.sum(axis=0)
    training = np.concatenate([gram - held_out, gram[None]])
    rows = gram[-1, -1]
    covariance = gram[:-1, :-1] - np.outer(gram[-1, :-1], gram[-1, :-1]) / rows
    path = _forward_selection(covariance, preferred, rows)
    target = np.arange(width)[:, None]
    best = np.diag(covariance)[:width] * (WORTH_ADAPTING if adapts else WORTH_A_MODEL) / WORTH_A_TERM
    for size in range(1, (path >= 0).sum(axis=1).max() + 1):
        used = np.column_stack([path[:, :size], np.full(width, -1)])
        square = np.s_[:, used[:, :, None], used[:, None, :]]
        ridge = EXACT * rows * np.eye(size + 1)
        fitted = np.linalg.solve(training[square] + ridge, training[:, used, target][..., None])[..., 0]
        tried = fitted[:FOLDS]
        error = np.diag(gram)[:width] - 2 * (tried * held_out[:, used, target]).sum(axis=(0, 2))
        error += np.einsum("fja,fjab,fjb->j", tried, held_out[square], tried)
        better = (error < WORTH_A_TERM * best) & (path[:, size - 1] >= 0)
        best[better] = error[better]
        terms[better, :size] = path[better, :size]
        weights[:, better, :size] = fitted[:, better, :size]
        bias[:, better] = fitted[:, better, size]
    return ResidualModels(terms, weights, bias)


def _mostly_complete(missing: Mask) -> Mask:
    """The most columns that leave a third of the rows whole."""
    order = np.argsort(missing.sum(axis=0), kind="stable")
    usable = np.empty(len(order), bool)
    usable[order] = np.logical_or.accumulate(missing[:, order], axis=1).mean(axis=0) <= 2 / 3
    usable[missing.mean(axis=0) > MOST_MISSING] = False
    return usable


def _forward_selection(covariance: Floats, preferred: Floats, rows: float) -> Indices:
    """Each signal's regressors in the order of their gain, by a growing Cholesky factor for each."""
    width = len(preferred)
    own = np.arange(width)
    variance = np.diag(covariance)
    shared = covariance[:width].copy()
    unexplained = np.tile(variance, (width, 1))
    path = np.full((width, TERMS), -1, np.int32)
    factor = np.zeros((TERMS, *shared.shape))
    is_extra = np.arange(len(variance)) >= first_extra(width)
    for step in range(TERMS):
        gain = shared**2 / np.maximum(unexplained, 1e-300)
        rich = (path >= first_extra(width)).any(axis=1, keepdims=True) | is_extra
        independent = unexplained > np.where(rich, DISTINCT, 1e3 * EXACT) * variance + 1e-9
        inexact = unexplained[own, own][:, None] - gain > EXACT * variance[:width, None]
        # Lags and hinges of a signal would come near to any exact relation that it has.
        exact = ~inexact[:, :width] & (own[:, None] != own)
        extras = preferred[:, first_extra(width) :]
        extras[np.repeat(exact, extras.shape[1] // width, axis=1)] = 0
        by_chance = CHANCE * unexplained[own, own][:, None] / rows
        gain[:, first_extra(width) :] *= gain[:, first_extra(width) :] > by_chance
        gain *= preferred * (independent & inexact)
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
    waiting = [np.nan_to_num(levels[np.isnan(levels).mean(axis=1) < 0.5])]
    found: list[Floats] = []
    while waiting:
        cluster = waiting.pop(0)
        upper = _split(cluster) if len(waiting) + len(found) + 2 <= MODES else None
        if upper is None:
            found.append(cluster)
        else:
            waiting += [cluster[upper], cluster[~upper]]
    modes = np.full((MODES, levels.shape[1]), np.nan)
    if len(found) > 1:
        modes[: len(found)] = [cluster.mean(axis=0) for cluster in found]
    return modes


def _split(levels: Floats) -> Mask | None:
    """The rows above the widest valley in any signal that the plant crosses now and then."""
    if len(levels) < LEAST_ROWS:
        return None
    quantiles = np.sort(levels, axis=0)[np.linspace(0.02 * len(levels), 0.98 * len(levels), 49).astype(int)]
    valleys = np.diff(quantiles[1:-1], axis=0) / (quantiles[-1] - quantiles[0] + 1e-9)
    for j in np.argsort(-valleys.max(axis=0))[: (valleys.max(axis=0) > VALLEY).sum()]:
        widest = valleys[:, j].argmax() + 1
        upper: Mask = levels[:, j] > quantiles[widest : widest + 2, j].mean()
        if 2 * LEAST_VISITS - 1 <= np.count_nonzero(np.diff(upper)) <= len(levels) / SHORTEST_STAY:
            return upper
    return None
