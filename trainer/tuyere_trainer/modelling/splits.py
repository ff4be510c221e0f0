"""Which rows are held back, and which are learnt from.

Neighbouring rows are near copies, so a split at random would flatter a model. Every split here gives
each row a position in a sequence, such as its device's record, and holds back unbroken blocks of that.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats, Mask, RowNumbers
from tuyere_trainer.modelling.groups import Groups

FORWARD_EDGES = np.linspace(0.4, 1, 5)  # shares of the rows: four blocks, after the first 40%


class Fold(NamedTuple):
    train: RowNumbers
    test: RowNumbers

    def among(self, rows: Mask) -> "Fold":
        return Fold(self.train[rows[self.train]], self.test[rows[self.test]])


class Split:
    """For each row: its position in its sequence, and the length of that sequence.

    >>> [fold.test.tolist() for fold in Split.within(np.array([0, 0, 1, 1, 1, 1])).folds(2)]
    [[0, 2, 3], [1, 4, 5]]
    """

    def __init__(self, position: RowNumbers, length: RowNumbers | int, key: RowNumbers | int = 0) -> None:
        self._position = position
        self._length = length
        self._key = key

    @classmethod
    def within(cls, key: NDArray[Any], counted: Mask | None = None) -> "Split":
        """Each group, such as a device or a class, is cut by itself. Keys are whole numbers from 0.

        Only the `counted` rows take up room. Any other lies with the last of them before it.
        """
        counted = np.ones(len(key), bool) if counted is None else counted
        lengths = np.bincount(key, counted).astype(np.intp)
        order = Groups(key).order
        so_far = np.empty_like(order)
        so_far[order] = np.cumsum(counted[order])
        so_far -= (np.cumsum(lengths) - lengths)[key]
        return cls(np.maximum(so_far - 1, 0), np.maximum(lengths, 1)[key], key)

    @classmethod
    def between(cls, key: NDArray[Any]) -> "Split":
        """Groups, such as batches or users, stay whole. Their order is that of their first rows."""
        _, first, group = np.unique(key, return_index=True, return_inverse=True)
        return cls(first.argsort().argsort()[group], len(first))

    def last(self, share: float) -> Mask:
        return np.asarray(self._position / self._length >= 1 - share)

    def folds(self, count: int = 5, *, gap: int = 0, round_down: bool = False) -> list[Fold]:
        """Blocked k-fold. Rows within `gap` of a block are not learnt from. No fold is empty.

        A cut that would fall inside a row is made after it, or with `round_down` before it.
        """
        carry = 0 if round_down else count - 1
        folds = []
        for number in range(count):
            start = (number * self._length + carry) // count
            stop = ((number + 1) * self._length + carry) // count
            test = (start <= self._position) & (self._position < stop)
            train = (self._position < start - gap) | (stop + gap <= self._position)
            if test.any():
                folds.append(Fold(np.flatnonzero(train), np.flatnonzero(test)))
        return folds

    def interleaved(self, count: int, blocks: int) -> list[Fold]:
        """Up to so many `blocks` go to the folds in turn. Groups start at different folds: some are tiny."""
        block = self._position * np.minimum(blocks, self._length) // self._length
        fold = (block + self._key) % count
        return [Fold(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(count)]


def block_slices(rows: int, count: int) -> list[slice]:
    """The blocks of `Split.folds` with `round_down`, for one sequence whose rows should not be copied."""
    return [slice(rows * k // count, rows * (k + 1) // count) for k in range(count)]


def forward_folds(time: Floats) -> list[Fold]:
    """Forward chaining: each block of the later rows is predicted from all before it."""
    order = np.argsort(time, kind="stable")
    edges = np.unique(np.round(FORWARD_EDGES * len(order)).astype(int))
    return [Fold(order[:start], order[start:stop]) for start, stop in pairwise(edges)]
