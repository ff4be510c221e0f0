"""`hsge`: the cross-domain recommender of Patil and Basavaraju, IJ-AI 14(3), 2025.

Two domains share users. The steps are the paper's, in its order:

1. Word2Vec and Doc2Vec turn the text of each user and item into a content vector.
2. CCA projects both domains into one space, where the local outlier factor prunes misleading source rows.
3. Each domain becomes a graph: rating edges between users and items, and random edges between similar users
   and between similar items. Node2Vec embeds it.
4. Element-wise attention joins a shared user's two embeddings.
5. A tower for users and one for items meet in a cosine, trained by normalised cross-entropy.

docs/recommender.md lists what the paper leaves open, and our choices. It needs the `recommend` extra.
"""

import logging
import warnings
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import autograd.numpy as anp
import numpy as np
from autograd import grad
from autograd.extend import defvjp, primitive
from gensim.models import Doc2Vec, Word2Vec
from gensim.models.doc2vec import TaggedDocument
from scipy.linalg import orthogonal_procrustes
from scipy.sparse import block_array, csr_array
from sklearn.cross_decomposition import CCA
from sklearn.neighbors import LocalOutlierFactor
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from tuyere.block import Floats
from tuyere_trainer.modelling.interactions import Dense, Integers, Interactions, Sparse, Vectors, chunks

logging.getLogger("gensim").setLevel(logging.ERROR)
GENSIM = {"min_count": 1, "workers": 1}  # with more workers, the result would differ from run to run


class Embeddings(NamedTuple):
    target: Vectors
    source: Dense  # of the users; zero for those who are not in it


def embed(target: Interactions, source: Interactions, pruning: bool, seed: int) -> Embeddings:
    """Steps 1 to 3."""
    target_contents = content_vectors(target, seed)
    embedded = node2vec(target, target_contents, seed)
    if not len(source):
        return Embeddings(embedded, np.zeros_like(embedded.users))
    source_contents = content_vectors(source, seed)
    if pruning:
        source = prune(target, source, target_contents, source_contents, seed)
    return Embeddings(embedded, node2vec(source, source_contents, seed).users)


# 1. Content vectors

TEXT_SIZE = 32
TEXT_WINDOW = 3
WORDS_TO_READ = 1_000_000  # short texts are read more often, up to MAX_TEXT_EPOCHS
MAX_TEXT_EPOCHS = 15


def content_vectors(domain: Interactions, seed: int) -> Vectors:
    """Of unit length, or zero where nothing is known. A user is what it wrote, and what it had."""
    if any(domain.item_words):
        documents = domain.item_words + domain.words([""] * domain.users, domain.user)
        items, written = np.split(_text_vectors(documents, seed), [domain.items])
    else:  # an SVD of the ratings stands in
        ratings = normalize(domain.matrix)
        items = _centred(ratings.T @ randomized_svd(ratings, TEXT_SIZE, n_iter=3, random_state=seed)[0])
        written = np.zeros((domain.users, items.shape[1]), np.float32)
    return Vectors(_centred(written + normalize(domain.matrix @ items)), items)


