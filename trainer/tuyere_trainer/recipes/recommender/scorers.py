"""How items are scored for users, by all methods but `hsge`: as the product of two sparse tables."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array, hstack, vstack

from tuyere.block import Floats
from tuyere_trainer.modelling.interactions import Dense, Integers, Interactions, Sparse, Vectors, chunks
from tuyere_trainer.recipes.recommender.domains import Domains

MAX_ENTRIES = 3_000_000  # in one table, which bounds the model's size
TOTAL_EVIDENCE = 100.0  # for one user
NEIGHBOURS = 40  # kept for each item
FOLLOWERS = 150  # likewise
LINKS = 60  # of a user's items, the latest or best liked
WINDOW = 30  # rows
SHORT_TERM = 1.0  # a row this many before the last counts half
LONG_TERM = 12.0  # likewise
SHRINKAGE = 5.0  # so that two items which one user shares are not the nearest of all
TREND = 0.1  # of the log, over which a row's part in what is popular now halves
RANK = 96  # of the SVD in `Ridge`
SIMILAR_USERS = 250  # kept for each user
MAX_REFERENCES = 30_000  # the users with the most rows, on whom all others' scores rest
DAMPING = 0.25  # the power of their counts by which busy users and popular items are divided


class ItemEvidence(NamedTuple):
    """A user links to some lists of items: those of similar users, or the items that go with one it had."""

    links: Sparse  # users by lists
    lists: Sparse  # lists by items

    def normalised(self) -> "ItemEvidence":
        """Every user has as much evidence in all, however long its history."""
        totals = abs(self.links) @ self.lists.sum(axis=1)
        return ItemEvidence(scaled(self.links, TOTAL_EVIDENCE * _inverse(totals)), self.lists)

    def scores(self, users: Integers) -> Dense:
        return np.asarray((self.links[users] @ self.lists).toarray())


Scorer = ItemEvidence | Vectors


def popularity(domains: Domains) -> Floats:
    """A column for all time and, if the rows have times, one for the end of the log."""
    target = domains.target
    counts = [target.matrix.sum(axis=0)]
    if domains.timed:
        later = 1 - np.searchsorted(np.sort(target.time), target.time, side="right") / max(len(target), 1)
        counts.append(np.bincount(target.item, target.weight * 0.5 ** (later / TREND), target.items))
    return np.asarray(np.log1p(np.column_stack(counts)), np.float64)


def neighbours(domains: Domains) -> list[ItemEvidence]:
    """Item-KNN: the items of either domain, each with the target's items that the same users had."""
    both = hstack([domains.target.matrix, domains.source.matrix], format="csr")
    unit = scaled(both, columns=(both.power(2).sum(axis=0) + SHRINKAGE) ** -0.5)
    lists = _nearest(csr_array(unit.T), unit[:, : domains.target.items])
    links = hstack([_history(domains.target), 0.2 * _history(domains.source)], format="csr")
    return [ItemEvidence(links, lists).normalised()]


