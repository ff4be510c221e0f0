"""Each predictor's stage against the scikit-learn estimator that it stands for."""

import numpy as np
import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, linear_model, neural_network, tree
from sklearn.base import clone, is_classifier

from tuyere.errors import ModelError
from tuyere.stages.predictors.linear import linear_spec
from tuyere.stages.predictors.rbf import rbf_spec
from tuyere_trainer.recipes.predictors import apply, estimator_spec, standardiser

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

DENSE = [
    linear_model.Ridge(),
    linear_model.LogisticRegression(),
    neural_network.MLPRegressor(hidden_layer_sizes=(9, 6), max_iter=5),
    neural_network.MLPRegressor(hidden_layer_sizes=(7,), activation="logistic", max_iter=5),
    neural_network.MLPClassifier((7,), activation="tanh", max_iter=5),
]
TREES = [
    tree.DecisionTreeRegressor(),
    tree.DecisionTreeClassifier(max_depth=6, class_weight="balanced"),
    ensemble.RandomForestRegressor(5),
    ensemble.RandomForestClassifier(5),
    ensemble.ExtraTreesRegressor(4),
    ensemble.ExtraTreesClassifier(3),
    ensemble.HistGradientBoostingRegressor(max_iter=7),
    ensemble.HistGradientBoostingClassifier(max_iter=3),
]


@pytest.fixture(params=["compiled", "interpreted"])
def either_way(request):
    if request.param == "interpreted":
        request.getfixturevalue("interpreted")


def fitted(estimator, features, classes=2):
    target = np.nansum(np.sin(features), axis=1)
    if is_classifier(estimator):
        target = np.digitize(target, np.quantile(target, np.arange(1, classes) / classes))
    return clone(estimator).set_params(random_state=0).fit(features, target)


def expected(estimator, features):
    answer = estimator.predict_proba if is_classifier(estimator) else estimator.predict
    return answer(features).reshape(len(features), -1)


@pytest.mark.parametrize("rows", [1, 75])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("estimator", DENSE, ids=repr)
def test_weighted_sums_match_scikit_learn(estimator, classes, rows, either_way):
    features = np.random.default_rng(0).normal(size=(200, 5))
    estimator, far = (
        fitted(estimator, features, classes),
        features[:rows] * np.geomspace(1, 300, rows)[:, None],
    )
    found = apply(estimator_spec(estimator), far)
    digits = 1e-5 if hasattr(estimator, "coefs_") else 1e-11  # networks work in single precision
    assert_allclose(found, expected(estimator, far), rtol=10 * digits, atol=digits)


@pytest.mark.parametrize("estimator", [*DENSE[2:], TREES[2]], ids=repr)
def test_a_row_gets_the_same_answer_alone_as_in_a_block(estimator):
    features = np.random.default_rng(0).normal(size=(75, 5))
    spec = estimator_spec(fitted(estimator, features))
    assert_array_equal(apply(spec, features), np.vstack([apply(spec, row[None]) for row in features]))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("estimator", TREES, ids=repr)
def test_trees_match_scikit_learn_on_split_points_and_gaps(estimator, classes, either_way):
    random = np.random.default_rng(0)
    features = np.column_stack([random.normal(size=(300, 2)), 88e6 + random.integers(200, size=300)])
    features[random.random(300) < 0.2, 0] = np.nan
    estimator = fitted(estimator, features, classes)
    spec = estimator_spec(estimator)
    tested = spec.arrays["features"][spec.arrays["features"] >= 0][:40]
    cuts = np.minimum(spec.arrays["cuts"][spec.arrays["cut"]][:40], 1e30)
    probes = [features[:40]]
    for value in (cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf), np.nan):
        probes.append(features[: len(cuts)].copy())
        probes[-1][np.arange(len(cuts)), tested] = value
    rows = np.vstack(probes)
    assert_allclose(apply(spec, rows), expected(estimator, rows), atol=1e-6)


@pytest.mark.parametrize("estimator", DENSE + TREES, ids=repr)
def test_a_row_with_nothing_usable_gives_no_number(estimator):
    features = np.random.default_rng(0).normal(size=(100, 3))
    rows = apply(standardiser(features), np.array([[np.nan] * 3, [1, np.nan, np.inf]]))
    found = apply(estimator_spec(fitted(estimator, features)), rows)
    assert np.isnan(found[0]).all()
    assert np.isfinite(found[1]).all()


@pytest.mark.parametrize("rows", [1, 75])
def test_gaussian_units_match_their_formula(rows, either_way):
    random = np.random.default_rng(0)
    shapes = {"centres": (7, 3), "sharpness": (7, 3), "weights": 7, "tail": 3, "bias": 1}
    arrays = {name: random.normal(size=shape) for name, shape in shapes.items()}
    features = 2 * random.normal(size=(rows, 3))
    units = np.exp(-(((features[:, None] - arrays["centres"]) * arrays["sharpness"]) ** 2).sum(axis=2))
    found = apply(rbf_spec(**arrays), features)
    assert_allclose(
        found[:, 0], units @ arrays["weights"] + features @ arrays["tail"] + arrays["bias"], 0, 1e-13
    )


def test_standardising_fills_gaps_bounds_strays_and_ignores_constants(either_way):
    spec = standardiser(np.array([[1, 5, np.nan], [3, 5, np.nan]]), bound=4)
    assert_array_equal(apply(spec, np.array([[3, 9, 1], [np.nan, 5, 1], [99, 5, 1]]))[:, 0], [1, 0, 4])
    assert_array_equal(apply(spec, np.array([[2.0, 9, 1]])), [[0, 0, 0]])


def test_an_average_weighs_each_column_of_each_member():
    spec = linear_spec(np.kron([0.25, 0.75], np.eye(2)))
    assert_allclose(apply(spec, np.array([[4.0, 8, 0, 4]])), [[1, 5]])


def test_the_square_link_takes_a_negative_root_for_zero(either_way):
    found = apply(linear_spec([[2]], 1, "square"), np.array([[1], [-3], [np.nan]]))
    assert_array_equal(found[:, 0], [9, 0, np.nan])


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("features", lambda features: features[::-1].copy()),
        ("features", lambda features: np.where(features >= 0, 3, features).astype(np.int32)),
        ("cut", lambda cut: cut + 1000),
        ("columns", lambda columns: columns + 1),
        ("leaves", lambda leaves: leaves[1:]),
    ],
)
def test_damaged_trees_are_refused(name, damage):
    features = np.random.default_rng(0).normal(size=(100, 3))
    spec = estimator_spec(fitted(TREES[2], features))
    with pytest.raises(ModelError):
        apply(replace(spec, arrays={**spec.arrays, name: damage(spec.arrays[name])}), features)