def _text_vectors(documents: list[list[str]], seed: int) -> Dense:
    """The mean of each document's skip-gram word vectors, beside its paragraph vector."""
    texts = [words for words in documents if words]
    epochs = int(np.clip(WORDS_TO_READ // sum(map(len, texts)), 2, MAX_TEXT_EPOCHS))
    settings = {"vector_size": TEXT_SIZE, "window": TEXT_WINDOW, "epochs": epochs, "seed": seed, **GENSIM}
    word_vectors = Word2Vec(texts, sg=1, **settings).wv
    means = np.array([word_vectors[words].mean(axis=0) for words in texts])
    paragraphs = Doc2Vec([TaggedDocument(words, [n]) for n, words in enumerate(texts)], dm=0, **settings)
    vectors = np.zeros((len(documents), 2 * TEXT_SIZE), np.float32)
    has_text = [bool(words) for words in documents]
    vectors[has_text] = normalize(np.hstack([_centred(means), _centred(paragraphs.dv.vectors)]))
    return vectors


def _centred(vectors: Dense) -> Dense:
    """Otherwise all would point much the same way, and every cosine be high."""
    known = vectors.any(axis=1, keepdims=True)
    return np.asarray(normalize(known * (vectors - vectors.sum(axis=0) / max(known.sum(), 1))), np.float32)


# 2. Pruning

COMPONENTS = 8
MIN_SHARED_USERS = 100  # with fewer, CCA finds perfect correlations in noise
REFERENCE_ROWS = 3000
PRUNED_SHARE = 0.1


def prune(
    target: Interactions, source: Interactions, target_contents: Vectors, source_contents: Vectors, seed: int
) -> Interactions:
    """The source without the rows that are least like any in the target."""
    shared = target.active & source.active
    if shared.sum() < MIN_SHARED_USERS:
        return source
    views = [contents.users[shared].astype(float) for contents in (target_contents, source_contents)]
    rank = min(COMPONENTS, *map(np.linalg.matrix_rank, views))
    if not rank:
        return source
    with warnings.catch_warnings(action="ignore"):  # that the last digits of a direction had not settled
        cca = CCA(rank, scale=False, max_iter=100, tol=1e-4).fit(*views)
        target_points = _project(target, target_contents, cca.x_rotations_)
        reference = np.random.default_rng(seed).permutation(target_points)[:REFERENCE_ROWS]
        outlier_factor = LocalOutlierFactor(novelty=True, algorithm="brute").fit(reference)
        normality = outlier_factor.score_samples(_project(source, source_contents, cca.y_rotations_))
    kept = normality >= np.quantile(normality, PRUNED_SHARE)
    # Users of whom nothing would be left keep their rows, since those are all that there is to go by.
    emptied = np.bincount(source.user, kept * source.weight, source.users) == 0
    return source.rows(kept | emptied[source.user])


def _project(domain: Interactions, contents: Vectors, rotation: Floats) -> Floats:
    """A point for each row: where its user lies in the shared space, and where its item does."""
    points = np.hstack([(contents.users @ rotation)[domain.user], (contents.items @ rotation)[domain.item]])
    return np.asarray((points - points.mean(axis=0)) / (points.std(axis=0) + 1e-9))


# 3. The graph and its embedding

EDGE_PROBABILITY = 0.05  # between two users or two items, times their cosine
MAX_DRAWS = 200  # for one node, which keeps the graph from growing with the square of their number
NODE_SIZE = 64
WALKS = 10  # from each node
MIN_WALKS = 2000  # in all, so a small graph is walked more often
WALK_LENGTH = 20
WALK_WINDOW = 4


def node2vec(domain: Interactions, contents: Vectors, seed: int) -> Vectors:
    """The graph's nodes are the users and then the items. One without edges is zero."""
    random = np.random.default_rng(seed)
    user_edges = similarity_edges(contents.users, random)
    item_edges = similarity_edges(contents.items, random)
    graph = block_array([[user_edges, domain.matrix], [domain.matrix.T, item_edges]], format="csr")
    graph.sort_indices()
    walks = random_walks(graph, random)
    vectors = np.zeros((domain.users + domain.items, NODE_SIZE), np.float32)
    if len(walks):
        names = np.arange(len(vectors)).astype(str).astype(object)
        settings = {"vector_size": NODE_SIZE, "window": WALK_WINDOW, "epochs": 1, "seed": seed, **GENSIM}
        fitted = Word2Vec(names[walks].tolist(), sg=1, sample=0, alpha=0.05, **settings).wv
        centred = fitted.vectors - fitted.vectors.mean(axis=0)
        vectors[np.array(fitted.index_to_key, int)] = centred / centred.std()
    return Vectors(vectors[: domain.users], vectors[domain.users :])


def similarity_edges(vectors: Dense, random: np.random.Generator) -> Sparse:
    """Drawing a share of the pairs and keeping each by its cosine spares working out the others."""
    count = len(vectors)
    pairs = random.binomial(count * (count - 1) // 2, min(EDGE_PROBABILITY, 2 * MAX_DRAWS / count))
    first, second = random.integers(count, size=(2, pairs), dtype=np.int32)
    cosine = np.zeros(pairs, np.float32)
    for chunk in chunks(pairs, vectors.shape[1]):
        cosine[chunk] = np.einsum("ij,ij->i", vectors[first[chunk]], vectors[second[chunk]])
    kept = (random.random(pairs) < cosine) & (first != second)
    edges = csr_array((cosine[kept], (first[kept], second[kept])), (count, count))
    return edges.maximum(edges.T)


def random_walks(graph: Sparse, random: np.random.Generator, p: float = 1.0, q: float = 2.0) -> Integers:
    """All walks step together. A step is drawn by weight, and drawn again unless Node2Vec's bias keeps it."""
    nodes = graph.shape[0]
    degrees = np.diff(graph.indptr)
    cumulative = np.r_[0, np.cumsum(graph.data, dtype=np.float64)]
    edges = np.repeat(np.arange(nodes), degrees) * nodes + graph.indices  # sorted
    starts = np.flatnonzero(degrees)
    starts = random.permutation(np.tile(starts, max(WALKS, MIN_WALKS // max(len(starts), 1))))
    walks = np.tile(starts[:, None], WALK_LENGTH)
    for step in range(1, WALK_LENGTH):
        waiting = np.arange(len(walks))
        while len(waiting):
            here = walks[waiting, step - 1]
            before = walks[waiting, max(step - 2, 0)]
            low = graph.indptr[here]
            high = graph.indptr[here + 1]
            drawn = cumulative.searchsorted(random.uniform(cumulative[low], cumulative[high]), "right") - 1
            walks[waiting, step] = there = graph.indices[np.clip(drawn, low, high - 1)]
            pair = before * nodes + there
            adjacent = edges[np.minimum(np.searchsorted(edges, pair), len(edges) - 1)] == pair
            bias = np.select([there == before, adjacent], [1 / p, 1], 1 / q)
            waiting = waiting[random.random(len(waiting)) * max(1, 1 / p, 1 / q) > bias]
    return walks


# 4. Attention


def attend(attention: Any, target: Dense, source: Dense) -> Any:
    """W * target + (1 - W) * source, for users who have both."""
    both = target.any(axis=1, keepdims=True) & source.any(axis=1, keepdims=True)
    return target + source + both * (attention * (target - source) - target)


# 5. The towers

NEGATIVES = 8
GROUP = 16  # rows that share their negatives
GROUPS = 32  # in a batch
MIN_STEPS = 20  # in an epoch, so that a small log is gone through several times
EPSILON = 1e-4  # keeps the logarithms finite


@primitive  # type: ignore[untyped-decorator]
def relu(values: Any) -> Any:
    """Autograd's own `maximum` takes several times as long to differentiate, and in double precision."""
    return np.maximum(values, 0)


defvjp(relu, lambda result, _: lambda gradient: gradient.astype(np.float32, copy=False) * (result > 0))


def tower(layers: list[Any], values: Any) -> Any:
    """Of unit length, so that a product is a cosine."""
    for weights, bias in zip(layers[::2], layers[1::2], strict=True):
        values = relu(anp.dot(values, weights) + bias)
    return values / anp.sqrt(anp.sum(values * values, axis=1, keepdims=True) + 1e-9)


def loss(parameters: Any, target: Dense, source: Dense, items: Dense, ratings: Dense, unseen: Dense) -> Any:
    """Cross-entropy of the cosine against the rating over the highest, which is 0 for a negative.

    `items` are the rows' own, and then each group's negatives. A negative counts only where it is `unseen`.
    """
    attention, user_layers, item_layers = parameters
    users = tower(user_layers, attend(attention, target, source))
    items = tower(item_layers, items)
    own = anp.sum(users * items[: len(ratings)], axis=1)
    negatives = anp.reshape(items[len(ratings) :], (GROUPS, NEGATIVES, -1))
    others = anp.matmul(anp.reshape(users, (GROUPS, GROUP, -1)), anp.swapaxes(negatives, 1, 2))
    likelihood = anp.sum(ratings * anp.log(own + EPSILON) + (1 - ratings) * anp.log(1 + EPSILON - own))
    return -(likelihood + anp.sum(unseen * anp.log(1 + EPSILON - others))) / len(ratings)


class Adam:
    """Changes one array in place: all of it, or the rows that a batch touched."""

    RATE = 0.003
    BETA1 = 0.9
    BETA2 = 0.999

    def __init__(self, values: Dense) -> None:
        self._values = values
        self._mean = np.zeros_like(values)
        self._square = np.zeros_like(values)
        self._steps = 0

    def step(self, gradient: Dense, rows: Integers | slice = slice(None)) -> None:
        self._steps += 1
        mean = self._mean[rows] = self.BETA1 * self._mean[rows] + (1 - self.BETA1) * gradient
        square = self._square[rows] = self.BETA2 * self._square[rows] + (1 - self.BETA2) * gradient**2
        rate = self.RATE * (1 - self.BETA2**self._steps) ** 0.5 / (1 - self.BETA1**self._steps)
        self._values[rows] -= rate * mean / (np.sqrt(square) + 1e-8)


def train_towers(domain: Interactions, embeddings: Embeddings, size: int, seed: int) -> Iterator[Vectors]:
    """The users' and items' vectors after each epoch, without end."""
    random = np.random.default_rng(seed)
    target, items = embeddings.target
    # The graphs were embedded apart, so the source is first turned to face the target's way.
    source = (embeddings.source @ orthogonal_procrustes(embeddings.source, target)[0]).astype(np.float32)
    user_layers = []
    for inputs, outputs in pairwise([NODE_SIZE, max(2 * size, 32), size]):
        weights = random.normal(0, 0.5 * inputs**-0.5, (inputs, outputs))
        user_layers += [weights.astype(np.float32), np.full(outputs, 0.2, np.float32)]
    item_layers = [array.copy() for array in user_layers]  # the graph put both in one space
    attention = np.full_like(target, 0.5)
    attention_optimiser = Adam(attention)
    layer_optimisers = [Adam(array) for array in user_layers + item_layers]
    steps = max(MIN_STEPS, len(domain) // (GROUP * GROUPS)) if len(domain) else 0
    while True:
        for rows in np.resize(random.permutation(len(domain)), (steps, GROUP * GROUPS)):
            users = domain.user[rows]
            negatives = random.integers(domain.items, size=(GROUPS, 1, NEGATIVES))
            pairs = np.broadcast_arrays(users.reshape(GROUPS, GROUP, 1), negatives)
            unseen = (domain.seen[pairs[0].ravel(), pairs[1].ravel()] == 0).reshape(pairs[0].shape)
            batch = target[users], source[users], items[np.r_[domain.item[rows], negatives.ravel()]]
            ratings = domain.weight[rows].astype(np.float32)
            gradients = grad(loss)((attention[users], user_layers, item_layers), *batch, ratings, unseen)
            attention_optimiser.step(gradients[0], users)
            for optimiser, gradient in zip(layer_optimisers, gradients[1] + gradients[2], strict=True):
                optimiser.step(gradient)
        np.clip(attention, 0, 1, out=attention)
        yield Vectors(tower(user_layers, attend(attention, target, source)), tower(item_layers, items))
