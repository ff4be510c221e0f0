import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.recommender import random_model
from tuyere import quality
from tuyere.engine.opening import answers
from tuyere.errors import ModelError
from tuyere.stages.recommender.ranker import Ranker
from tuyere_trainer.recipes.recommender.validation import ranking_metrics, ranks


def slow_scores(arrays, dense, user):
    basis, parts = arrays["bases"][user], arrays["weights"].shape[1]
    if basis == 2:
        return arrays["priors"][2]
    evidence = np.maximum(dense["links"][user * parts : (user + 1) * parts] @ dense["lists"], 0)
    halves, quarters = arrays["weights"][basis].T
    vectors = arrays["item_vectors"] @ arrays["user_vectors"][user]
    return arrays["priors"][basis] + vectors + halves @ evidence**0.5 + quarters @ evidence**0.25


def replayed(model, pairs):
    return answers(model, "", np.zeros(len(pairs)), np.array(pairs, float))


def check_against_twin(seed, items, size):
    model, dense = random_model(seed, items=items, size=size)
    arrays, ranker = model.stages[0].arrays, Ranker.of(model)
    for user in range(6):
        expected, seen = slow_scores(arrays, dense, user), dense["seen"][user] != 0
        assert replayed(model, [(user, code) for code in arrays["items"]])[:, 1] == pytest.approx(
            expected, abs=1e-5
        )
        assert ranker.scores(user) == pytest.approx(np.where(seen, -np.inf, expected), abs=1e-5)
        best = [ranker.names[item] for item in np.argsort(-expected) if not seen[item]]
        assert ranker.advise(str(user), 4).items == best[:4]


@given(seed=st.integers(0, 1000), items=st.integers(1, 20), size=st.integers(0, 9))
def test_pairs_and_top_lists_agree_with_dense_arithmetic(seed, items, size):
    check_against_twin(seed, items, size)


@pytest.mark.parametrize("seed", range(4))
def test_kernels_stay_within_their_arrays(interpreted, seed):
    check_against_twin(seed, 1 + 3 * seed, seed)


def test_what_is_unknown_is_flagged_and_an_unknown_item_has_no_score():
    model, _ = random_model(0)
    item, popular = model.stages[0].arrays["items"][4], model.stages[0].arrays["priors"][2, 4]
    found = replayed(model, [(0, item), (77, item), (0, 12345), (np.nan, item), (0, np.nan), (np.inf, item)])
    assert found[:, 0].tolist() == [quality.GOOD, quality.PARTIAL, *[quality.MISSING] * 4]
    assert found[1, 1] == popular
    assert np.isnan(found[2:, 1]).all()


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("links_columns", lambda a: a + 7),
        ("lists_columns", lambda a: a - 9),
        ("seen_columns", lambda a: a + 9),
        ("links_starts", lambda a: a[:-1]),
        ("lists_starts", lambda a: a[::-1]),
        ("lists_values", lambda a: a[1:]),
        ("bases", lambda a: a + 1),
        ("users", lambda a: a[::-1]),
        ("item_vectors", lambda a: a[:, 1:]),
        ("priors", lambda a: a * np.nan),
    ],
)
def test_damaged_arrays_are_refused(name, spoil):
    model, _ = random_model(0)
    model.stages[0].arrays[name] = spoil(model.stages[0].arrays[name])
    with pytest.raises(ModelError):
        Ranker.of(model)


def test_ties_count_against_the_held_out_item():
    model, _ = random_model(0, items=30)
    model.stages[0].arrays["priors"][:] = 1
    assert ranking_metrics(ranks(Ranker.of(model), np.array([-1]), np.array([0]))) == (0, 0, 0, 0)


@pytest.mark.parametrize(("ahead", "rivals"), [(0, 500), (45, 500), (3, 20), (12, 20), (500, 500), (0, 0)])
def test_sampled_figures_are_the_mean_over_draws(ahead, rivals):
    place = np.random.default_rng(0).hypergeometric(ahead, rivals - ahead, min(rivals, 99), 100_000)
    found = ranking_metrics(np.array([[ahead], [rivals]]))
    assert found[:2] == pytest.approx(
        [(place < 10).mean(), ((place < 10) / np.log2(place + 2)).mean()], abs=0.005
    )
    assert found.hit_rate == (ahead < 10)
