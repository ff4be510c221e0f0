import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import rankdata
from sklearn.neighbors import KNeighborsClassifier

from tuyere.errors import ModelError
from tuyere.stages import build_stage
from tuyere.stages.predictors.neighbours import METRICS, neighbours_spec


def predict(spec, queries):
    stage = build_stage(spec, queries.shape[1])
    out = np.empty((len(queries), stage.width))
    stage.apply(queries, out)
    return out


def distances(queries, points, metric):
    if metric == "spearman":
        return cdist(rankdata(queries, axis=1), rankdata(points, axis=1), "correlation")
    if metric == "jaccard":  # SciPy's is for booleans alone
        return cdist(queries, points, lambda u, v: (u != v).sum() / max(((u != 0) | (v != 0)).sum(), 1))
    given = {
        "minkowski": {"p": 3},
        "seuclidean": {"V": points.var(axis=0, ddof=1)},
        "mahalanobis": {"VI": np.linalg.inv(np.cov(points.T))},
    }
    return cdist(queries, points, metric, **given.get(metric, {}))


@pytest.mark.parametrize("kernels", ["", "python"])
@pytest.mark.parametrize("metric", METRICS)
def test_distance_is_scipys(metric, kernels, monkeypatch):
    monkeypatch.setenv("TUYERE_KERNELS", kernels)
    random = np.random.default_rng(1)
    for count, width, k in (70, 7, 3), (130, 8, 1), (15, 9, 15):
        table = np.round(random.normal(size=(count + 6, width)) * random.uniform(1, 3, width))  # with ties
        points, queries = table[:count], table[count:]
        expected = np.sort(distances(queries, points, metric))[:, :k].mean(axis=1)
        found = predict(neighbours_spec(points, k, metric), queries)
        assert found[:, 0] == pytest.approx(expected, rel=1e-4, abs=1e-6)


def test_jaccard_of_booleans_is_scipys():
    points, queries = np.split(np.random.default_rng(2).integers(0, 2, (40, 12)).astype(float), 2)
    found = predict(neighbours_spec(points, 1, "jaccard"), queries)
    assert found[:, 0] == pytest.approx(cdist(queries, points, "jaccard").min(axis=1))


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev"])
def test_vote_is_scikit_learns_even_far_from_zero(metric):
    random = np.random.default_rng(3)
    points, queries = np.split(1e8 + random.normal(size=(600, 5)), [500])
    labels = random.integers(0, 3, 500)
    expected = KNeighborsClassifier(5, metric=metric, algorithm="kd_tree").fit(points, labels)
    found = predict(neighbours_spec(points, 5, metric, np.eye(3)[labels]), queries)
    assert found[:, 1:] == pytest.approx(expected.predict_proba(queries))


@pytest.mark.parametrize("metric", METRICS)
def test_missing_values_give_nan_and_extreme_ones_a_number(metric):
    points = np.random.default_rng(4).normal(size=(20, 3)) * [1, 1, 0]
    queries = np.array([[0, np.nan, 0], [0, 0, np.inf], [1e300, -1e300, 1e300], [0, 0, 0]])
    found = predict(neighbours_spec(points, 3, metric, np.ones(20)), queries)
    assert np.isnan(found[:2]).all()
    assert np.isfinite(found[2:]).all()


@pytest.mark.parametrize("damage", [{"k": 0}, {"k": 11}, {"metric": "other"}, {"metric": "mahalanobis"}])
def test_damaged_stage_is_refused(damage):
    spec = neighbours_spec(np.eye(10))
    spec.settings |= damage
    with pytest.raises(ModelError):
        build_stage(spec, 10)
