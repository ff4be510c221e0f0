"""Drops the source's rows that would mislead: those unlike any in the target, once both share a space."""

import warnings

import numpy as np
from sklearn.cross_decomposition import CCA
from sklearn.neighbors import LocalOutlierFactor

from tuyere_trainer.recipes.recommender.logs import Log, Logs
from tuyere_trainer.recipes.recommender.parts import Vectors

COMPONENTS = 8
FEWEST_USERS = 100  # in both domains; with fewer, CCA finds perfect correlations in noise
REFERENCE_ROWS = 3000
PRUNED = 0.1


def pruned(logs: Logs, target: Vectors, source: Vectors, seed: int) -> Log:
    """A row is a point: where its user lies in the shared space, and where its item does."""
    shared = logs.target.active & logs.source.active
    ours, theirs = target.users[shared].astype(float), source.users[shared].astype(float)
    if shared.sum() < FEWEST_USERS or not (
        rank := min(COMPONENTS, *map(np.linalg.matrix_rank, (ours, theirs)))
    ):
        return logs.source
    with warnings.catch_warnings(action="ignore"):  # that the last digits of a direction had not settled
        cca = CCA(rank, scale=False, max_iter=100, tol=1e-4).fit(ours, theirs)
        points = []
        for log, vectors, rotation in (
            (logs.target, target, cca.x_rotations_),
            (logs.source, source, cca.y_rotations_),
        ):
            rows = np.hstack([(vectors.users @ rotation)[log.user], (vectors.items @ rotation)[log.item]])
            points.append((rows - rows.mean(axis=0)) / (rows.std(axis=0) + 1e-9))
        reference = np.random.default_rng(seed).permutation(points[0])[:REFERENCE_ROWS]
        usual = LocalOutlierFactor(novelty=True, algorithm="brute").fit(reference).score_samples(points[1])
    kept = usual >= np.quantile(usual, PRUNED)
    # Users of whom nothing would be left keep their rows, since those are all that there is to go by.
    left = np.bincount(logs.source.user, kept * logs.source.weight, logs.source.users)
    return logs.source.rows(kept | (left == 0)[logs.source.user])