def sequence(domains: Domains, backwards: float) -> list[ItemEvidence]:
    """What users had soon after a user's last few items, and after its last few dozen.

    What they had soon before counts `backwards` as much.
    """
    target = domains.target
    after = csr_array((target.items, target.items), dtype=np.float32)
    for gap in range(1, min(WINDOW, int(target.age.max(initial=0))) + 1):
        first = np.flatnonzero(target.age >= gap)
        weights = (target.weight[first + gap] / np.sqrt(gap)).astype(np.float32)
        after += csr_array((weights, (target.item[first], target.item[first + gap])), after.shape)
    near = after + backwards * after.T
    # Among the many pairs that were seen once, a popular item is the better guess.
    near = scaled(near, (near.sum(axis=1) + 1) ** -0.5, (target.matrix.sum(axis=0) + 1) ** 0.1)
    lists = _largest(near, min(FOLLOWERS, MAX_ENTRIES // target.items))
    return [
        ItemEvidence(_history(target, half_life), lists).normalised() for half_life in (SHORT_TERM, LONG_TERM)
    ]


def again(domains: Domains) -> list[ItemEvidence]:
    """What went well for this very user."""
    target = domains.target
    links = _largest(target.summed(target.weight**2 / (1 + target.age / LONG_TERM)), LINKS)
    return [ItemEvidence(TOTAL_EVIDENCE * links, eye_array(target.items, dtype=np.float32, format="csr"))]


def similar_texts(domains: Domains) -> list[ItemEvidence]:
    """Items that are described in the same rare words, by the cosine of TF-IDF."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    # The empty word keeps a vocabulary from being empty.
    documents = [[*words, ""] for words in domains.target.item_words]
    tf_idf = TfidfVectorizer(analyzer=list, sublinear_tf=True, dtype=np.float32)
    words = tf_idf.fit_transform(documents)[:, 1:]
    # Common words say little, and would make the product dense.
    words = csr_array(words)[:, np.flatnonzero(words.getnnz(axis=0) <= 1000)]
    words = scaled(words, _inverse(np.sqrt(words.power(2).sum(axis=1))))
    return [ItemEvidence(_history(domains.target), _nearest(words, csr_array(words.T))).normalised()]


class Ridge:
    """The ridge regression of every item on all items of both domains, solved on the users' side.

    With G = Z Z' the users' Gram matrix, Z (Z'Z + r)^-1 Z'X equals G (G + r)^-1 X. So a user's scores are a
    weighted sum of other users' rows, and no table of items by items is needed. Leaving out the user's own
    row does the work of EASE's zero diagonal. G (G + r)^-1 is proportional to G less a correction, which
    matters only for G's largest eigenvalues.

    `target` and `source` are how much each domain counts in finding who is like whom.
    """

    def __init__(self, domains: Domains, target: float, source: float, seed: int) -> None:
        from sklearn.utils.extmath import randomized_svd

        both = hstack([target * domains.target.matrix, source * domains.source.matrix], format="csr")
        both.eliminate_zeros()
        damping = (both.power(2).sum(axis=1) + 1) ** -DAMPING
        self._rows = scaled(both, damping, (both.count_nonzero(axis=0) + 1.0) ** -DAMPING)
        self._lists = scaled(domains.target.matrix, damping)
        self._references = np.sort(np.argsort(-np.diff(self._lists.indptr), kind="stable")[:MAX_REFERENCES])
        self._columns = csr_array(self._rows[self._references].T)
        left, self._singular, self._right = randomized_svd(self._columns, RANK, n_iter=3, random_state=seed)
        self._projected = self._rows @ left
        self._mean_diagonal = float(self._columns.power(2).sum()) / len(self._references) + 1e-9

    def evidence(self, ridge: float, users: Integers) -> ItemEvidence:
        """Only these users get links. `ridge` is in units of G's mean diagonal."""
        count = self._rows.shape[0]
        most = min(SIMILAR_USERS, MAX_ENTRIES // count, len(self._references))
        correction = self._singular**3 / (self._singular**2 + ridge * self._mean_diagonal)
        columns = np.zeros((len(users), most), np.int32)
        values = np.zeros((len(users), most), np.float32)
        for chunk in chunks(len(users), len(self._references)):
            some = users[chunk]
            weights = (self._rows[some] @ self._columns).toarray()
            weights -= (self._projected[some] * correction.astype(np.float32)) @ self._right
            weights[some[:, None] == self._references] = 0
            best = np.argpartition(np.abs(weights), -most, axis=1)[:, -most:]
            columns[chunk] = self._references[best]
            values[chunk] = np.take_along_axis(weights, best, axis=1)
        links = csr_array((values.ravel(), (np.repeat(users, most), columns.ravel())), (count, count))
        links.eliminate_zeros()
        return ItemEvidence(links, self._lists).normalised()


def scaled(table: Sparse, rows: Floats | None = None, columns: Floats | None = None) -> Sparse:
    if rows is not None:
        table = diags_array(rows.astype(np.float32)) @ table
    return csr_array(table if columns is None else table @ diags_array(columns.astype(np.float32)))


def _inverse(values: Floats) -> Floats:
    """0 stays 0."""
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 0)


def _history(domain: Interactions, half_life: float = LONG_TERM) -> Sparse:
    return _largest(domain.summed(domain.weight / (1 + domain.age / half_life)), LINKS)


def _largest(table: Sparse, most: int) -> Sparse:
    """Each row's largest entries."""
    table = csr_array(table, copy=True)
    for row in np.flatnonzero(np.diff(table.indptr) > most).tolist():
        values = table.data[table.indptr[row] : table.indptr[row + 1]]
        values[np.argpartition(values, -most)[:-most]] = 0
    table.eliminate_zeros()
    return table.copy()  # which lets go of the room that the rest took


def _nearest(rows: Sparse, columns: Sparse) -> Sparse:
    """The largest entries of a product, but for its diagonal."""
    found = []
    for chunk in chunks(rows.shape[0], columns.shape[1]):
        product = rows[chunk] @ columns
        own = np.repeat(np.arange(chunk.start, chunk.stop), np.diff(product.indptr))
        product.data[product.indices == own] = 0
        found.append(_largest(product, min(NEIGHBOURS, MAX_ENTRIES // rows.shape[0])))
    return vstack(found, format="csr")
