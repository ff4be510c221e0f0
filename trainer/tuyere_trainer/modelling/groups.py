"""Rows grouped by a key, such as their device, batch or user. Within a group they keep their order."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats, Mask, RowNumbers


class Groups:
    """`key` has an entry for each row. `rows`, a mask or row numbers, keeps only some, in its order.

    >>> devices = Groups(np.array([7, 3, 7, 3, 7]))
    >>> devices.order.tolist(), devices.rank.tolist()
    ([1, 3, 0, 2, 4], [0, 1, 0, 1, 2])
    """

    def __init__(self, key: NDArray[Any], rows: Mask | RowNumbers | None = None) -> None:
        if rows is None:
            order = np.argsort(key, kind="stable")
        else:
            chosen = np.arange(len(key))[rows]
            order = chosen[np.argsort(key[chosen], kind="stable")]
        self.order: RowNumbers = order  # the rows, group after group, by rising key
        self._key = key[order]
        self.first: Mask = np.ones(len(order), bool)  # along `order`: a group begins here
        self.first[1:] = self._key[1:] != self._key[:-1]

    @cached_property
    def starts(self) -> RowNumbers:
        """Where in `order` each group begins, as `np.ufunc.reduceat` takes it."""
        return np.flatnonzero(self.first)

    @property
    def sizes(self) -> RowNumbers:
        return np.diff(self.starts, append=len(self.order))

    @property
    def rank(self) -> RowNumbers:
        """Along `order`: how many rows of its group come before each."""
        return np.arange(len(self.order)) - np.repeat(self.starts, self.sizes)

    def members(self) -> dict[Any, RowNumbers]:
        """The rows of each key that has any."""
        keys = self._key[self.starts].tolist()
        return dict(zip(keys, np.split(self.order, self.starts)[1:], strict=True))

    def pairs(self) -> tuple[RowNumbers, RowNumbers]:
        """The earlier and the later of each two rows that follow each other in their group."""
        follows = ~self.first[1:]
        return self.order[:-1][follows], self.order[1:][follows]

    def differences(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each value less the one before it in its group. `values` has an entry for each row."""
        return np.asarray(np.diff(values[self.order], axis=0)[~self.first[1:]])

    def last_marked(self, marked: Mask) -> RowNumbers:
        """For each row, the latest marked row of its group so far, or else the first. It needs all rows."""
        places = np.where(marked[self.order] | self.first, np.arange(len(self.order)), 0)
        found = np.empty_like(self.order)
        found[self.order] = self.order[np.maximum.accumulate(places)]
        return found


def steps_within(values: Floats, key: NDArray[np.integer]) -> Floats:
    """As `Groups.differences`, but quicker on a long table. Keys are whole numbers from 0."""
    if len(key) and (key != key[0]).any():
        return Groups(key.astype(np.min_scalar_type(key.max()))).differences(values)  # small keys sort fast
    return np.diff(values)


def usual_gap(gaps: Floats, otherwise: float = 1.0) -> float:
    """The median of those in which time went forward."""
    return float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else otherwise


def runs(marked: Mask) -> RowNumbers:
    """The start and the stop of each unbroken run of marked rows."""
    return np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)
