"""Logs with a known structure, and a recommender made by hand."""

import numpy as np
import polars as pl
from scipy.sparse import random_array

from tuyere.block import code_of
from tuyere.model import Input, Model, StageSpec, Timing

TASTES, SHELF = 4, 15  # items to each taste


def taste_of(name):
    return int(name.split("-")[1]) % TASTES


def log_of(users, rows, prefix="book", seed=0):
    """User `u-N` has `rows` different items `PREFIX-M` of its taste, which is N or M modulo TASTES."""
    random = np.random.default_rng(seed)
    pairs = [
        (f"u-{user}", f"{prefix}-{TASTES * place + user % TASTES}")
        for user in users
        for place in random.permutation(SHELF)[:rows]
    ]
    return pl.DataFrame(pairs, ["user", "item"], orient="row")


def random_model(seed, users=6, items=9, parts=2, size=3, lists=7):
    """Also gives its tables, dense. Users are named 0, 1, ... and items i0, i1, ..."""
    random = np.random.default_rng(seed)
    names = sorted((f"i{number}" for number in range(items)), key=code_of)
    arrays = {
        "users": np.arange(users, dtype=float),
        "items": np.array([code_of(name) for name in names]),
        "bases": (np.arange(users) % 3).astype(np.int32),
        "priors": random.normal(size=(3, items)),
        "weights": random.random((3, parts, 2)),
        "user_vectors": random.normal(size=(users, size)).astype(np.float32),
        "item_vectors": random.normal(size=(items, size)).astype(np.float32),
    }
    dense = {}
    for name, shape in ("links", (users * parts, lists)), ("lists", (lists, items)), ("seen", (users, items)):
        table = random_array(shape, density=0.4, format="csr", dtype=np.float32, rng=random)
        table.data -= 0.2
        table.sort_indices()
        dense[name] = table.toarray().astype(float)
        arrays |= {
            f"{name}_starts": table.indptr,
            f"{name}_columns": table.indices,
            f"{name}_values": table.data,
        }
    stage = StageSpec(
        kind="ranker", reads=["inputs"], writes="score", settings={"items": names}, arrays=arrays
    )
    inputs = [Input(name=name, text=True) for name in ("user", "item")]
    timing, outputs = Timing(events=True), {"score": "score"}
    return Model(task="recommender", inputs=inputs, timing=timing, stages=[stage], outputs=outputs), dense
