"""Each predictor as ONNX operators, in double precision. Single would move splits, and swamp an RBF."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from tuyere.stages import Stage
from tuyere.stages.predictors import neighbours as knn
from tuyere.stages.predictors.interval import PredictionInterval
from tuyere.stages.predictors.network import Network
from tuyere.stages.predictors.standardise import Standardise
from tuyere.stages.predictors.trees import Trees
from tuyere_trainer.export.graph import Graph
from tuyere_trainer.modelling.groups import Groups

COLUMNS = (1,)  # axes, as operators take them
LAST = (2,)


def _count(g: Graph, flags: str, to: int = TensorProto.DOUBLE, keepdims: int = 1) -> str:
    return g("ReduceSum", g("Cast", flags, to=to), COLUMNS, keepdims=keepdims)


def _blanked(g: Graph, y: str, usable: str, needed: int) -> str:
    """NaN for each row with fewer usable features than needed. Operators do not all pass NaN on."""
    return g("Where", g("Less", _count(g, usable), float(needed)), np.nan, y)


def _finite(g: Graph, x: str) -> str:
    return g("Less", g("Abs", x), np.inf)


def _linked(g: Graph, stage: Stage, y: str) -> str:
    link = stage.spec.settings.get("link")
    if link == "square":
        return g("Mul", y, g("Relu", y))
    if link == "softmax":
        return g("Softmax", y, axis=1) if stage.width > 1 else g("Sigmoid", y)
    return y


def standardise(g: Graph, stage: Standardise, x: str) -> str:
    y = g("Mul", g("Sub", x, stage.spec.arrays["centre"]), stage.spec.arrays["factor"])
    finite = _finite(g, y)
    return _blanked(g, g("Where", finite, g("Clip", y, -stage.bound, stage.bound), 0.0), finite, 1)


def linear(g: Graph, stage: Stage, x: str) -> str:
    return _linked(g, stage, g("Gemm", x, stage.spec.arrays["weights"], stage.spec.arrays["bias"], transB=1))


def network(g: Graph, stage: Network, x: str) -> str:
    activation = stage.settings.activation.title()
    y = x
    for depth in range(len(stage.spec.arrays)):
        layer = stage.spec.arrays[f"layer{depth}"]
        y = g("Gemm", g(activation, y) if depth else y, layer[:, 1:].T, layer[:, 0])
    return _blanked(g, _linked(g, stage, y), _finite(g, x), stage.in_width)


def rbf(g: Graph, stage: Stage, x: str) -> str:
    arrays = stage.spec.arrays
    sharp = arrays["sharpness"] ** 2
    near = g("Gemm", x, 2 * (sharp * arrays["centres"]).T, -(sharp * arrays["centres"] ** 2).sum(axis=1))
    units = g("Exp", g("Sub", near, g("MatMul", g("Mul", x, x), sharp.T)))
    tail = g("Gemm", x, arrays["tail"][:, None], arrays["bias"])
    return g("Add", g("MatMul", units, arrays["weights"][:, None]), tail)


def tree_sum(g: Graph, stage: Trees, x: str) -> str:
    arrays = stage.spec.arrays
    count = len(arrays["features"])
    splits = arrays["features"] >= 0

    def each_node(values: np.ndarray) -> np.ndarray:
        """From an entry for each split."""
        spread = np.zeros(count, values.dtype)
        spread[splits] = values
        return spread

    left = each_node(stage.left)
    tree = np.arange(count)  # the roots come first
    for node in np.flatnonzero(splits):  # children come after their parents
        tree[left[node] : left[node] + 2] = tree[node]
    nodes = Groups(tree)
    order = nodes.order
    number = np.empty(count, int)  # within its tree
    number[order] = nodes.rank
    leaf = np.flatnonzero(~splits).repeat(arrays["leaves"].shape[1])  # for each of the leaves' values
    by_tree = Groups(tree[leaf]).order
    leaf = leaf[by_tree]
    y = g(
        "TreeEnsembleRegressor",
        x,
        domain="ai.onnx.ml",
        n_targets=stage.width,
        nodes_treeids=tree[order].tolist(),
        nodes_nodeids=number[order].tolist(),
        nodes_modes=np.where(splits, "BRANCH_LEQ", "LEAF")[order].tolist(),
        nodes_featureids=np.maximum(arrays["features"], 0)[order].tolist(),
        nodes_values_as_tensor=numpy_helper.from_array(each_node(stage.cuts)[order]),
        nodes_truenodeids=np.where(splits, number[left], 0)[order].tolist(),
        nodes_falsenodeids=np.where(splits, number[left] + 1, 0)[order].tolist(),
        nodes_missing_value_tracks_true=each_node(1 - (arrays["missing_right"] != 0))[order].tolist(),
        target_treeids=tree[leaf].tolist(),
        target_nodeids=number[leaf].tolist(),
        target_ids=(arrays["columns"][tree[leaf]] + by_tree % arrays["leaves"].shape[1]).tolist(),
        target_weights_as_tensor=numpy_helper.from_array(arrays["leaves"].ravel()[by_tree].astype(float)),
    )
    y = g("Add", g("Cast", y, to=TensorProto.DOUBLE), arrays["base"])  # the operator gives single precision
    return _blanked(g, _linked(g, stage, y), g("Equal", x, x), 1)


def neighbours(g: Graph, stage: Stage, x: str) -> str:
    """In single precision, as the kernel is."""
    arrays = stage.spec.arrays
    references = arrays["references"]
    form, how = knn.METRICS[stage.spec.settings["metric"]]
    single = TensorProto.FLOAT
    point = g("Clip", g("Mul", g("Sub", x, arrays["offset"]), arrays["scale"]), -knn.FARTHEST, knn.FARTHEST)
    if form == knn.WHITENED:
        point = g("MatMul", point, arrays["whitening"].T)
    elif form == knn.RANKED:
        above = g("Sign", g("Sub", g("Unsqueeze", x, LAST), g("Unsqueeze", x, COLUMNS)))
        point = g("ReduceSum", above, LAST, keepdims=0)
    if form >= knn.UNIT:
        size = g("Sqrt", g("ReduceSum", g("Mul", point, point), COLUMNS))
        point = g("Div", point, g("Max", size, 1e-300))
    point = g("Unsqueeze", g("Cast", point, to=single), LAST)
    apart = g("Abs", g("Sub", point, references))
    if how == knn.LARGEST:
        total = g("ReduceMax", apart, axes=[1], keepdims=0)
    elif how in (knn.DIFFERING, knn.DIFFERING_NONZERO):
        total = _count(g, g("Greater", apart, np.float32(0)), single, keepdims=0)
        either = g("Greater", g("Add", g("Abs", point), np.abs(references)), np.float32(0))
        among = np.float32(stage.in_width) if how == knn.DIFFERING else _count(g, either, single, keepdims=0)
        total = g("Div", total, g("Max", among, np.float32(1)))
    else:
        terms = apart if how == knn.SIZES else g("Mul", apart, apart)
        if how == knn.CUBES:
            terms = g("Mul", terms, apart)
        total = g("ReduceSum", terms, COLUMNS, keepdims=0)
    total, nearest = g.several(2, "TopK", total, [stage.spec.settings["k"]], largest=0)
    power = {knn.SQUARES: 1 / 2, knn.CUBES: 1 / 3}.get(how, 1.0)
    distance = g("Pow", g("Cast", total, to=TensorProto.DOUBLE), power)
    y = g("Mul", g("ReduceMean", distance, axes=[1]), 0.5 if how == knn.HALF_SQUARES else 1.0)
    if stage.width > 1:
        votes = g("ReduceMean", g("Gather", arrays["targets"].astype(float), nearest), axes=[1], keepdims=0)
        y = g("Concat", y, votes, axis=1)
    return _blanked(g, y, _finite(g, x), stage.in_width)


def interval(g: Graph, stage: PredictionInterval, x: str) -> str:
    """`x` lacks the watched columns. Interpolation is a sum of ramps, one between each pair of knots."""
    arrays = stage.spec.arrays
    knots = arrays["knots"]
    predicted = g("Gather", x, [0], axis=1)
    value = g("Clip", predicted, stage.floor, stage.ceiling)
    reach = np.column_stack([np.zeros(len(knots)), -arrays["below"], arrays["above"]])
    y = g("Add", value, reach[0])
    if len(knots) > 1:
        place = g("Gather", x, [1], axis=1) if stage.sizes["by"] else value
        ramps = g("Clip", g("Div", g("Sub", place, knots[:-1]), np.diff(knots)), 0.0, 1.0)
        y = g("Add", y, g("MatMul", ramps, np.diff(reach, axis=0)))
    return _blanked(g, g("Clip", y, stage.floor, stage.ceiling), _finite(g, predicted), 1)


OPERATORS: dict[str, Callable[[Graph, Any, str], str]] = {
    "standardise": standardise,
    "linear": linear,
    "network": network,
    "rbf": rbf,
    "trees": tree_sum,
    "neighbours": neighbours,
    "interval": interval,
}
