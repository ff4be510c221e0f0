"""A domain as one graph of users and items, and its Node2Vec embedding."""

import numpy as np
from gensim.models import Word2Vec
from scipy.sparse import block_array, csr_array

from tuyere_trainer.recipes.recommender.logs import Log, Sparse
from tuyere_trainer.recipes.recommender.parts import Dense, Rows, Vectors, blocks

SIZE = 64
LIKENESS = 0.05  # the chance of an edge between two users or two items, over their cosine
MOST_DRAWS = 200  # for one node, which keeps the graph from growing with the square of their number
RETURN, OUTWARD = 1.0, 2.0  # Node2Vec's p and q
WALKS, LENGTH, WINDOW = 10, 20, 4
FEWEST_WALKS = 2000  # a small graph is walked more often


def like_edges(vectors: Dense, random: np.random.Generator) -> Sparse:
    """Drawing a share of the pairs and keeping each by its cosine spares working out the others."""
    count = len(vectors)
    pairs = random.binomial(count * (count - 1) // 2, min(LIKENESS, 2 * MOST_DRAWS / count))
    first, second = random.integers(count, size=(2, pairs), dtype=np.int32)
    cosine = np.zeros(pairs, np.float32)
    for block in blocks(pairs, vectors.shape[1]):
        cosine[block] = np.einsum("ij,ij->i", vectors[first[block]], vectors[second[block]])
    kept = (random.random(pairs) < cosine) & (first != second)
    edges = csr_array((cosine[kept], (first[kept], second[kept])), (count, count))
    return edges.maximum(edges.T)


def graph_of(log: Log, contents: Vectors, random: np.random.Generator) -> Sparse:
    """Users come first, then items."""
    users, items = like_edges(contents.users, random), like_edges(contents.items, random)
    graph = block_array([[users, log.matrix], [log.matrix.T, items]], format="csr")
    graph.sort_indices()
    return graph


def walks_on(graph: Sparse, random: np.random.Generator, back: float = RETURN, out: float = OUTWARD) -> Rows:
    """All walks step together. A step is drawn by weight, and drawn again unless Node2Vec's bias keeps it."""
    nodes, degrees = graph.shape[0], np.diff(graph.indptr)
    reach = np.r_[0, np.cumsum(graph.data, dtype=np.float64)]
    edges = np.repeat(np.arange(nodes), degrees) * nodes + graph.indices
    starts = np.flatnonzero(degrees)
    starts = random.permutation(np.tile(starts, max(WALKS, FEWEST_WALKS // max(len(starts), 1))))
    walks = np.tile(starts[:, None], LENGTH)
    for step in range(1, LENGTH):
        waiting = np.arange(len(walks))
        while len(waiting):
            here, before = walks[waiting, step - 1], walks[waiting, max(step - 2, 0)]
            low, high = graph.indptr[here], graph.indptr[here + 1]
            drawn = np.searchsorted(reach, random.uniform(reach[low], reach[high]), side="right") - 1
            walks[waiting, step] = there = graph.indices[np.clip(drawn, low, high - 1)]
            pair = before * nodes + there
            near = edges[np.minimum(np.searchsorted(edges, pair), len(edges) - 1)] == pair
            bias = np.where(there == before, 1 / back, np.where(near, 1, 1 / out))
            waiting = waiting[random.random(len(waiting)) * max(1, 1 / back, 1 / out) > bias]
    return walks


def embed(log: Log, contents: Vectors, seed: int) -> Vectors:
    """A node without edges is zero."""
    random = np.random.default_rng(seed)
    walks = walks_on(graph_of(log, contents, random), random)
    vectors = np.zeros((log.users + log.items, SIZE), np.float32)
    if len(walks):
        names = np.arange(len(vectors)).astype(str).astype(object)
        fitted = Word2Vec(
            names[walks].tolist(), vector_size=SIZE, window=WINDOW, sg=1, min_count=1, sample=0, epochs=1,
            alpha=0.05, seed=seed, workers=1,
        ).wv  # fmt: skip
        centred = fitted.vectors - fitted.vectors.mean(axis=0)
        vectors[np.array(fitted.index_to_key, int)] = centred / centred.std()
    return Vectors(vectors[: log.users], vectors[log.users :])
