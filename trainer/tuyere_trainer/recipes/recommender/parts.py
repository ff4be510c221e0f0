"""The two forms in which a method scores, and the sparse arithmetic that the methods share."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array, vstack

from tuyere.block import Floats
from tuyere_trainer.recipes.recommender.logs import Sparse

Dense = NDArray[np.float32]
Rows = NDArray[np.integer]

MAX_ENTRIES = 3_000_000  # in one table, which bounds the model's size
BLOCK_CELLS = 2**22
IN_ALL = 100.0  # evidence, for one user


@dataclass(frozen=True)
class Evidence:
    """A user links to some lists of items: those of like users, or of the items that go with one it had."""

    links: Sparse  # users by lists
    lists: Sparse  # lists by items

    @classmethod
    def shared_out(cls, links: Sparse, lists: Sparse) -> "Evidence":
        """Every user has as much evidence in all, however long its history."""
        return cls(scaled(links, IN_ALL * inverse(abs(links) @ lists.sum(axis=1))), lists)

    def scores(self, users: Rows) -> Dense:
        return np.asarray((self.links[users] @ self.lists).toarray())


@dataclass(frozen=True)
class Vectors:
    users: Dense
    items: Dense

    def scores(self, users: Rows) -> Dense:
        return self.users[users] @ self.items.T


Part = Evidence | Vectors


def inverse(values: Floats) -> Floats:
    """0 stays 0."""
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 0)


def scaled(table: Sparse, rows: Floats | None = None, columns: Floats | None = None) -> Sparse:
    if rows is not None:
        table = diags_array(rows.astype(np.float32)) @ table
    return csr_array(table if columns is None else table @ diags_array(columns.astype(np.float32)))


def blocks(count: int, width: int) -> Iterator[slice]:
    """Of rows, so that no table of every row by every column is ever held."""
    step = max(1, BLOCK_CELLS // max(width, 1))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def affordable(most: int, rows: int) -> int:
    return min(most, MAX_ENTRIES // rows)


def strongest(table: Sparse, most: int) -> Sparse:
    """Each row's largest entries."""
    table = csr_array(table, copy=True)
    for row in np.flatnonzero(np.diff(table.indptr) > most).tolist():
        values = table.data[table.indptr[row] : table.indptr[row + 1]]
        values[np.argpartition(values, -most)[:-most]] = 0
    table.eliminate_zeros()
    return table.copy()  # which lets go of the room that the rest took


def nearest(rows: Sparse, columns: Sparse, most: int) -> Sparse:
    """The strongest entries of a product, but for its diagonal."""
    found = []
    for block in blocks(rows.shape[0], columns.shape[1]):
        product = rows[block] @ columns
        own = np.repeat(np.arange(block.start, block.stop), np.diff(product.indptr))
        product.data[product.indices == own] = 0
        found.append(strongest(product, affordable(most, rows.shape[0])))
    return vstack(found, format="csr")
