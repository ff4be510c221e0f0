"""An exported graph gives what the kernels give, or is not written."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, linear_model, neural_network

from tuyere.engine import load_model, save_model
from tuyere.engine.opening import answers
from tuyere.model import AlarmRule, Input, KnownAnswers, Model, StageSpec, Timing
from tuyere.stages.predictors.interval import IntervalSettings
from tuyere.stages.predictors.neighbours import METRICS, neighbours_spec
from tuyere.stages.predictors.onnx import open_session
from tuyere_trainer.export import operators
from tuyere_trainer.export.onnx_file import export_onnx
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.modelling.splits import Split
from tuyere_trainer.recipes.predictors import apply, estimator_spec, standardiser
from tuyere_trainer.recipes.regression.ensemble import (
    Regressor,
    add_ensemble,
    boosted,
    select_ensemble,
)
from tuyere_trainer.recipes.regression.interval import calibrate
from tuyere_trainer.recipes.regression.problem import Problem
from tuyere_trainer.recipes.softsensor.refined_rbf import RefinedRbfNetwork

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(400, 4))
TARGET = np.sin(2 * ROWS[:, 0]) + ROWS[:, 1] ** 2


def builder_for(rows, **more):
    inputs = [Input(name=name) for name in "abcd"[: rows.shape[1]]]
    return ModelBuilder(Model(task="test", inputs=inputs, timing=Timing(), **more))


def finished(builder, rows, **outputs):
    builder.set_outputs(**outputs)
    model = builder.model
    time = np.arange(100.0)
    values = rows[:100].copy()
    model.known = KnownAnswers(device="", time=time, values=values, outputs=answers(model, "", time, values))
    return model


def model_of(stages, rows=ROWS, **more):
    """Each stage reads the one before it."""
    builder = builder_for(rows, **more)
    columns = builder.inputs
    for spec in stages:
        columns = builder.add(spec, columns)
    return finished(builder, rows, value=columns[0])


def run(content, rows):
    return np.hstack(open_session(content).run(None, {"features": rows}))


@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (linear_model.Ridge(), TARGET),
        (linear_model.LogisticRegression(), TARGET > 1),
        (neural_network.MLPRegressor(hidden_layer_sizes=(8, 4), max_iter=5), TARGET),
        (neural_network.MLPClassifier((8,), "tanh", max_iter=5), np.digitize(TARGET, [0, 1])),
        (ensemble.RandomForestClassifier(5), np.digitize(TARGET, [0, 1])),
        (ensemble.HistGradientBoostingClassifier(max_iter=5), np.digitize(TARGET, [0, 1])),
        (ensemble.ExtraTreesRegressor(5), TARGET),
        (RefinedRbfNetwork(6, starts=1), TARGET),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_graph_gives_what_the_estimator_gives(estimator, target):
    scaler = standardiser(ROWS, 8)
    estimator.set_params(random_state=0).fit(apply(scaler, ROWS), target)
    content = export_onnx(model_of([scaler, estimator_spec(estimator)])).content
    onnx.checker.check_model(content, full_check=True)
    expected = getattr(estimator, "predict_proba", estimator.predict)(apply(scaler, ROWS))
    assert_allclose(run(content, ROWS), expected.reshape(len(ROWS), -1), atol=1e-5)
    assert np.isnan(run(content, np.full((1, 4), np.nan))).all()


@pytest.mark.parametrize("metric", METRICS)
def test_neighbours_export_under_every_metric(metric):
    rows = ROWS.round() if metric in ("hamming", "jaccard") else ROWS
    spec = neighbours_spec(rows[200:], 3, metric, None if metric == "spearman" else TARGET[200:])
    content = export_onnx(model_of([spec], rows)).content
    assert_allclose(run(content, rows[100:200]), apply(spec, rows[100:200]), atol=1e-5)


def test_an_average_exports_with_its_interval():
    builder = builder_for(ROWS)
    problem = Problem({builder.inputs: ROWS}, TARGET, Split.between(np.arange(400)).folds(2))
    candidates = [boosted(max_iter=5), Regressor("root", linear_model.Ridge(), sqrt_target=True)]
    found = select_ensemble(problem, candidates)
    predicted = add_ensemble(builder, replace(found, weights={"boosted trees": 0.6, "root": 0.4}))
    interval = calibrate(problem, found.predicted)
    estimate = builder.add(interval.spec(IntervalSettings(floor=0), [ROWS]), predicted, builder.inputs)
    model = finished(builder, ROWS, value=estimate[0], low=estimate[1], high=estimate[2])
    exported = export_onnx(model)
    assert exported.outputs == ["value", "low", "high"]
    assert len(interval.knots) > 1
    assert_allclose(run(exported.content, ROWS), answers(model, "", np.arange(400.0), ROWS)[:, 1:], atol=1e-6)


@pytest.fixture
def totaliser(tmp_path):
    """Trees on a counter that moves by 1, where single precision moves by 8."""
    rows = np.column_stack([88e6 + RANDOM.integers(0, 200, 400), ROWS[:, 0]])
    estimator = ensemble.HistGradientBoostingRegressor(max_iter=30, min_samples_leaf=2).fit(
        rows, rows[:, 0] % 4
    )
    alarm = AlarmRule(name="high", reads="trees[0]", limit=1.5)
    save_model(model_of([estimator_spec(estimator)], rows, alarms=[alarm]), tmp_path / "m.tuyere")
    return estimator, rows


def test_a_totaliser_and_split_points_agree_in_every_runtime(tuyere, tmp_path, totaliser):
    estimator, rows = totaliser
    said = tuyere("export", tmp_path / "m.tuyere", "--onnx", tmp_path / "m.onnx").err
    assert "the largest difference is" in said
    assert "0 decisions change" in said
    spec = load_model(tmp_path / "m.tuyere").stages[0]
    cuts = spec.arrays["cuts"][spec.arrays["cuts"] > 1e6]
    rows = np.vstack(
        [rows, *(np.column_stack([x, rows[: len(x), 1]]) for x in (cuts, np.nextafter(cuts, 1e9)))]
    )
    assert_allclose(apply(spec, rows)[:, 0], estimator.predict(rows), atol=1e-6)
    assert_allclose(run((tmp_path / "m.onnx").read_bytes(), rows)[:, 0], estimator.predict(rows), atol=1e-6)
    written = onnx.load(tmp_path / "m.onnx")
    assert (written.ir_version, written.opset_import[0].version) == (8, 17)
    assert_array_equal(json.loads({p.key: p.value for p in written.metadata_props}["features"]), ["a", "b"])


@pytest.mark.parametrize(
    "fault",
    [lambda cuts: cuts.astype(np.float32).astype(float), lambda cuts: np.nextafter(cuts, -np.inf)],
    ids=["single precision", "a split point goes right"],
)
def test_a_graph_that_disagrees_is_refused(tuyere, tmp_path, totaliser, monkeypatch, fault):
    def faulty(g, stage, x):
        exact, stage.cuts = stage.cuts, fault(stage.cuts)
        tensor, stage.cuts = operators.tree_sum(g, stage, x), exact
        return tensor

    monkeypatch.setitem(operators.OPERATORS, "trees", faulty)
    said = tuyere("export", tmp_path / "m.tuyere", "--onnx", tmp_path / "m.onnx", fails=True).err
    assert "disagrees with the kernels" in said
    assert " 0 decisions change" not in said
    assert not (tmp_path / "m.onnx").exists()


def test_a_model_with_no_predictor_is_refused(tuyere, tmp_path):
    windows = {"windows": np.array([[1, 0, 1, 2]], np.int32)}
    lags = StageSpec(kind="lags", settings={"period": 1, "hold": 5}, arrays=windows)
    save_model(model_of([lags]), tmp_path / "m")
    assert "no predictor" in tuyere("export", tmp_path / "m", "--onnx", tmp_path / "x", fails=True).err
    assert "another file" in tuyere("export", tmp_path / "m", "--onnx", tmp_path / "m", fails=True).err


def test_a_flow_model_names_its_features():
    model = load_model(Path(__file__).parents[1] / "stored/format-1/intrusion.tuyere")
    names = export_onnx(model).features
    assert names == model.summary["features"]
    assert {signal.name for signal in model.inputs} & set(names)
