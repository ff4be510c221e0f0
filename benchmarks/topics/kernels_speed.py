"""Each predictor's kernel beside onnxruntime and scikit-learn."""

import warnings
from collections.abc import Iterator
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto

from benchmarks.common import cpu_seconds, table
from tuyere.model import StageSpec
from tuyere.stages import build_stage
from tuyere.stages.predictors.neighbours import neighbours_spec
from tuyere.stages.predictors.onnx import open_session
from tuyere_trainer.export.graph import INPUT, Graph
from tuyere_trainer.recipes.predictors import estimator_spec
from tuyere_trainer.recipes.softsensor.refined_rbf import RefinedRbfNetwork

TITLE = "Predictor kernels against onnxruntime"
METHOD = """
Microseconds of CPU for one call from Python, with one thread, in the quickest of five rounds. The ratio is
onnxruntime's time over the kernel's, so above 1 the kernel is quicker. The models are fitted to random
numbers. onnxruntime runs skl2onnx's graphs, in single precision; the RBF's graph is two matrix products and
an exponential, also in single precision. The kernels work in double precision, but for networks and
neighbours. Each call gets other rows, or the processor would learn a tree's branches by heart. Each pair is
first checked to give the same answers. The grey model has no ONNX counterpart.
"""


def models() -> Iterator[tuple[str, Any, StageSpec, bytes]]:
    from skl2onnx import to_onnx
    from sklearn import ensemble, linear_model, neighbors, neural_network

    rows = np.random.default_rng(0).normal(size=(1000, 8)).astype(np.float32)
    target, network = np.sin(rows).sum(axis=1), partial(neural_network.MLPRegressor, max_iter=20)
    estimators = {
        "Linear, 8 features": (linear_model.Ridge(), 8),
        "Network 5-50-1, sigmoid": (network(hidden_layer_sizes=(50,), activation="logistic"), 5),
        "Network 8-32-16-1, ReLU": (network(hidden_layer_sizes=(32, 16)), 8),
        "100 trees of depth 6": (ensemble.RandomForestRegressor(100, max_depth=6), 8),
        "30 trees of 512 leaves": (ensemble.ExtraTreesRegressor(30, max_leaf_nodes=512), 8),
    }
    for name, (estimator, width) in estimators.items():
        estimator.set_params(random_state=0).fit(rows[:, :width], target)
        graph = to_onnx(estimator, rows[:1, :width], target_opset=17).SerializeToString()
        yield name, estimator, estimator_spec(estimator), graph
    nearest = neighbors.KNeighborsRegressor(5).fit(rows, target)
    graph = to_onnx(nearest, rows[:1], target_opset=17, options={"optim": "cdist"}).SerializeToString()
    yield "5 neighbours of 1,000 x 8", nearest, neighbours_spec(rows, targets=target), graph
    rbf = RefinedRbfNetwork(50, starts=1, work=1e8).fit(rows.astype(float), target)
    spec = estimator_spec(rbf)
    yield "RBF, 50 centres x 8", None, spec, single_precision_rbf(**spec.arrays)


def single_precision_rbf(centres: Any, sharpness: Any, weights: Any, tail: Any, bias: Any) -> bytes:
    g, sharp, single = Graph(), sharpness**2, np.float32
    near = g("Gemm", INPUT, single(2 * sharp * centres).T, single(-(sharp * centres**2).sum(axis=1)))
    units = g("Exp", g("Gemm", g("Mul", INPUT, INPUT), single(-sharp.T), near))
    y = g("Gemm", units, single(weights[:, None]), g("Gemm", INPUT, single(tail[:, None]), single(bias)))
    model = g.model(len(tail), {"y": (y, 1)}, {})
    for end in (*model.graph.input, *model.graph.output):
        end.type.tensor_type.elem_type = TensorProto.FLOAT
    return model.SerializeToString()


def microseconds(work: Any, calls: list[tuple[Any, ...]]) -> float:
    return 1e6 * cpu_seconds(lambda: list(starmap(work, calls))) / len(calls)


def measure(folder: Path) -> str:
    warnings.simplefilter("ignore")
    lines = []
    for name, estimator, spec, graph in models():
        session = open_session(graph)
        (taken,) = session.get_inputs()
        stage: Any = build_stage(spec, taken.shape[1])
        for count in (1, 50, 256):
            shape = 500 if count == 1 else 40, count, stage.in_width
            single = np.random.default_rng(1).normal(size=shape).astype(np.float32)
            out, feeds = np.empty((count, stage.width)), [{taken.name: rows} for rows in single]
            stage.apply(single[0].astype(float), out)
            np.testing.assert_allclose(out[:, -1], session.run(None, feeds[0])[0].ravel(), atol=1e-3)
            kernel = microseconds(stage.apply, [(rows, out) for rows in single.astype(float)])
            runtime = microseconds(session.run, [(None, feed) for feed in feeds])
            library = None if estimator is None else microseconds(estimator.predict, list(zip(single[:3])))
            lines.append([name, count, kernel, runtime, runtime / kernel, library])
    return table(["Model", "Rows", "Kernel", "onnxruntime", "Ratio", "scikit-learn"], lines) + "\n" + METHOD
