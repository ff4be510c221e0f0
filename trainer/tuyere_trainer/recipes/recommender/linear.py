"""The ridge regression of every item on all items of both domains, solved on the users' side.

With G = Z Z' the users' Gram matrix, Z (Z'Z + r)^-1 Z'X equals G (G + r)^-1 X. So a user's scores are a
weighted sum of other users' rows, and no table of items by items is needed. Leaving out the user's own row
does the work of EASE's zero diagonal. G (G + r)^-1 is proportional to G less a correction, which matters
only for G's largest eigenvalues.
"""

import numpy as np
from scipy.sparse import csr_array, hstack

from tuyere_trainer.recipes.recommender.logs import Logs
from tuyere_trainer.recipes.recommender.parts import Evidence, Rows, affordable, blocks, scaled

RANK = 96
LIKE_USERS = 250  # kept for each user
MAX_LENDERS = 30_000  # the users with the most rows, on whom all others' scores rest
DAMPING = 0.25  # the power of their counts by which busy users and popular items are divided


class Linear:
    """`target` and `source` are how much each domain counts in finding who is like whom."""

    def __init__(self, logs: Logs, target: float, source: float, seed: int) -> None:
        from sklearn.utils.extmath import randomized_svd

        both = hstack([target * logs.target.matrix, source * logs.source.matrix], format="csr")
        both.eliminate_zeros()
        damping = (both.power(2).sum(axis=1) + 1) ** -DAMPING
        self._rows = scaled(both, damping, (both.count_nonzero(axis=0) + 1.0) ** -DAMPING)
        self._lists = scaled(logs.target.matrix, damping)
        self._lenders = np.sort(np.argsort(-np.diff(self._lists.indptr), kind="stable")[:MAX_LENDERS])
        self._columns = csr_array(self._rows[self._lenders].T)
        directions, values, lenders = randomized_svd(self._columns, RANK, n_iter=3, random_state=seed)
        self._projected, self._values, self._directions = self._rows @ directions, values, lenders
        self._typical = float(self._columns.power(2).sum()) / len(self._lenders) + 1e-9

    def evidence(self, ridge: float, users: Rows) -> Evidence:
        """Only these users get links. `ridge` is in units of G's mean diagonal."""
        count, width = self._rows.shape[0], len(self._lenders)
        most = min(affordable(LIKE_USERS, count), width)
        excess = (self._values**3 / (self._values**2 + ridge * self._typical)).astype(np.float32)
        columns, values = np.zeros((len(users), most), np.int32), np.zeros((len(users), most), np.float32)
        for block in blocks(len(users), width):
            some = users[block]
            weights = (self._rows[some] @ self._columns).toarray()
            weights -= (self._projected[some] * excess) @ self._directions
            weights[some[:, None] == self._lenders] = 0
            best = np.argpartition(np.abs(weights), -most, axis=1)[:, -most:]
            columns[block], values[block] = self._lenders[best], np.take_along_axis(weights, best, axis=1)
        links = csr_array((values.ravel(), (np.repeat(users, most), columns.ravel())), (count, count))
        links.eliminate_zeros()
        return Evidence.shared_out(links, self._lists)
