"""Who had what, in two domains, as arrays."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from tuyere.block import Floats, Indices
from tuyere.kernels.ranking import HISTORY, POPULAR, SOURCE

Sparse: TypeAlias = Any  # a SciPy array of sparse rows
Mask = NDArray[np.bool_]

WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W_\u3040-\u30ff\u4e00-\u9fff]+")  # CJK has no spaces
MAX_WORDS = 1000  # about one item, or by one user


@dataclass(frozen=True)
class Log:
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

    def rows(self, which: Mask) -> "Log":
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
        return self._words(self.about, self.item)

    @cached_property
    def user_words(self) -> list[list[str]]:
        return self._words([""] * self.users, self.user)

    def _words(self, first: list[str], whose: Indices) -> list[list[str]]:
        words = [WORD.findall(text.casefold())[:MAX_WORDS] for text in first]
        for row in np.flatnonzero(self.text).tolist():
            if len(own := words[whose[row]]) < MAX_WORDS:
                own += WORD.findall(self.text[row].casefold())[:MAX_WORDS]
        return words


@dataclass(frozen=True)
class Logs:
    user_codes: Floats
    target: Log
    source: Log  # without rows, if there is none
    ordered: bool  # the order of a user's rows means something
    timed: bool  # so does their order among other users' rows
    repeats: bool  # users may be offered what they have had

    @cached_property
    def barred(self) -> Sparse:
        """What users are not offered: all that they have had or, with repeats, what only ever failed."""
        had = self.target.seen.sign()
        return had - self.target.matrix.sign() if self.repeats else had

    @property
    def bases(self) -> Indices:
        return np.select([self.target.active, self.source.active], [HISTORY, SOURCE], POPULAR).astype(
            np.int32
        )
