"""Which user had which item in one domain, as the arrays that a recommender is fitted on."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from tuyere.block import Floats, Indices, Mask

Sparse: TypeAlias = Any  # a SciPy array of sparse rows
Dense = NDArray[np.float32]
Integers = NDArray[np.integer]

WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W_\u3040-\u30ff\u4e00-\u9fff]+")  # CJK has no spaces
MAX_WORDS = 1000  # about one item, or by one user
CHUNK_CELLS = 2**22


@dataclass(frozen=True)
class Interactions:
    """One domain's rows, user by user, and each user's from first to last."""

    users: int  # of both domains
    codes: Floats  # this and the next two for each item
    names: list[str]
    about: list[str]
    user: Indices  # the rest for each row
    item: Indices
    weight: Floats  # the rating over the highest, and no less than 0
    time: Floats
    text: NDArray[np.object_]

    def __len__(self) -> int:
        return len(self.user)

    @property
    def items(self) -> int:
        return len(self.codes)

    def rows(self, which: Mask) -> "Interactions":
        columns = ("user", "item", "weight", "time", "text")
        return replace(self, **{name: getattr(self, name)[which] for name in columns})

    def summed(self, values: Floats) -> Sparse:
        """Users by items, from a value for each row."""
        table = csr_array((values.astype(np.float32), (self.user, self.item)), (self.users, self.items))
        table.eliminate_zeros()
        return table

    @cached_property
    def matrix(self) -> Sparse:
        """The weights, with each repeat counting for less."""
        table = self.summed(self.weight)
        table.data = np.minimum(table.data, np.sqrt(table.data))
        return table

    @cached_property
    def seen(self) -> Sparse:
        return self.summed(np.ones(len(self)))

    @cached_property
    def age(self) -> NDArray[np.int64]:
        """How many of its user's rows follow each row."""
        return np.searchsorted(self.user, self.user, side="right") - 1 - np.arange(len(self))

    @property
    def active(self) -> Mask:
        return np.asarray(np.diff(self.matrix.indptr) > 0)

    @cached_property
    def item_words(self) -> list[list[str]]:
        return self.words(self.about, self.item)

    def words(self, descriptions: list[str], owner: Indices) -> list[list[str]]:
        """The words of each item or user: its description, and then the text of its rows."""
        words = [WORD.findall(text.casefold())[:MAX_WORDS] for text in descriptions]
        for row in np.flatnonzero(self.text).tolist():
            own = words[owner[row]]
            if len(own) < MAX_WORDS:
                own += WORD.findall(self.text[row].casefold())[:MAX_WORDS]
        return words


class Vectors(NamedTuple):
    """Scores an item for a user by the product of their vectors."""

    users: Dense
    items: Dense

    def scores(self, users: Integers) -> Dense:
        return self.users[users] @ self.items.T


def chunks(rows: int, width: int) -> Iterator[slice]:
    """Of rows, so that no table of every row by every column is ever held."""
    step = max(1, CHUNK_CELLS // max(width, 1))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
