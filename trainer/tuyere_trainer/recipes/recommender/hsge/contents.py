"""What each user and item is about, as a vector: from text or, for want of that, from who had what."""

import numpy as np
from gensim.models import Doc2Vec, Word2Vec
from gensim.models.doc2vec import TaggedDocument
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from tuyere_trainer.recipes.recommender.logs import Log
from tuyere_trainer.recipes.recommender.parts import Dense, Vectors

SIZE = 32
WINDOW = 3
WORDS_TO_READ = 1_000_000  # short texts are read more often, up to MOST_EPOCHS
MOST_EPOCHS = 15


def contents_of(log: Log, seed: int) -> Vectors:
    """Of unit length, or zero where nothing is known. A user is what it wrote, and what it had."""
    if any(log.item_words):
        items, own = np.split(_embed([*log.item_words, *log.user_words], seed), [log.items])
    else:
        rows = normalize(log.matrix)
        items = _centred(rows.T @ randomized_svd(rows, SIZE, n_iter=3, random_state=seed)[0])
        own = np.zeros((log.users, items.shape[1]), np.float32)
    return Vectors(_centred(own + normalize(log.matrix @ items)), items)


def _embed(documents: list[list[str]], seed: int) -> Dense:
    """The mean of each document's skip-gram word vectors, beside its paragraph vector."""
    written = {number: words for number, words in enumerate(documents) if words}
    epochs = int(np.clip(WORDS_TO_READ // sum(map(len, documents)), 2, MOST_EPOCHS))
    # More workers than one would make the result differ from run to run.
    shared = {
        "vector_size": SIZE,
        "window": WINDOW,
        "min_count": 1,
        "epochs": epochs,
        "seed": seed,
        "workers": 1,
    }
    words = Word2Vec(list(written.values()), sg=1, **shared).wv
    paragraphs = Doc2Vec(
        [TaggedDocument(each, [n]) for n, each in enumerate(written.values())], dm=0, **shared
    )
    means = np.array([words[each].mean(axis=0) for each in written.values()])
    vectors = np.zeros((len(documents), 2 * SIZE), np.float32)
    vectors[list(written)] = normalize(np.hstack([_centred(means), _centred(paragraphs.dv.vectors)]))
    return vectors


def _centred(vectors: Dense) -> Dense:
    """Otherwise all would point much the same way, and every cosine be high."""
    known = vectors.any(axis=1, keepdims=True)
    return np.asarray(normalize(known * (vectors - vectors.sum(axis=0) / max(known.sum(), 1))), np.float32)
