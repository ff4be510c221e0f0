from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

from support.recommender import log_of, taste_of
from tuyere.model import file
from tuyere.stages.recommender.ranker import Ranker
from tuyere_trainer import api
from tuyere_trainer.published import hsge
from tuyere_trainer.recipes.recommender.domains import read_domains
from tuyere_trainer.recipes.recommender.options import RecommenderOptions
from tuyere_trainer.recipes.recommender.recipe import RecommenderRecipe
from tuyere_trainer.tables import TableOptions


def logs_of(frame, **given):
    options = RecommenderOptions(**given)
    return read_domains(RecommenderRecipe().read(frame, TableOptions(), options), options)


def test_it_learns_tastes_and_carries_them_over_from_the_source():
    books, music = log_of(range(120), 5), log_of(range(140), 8, "song", seed=1)
    ranker = Ranker.of(api.train("recommender", books, source=music, method="hsge", size=8))
    for users, basis in (range(40), "history"), (range(120, 140), "source"):
        advised = {f"u-{user}": ranker.advise(f"u-{user}", 3) for user in users}
        assert {advice.basis for advice in advised.values()} == {basis}
        assert np.mean([taste_of(i) == taste_of(user) for user in advised for i in advised[user].items]) > 0.9


def test_auto_tries_it_even_on_a_tiny_log_and_repeats_itself():
    frame = pl.DataFrame(
        {"user": list("aabbc"), "item": list("xyxzy"), "text": ["good", "", "", "so so", ""]}
    )
    first, second = (api.train("recommender", frame, source=frame.drop("text")) for _ in range(2))
    assert "hsge" in [row[0] for row in first.summary["figures"]]
    assert file.encode(first) == file.encode(second)


def test_items_with_like_texts_get_like_vectors():
    frame = pl.DataFrame({"user": range(200), "item": [f"book-{n}" for n in range(200)]})
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{n % 4}x{word}" for word in random.integers(20, size=12)) for n in range(200)]
    log = logs_of(frame, items=frame.select("item", about=pl.Series(texts))).target
    vectors, tastes = hsge.content_vectors(log, 0).items, np.array([taste_of(name) for name in log.names])
    cosines, alike = vectors @ vectors.T, tastes[:, None] == tastes
    assert cosines[alike].mean() > cosines[~alike].mean() + 0.3


def test_pruning_drops_source_rows_that_go_against_a_users_taste():
    music = log_of(range(200), 8, "song", seed=1)
    strays = pl.DataFrame(
        {"user": [f"u-{n}" for n in range(80)], "item": [f"song-{n % 59 + 1 + n // 59}" for n in range(80)]}
    )
    strays = strays.filter(pl.Series([taste_of(user) != taste_of(item) for user, item in strays.iter_rows()]))
    logs = logs_of(
        log_of(range(200), 8),
        source=pl.concat([music.with_columns(text=pl.lit("")), strays.with_columns(text=pl.lit("stray"))]),
    )
    plain = replace(logs.source, text=np.full(len(logs.source), "", object))
    kept = hsge.prune(
        logs.target, logs.source, *(hsge.content_vectors(each, 0) for each in (logs.target, plain)), 0
    )
    assert len(kept) == pytest.approx(0.9 * len(logs.source), rel=0.02)
    assert np.count_nonzero(kept.text) < 0.3 * len(strays)


def test_like_nodes_are_joined_with_a_twentieth_of_their_cosine():
    vectors = np.repeat([[1, 0], [0.5, 0.75**0.5], [-1, 0]], 300, axis=0).astype(np.float32)
    joined = hsge.similarity_edges(vectors, np.random.default_rng(0)).toarray() > 0
    shares = [joined[:300, start : start + 300].mean() for start in (0, 300, 600)]
    assert shares == pytest.approx([0.05, 0.025, 0], abs=0.004)
    assert (joined == joined.T).all()


def test_walks_follow_weights_and_node2vecs_bias():
    edges = np.zeros((4, 4))
    edges[0, 1], edges[0, 2], edges[1, 2], edges[1, 3] = 1, 1, 1, 3
    walks = hsge.random_walks(csr_array(edges + edges.T), np.random.default_rng(0), p=0.5, q=4)
    onward = walks[:, 2:][(walks[:, :-2] == 0) & (walks[:, 1:-1] == 1)]
    expected = np.array([1 / 0.5, 0, 1, 3 / 4])
    assert np.bincount(onward) / len(onward) == pytest.approx(expected / expected.sum(), abs=0.02)


def test_attention_mixes_each_element_and_a_user_of_one_domain_keeps_its_own():
    target, source = np.array([[4.0, 4], [1, 2], [0, 0]]), np.array([[8.0, 8], [0, 0], [3, 5]])
    assert hsge.attend(np.array([[1, 0.25]] * 3), target, source).tolist() == [[4, 7], [1, 2], [3, 5]]
