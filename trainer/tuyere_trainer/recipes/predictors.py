"""Turns fitted scikit-learn estimators into stages."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tuyere.block import Floats
from tuyere.model import StageSpec
from tuyere.stages import build_stage
from tuyere.stages.predictors.predictor import Predictor

Parts = tuple[str, dict[str, Any], dict[str, np.ndarray]]  # kind, settings, arrays
SOFTMAX = {"link": "softmax"}


class Tree(NamedTuple):
    """Arrays with an entry for each node. The root is the first."""

    feature: np.ndarray  # -1 for a leaf
    cut: Floats
    missing_right: np.ndarray
    left: np.ndarray
    right: np.ndarray
    value: Floats  # a row for each node
    column: np.ndarray


def convert(estimator: Any, reads: Sequence[str], writes: str) -> StageSpec:
    """A stage that gives what `predict` gives or, for a classifier, what `predict_proba` gives."""
    if hasattr(estimator, "stage_parts"):  # one of ours
        kind, settings, arrays = estimator.stage_parts()
    elif hasattr(estimator, "_predictors"):
        kind, settings, arrays = _boosted(estimator)
    elif hasattr(getattr(estimator, "estimators_", [estimator])[0], "tree_"):
        kind, settings, arrays = _forest(estimator)
    elif hasattr(estimator, "coefs_"):
        kind, settings, arrays = _network(estimator)
    elif hasattr(estimator, "coef_"):
        kind, settings, arrays = _linear(estimator)
    else:
        raise TypeError(f"no stage stands for {type(estimator).__name__}")
    return StageSpec(kind=kind, reads=list(reads), writes=writes, settings=dict(settings), arrays=arrays)


def standardise(features: Floats, reads: Sequence[str], writes: str, bound: float | None = None) -> StageSpec:
    """To mean 0 and deviation 1, within `bound`. A feature that never varied is ignored."""
    valid = np.isfinite(features)
    count = np.maximum(valid.sum(axis=0), 1)
    centre = np.sum(features, axis=0, where=valid) / count
    spread = np.sqrt(np.sum((features - centre) ** 2, axis=0, where=valid) / count)
    factor = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-12 * np.abs(centre))
    arrays = {"centre": centre, "factor": factor}
    return StageSpec(
        kind="standardise", reads=list(reads), writes=writes, settings={"bound": bound}, arrays=arrays
    )


def average(reads: Sequence[str], weights: ArrayLike, writes: str, width: int = 1) -> StageSpec:
    """The weighted sum of predictors that each write `width` columns."""
    arrays = {"weights": np.kron(np.asarray(weights, float), np.eye(width)), "bias": np.zeros(width)}
    return StageSpec(kind="linear", reads=list(reads), writes=writes, arrays=arrays)


def apply(spec: StageSpec, features: Floats) -> Floats:
    """What a predictor's stage writes for these rows."""
    stage = build_stage(spec, features.shape[1])
    assert isinstance(stage, Predictor)
    out = np.empty((len(features), stage.width))
    stage.apply(np.ascontiguousarray(features, np.float64), out)
    return out


def _last_layer(estimator: Any, layer: Floats) -> tuple[dict[str, Any], Floats]:
    if not hasattr(estimator, "classes_"):
        return {}, layer
    return SOFTMAX, np.vstack([0 * layer, layer]) if len(layer) == 1 else layer


def _linear(estimator: Any) -> Parts:
    weights = np.atleast_2d(estimator.coef_).astype(float)
    layer = np.column_stack([np.broadcast_to(estimator.intercept_, len(weights)), weights])
    settings, layer = _last_layer(estimator, layer)
    return "linear", settings, {"weights": layer[:, 1:].copy(), "bias": layer[:, 0].copy()}


def _network(estimator: Any) -> Parts:
    pairs = zip(estimator.intercepts_, estimator.coefs_, strict=True)
    layers = [np.column_stack([bias, weights.T]).astype(float) for bias, weights in pairs]
    settings, layers[-1] = _last_layer(estimator, layers[-1])
    settings = {**settings, "activation": estimator.activation.replace("logistic", "sigmoid")}
    return "network", settings, {f"layer{i}": np.ascontiguousarray(layer) for i, layer in enumerate(layers)}


def _forest(estimator: Any) -> Parts:
    members = [member.tree_ for member in getattr(estimator, "estimators_", [estimator])]
    values = [member.value.reshape(member.node_count, -1) for member in members]
    # Leaves are single precision, which a reading far from 0 would use up.
    base = 0 * values[0][0] if hasattr(estimator, "classes_") else values[0][0]
    trees = [
        Tree(
            np.maximum(member.feature, -1), _as_if_single(member.threshold), member.missing_go_to_left == 0,
            member.children_left, member.children_right, (value - base) / len(members), np.zeros(len(value)),
        )
        for member, value in zip(members, values, strict=True)
    ]  # fmt: skip
    return "trees", {}, _pack(trees, base)


def _as_if_single(cuts: Floats) -> Floats:
    """These trees round a feature to single precision first. Gives the largest doubles that then go left."""
    below = cuts.astype(np.float32)
    below = np.where(below > cuts, np.nextafter(below, np.float32(-np.inf)), below)
    halfway = (below.astype(float) + np.nextafter(below, np.float32(np.inf))) / 2
    return np.asarray(np.where(halfway.astype(np.float32) > cuts, np.nextafter(halfway, -np.inf), halfway))


def _boosted(estimator: Any) -> Parts:
    if estimator.is_categorical_ is not None or estimator.loss in ("poisson", "gamma"):
        raise TypeError("the trees stage has no categorical splits, and no logarithmic link")
    settings, base = _last_layer(estimator, estimator._baseline_prediction.T)
    trees = []
    for members in estimator._predictors:
        for column, member in enumerate(members, len(base) - len(members)):
            nodes = member.nodes
            tree = Tree(
                np.where(nodes["is_leaf"], -1, nodes["feature_idx"]), nodes["num_threshold"],
                nodes["missing_go_to_left"] == 0, nodes["left"], nodes["right"], nodes["value"][:, None],
                np.full(len(nodes), column),
            )  # fmt: skip
            trees.append(tree)
    return "trees", settings, _pack(trees, base[:, 0])


def _pack(trees: Sequence[Tree], base: Floats) -> dict[str, np.ndarray]:
    """The arrays of a `trees` stage."""
    sizes = [len(tree.feature) for tree in trees]
    roots = np.cumsum(sizes) - sizes
    joined = Tree(*map(np.concatenate, zip(*trees, strict=True)))
    children = np.column_stack([joined.left, joined.right]) + np.repeat(roots, sizes)[:, None]
    levels = [roots]
    while len(level := levels[-1]):
        levels.append(children[level[joined.feature[level] >= 0]].ravel())
    order = np.concatenate(levels)
    is_split = joined.feature[order] >= 0
    cuts, cut = np.unique(joined.cut[order[is_split]], return_inverse=True)
    return {
        "base": np.array(base, float),
        "columns": joined.column[roots].astype(np.int32),
        "features": joined.feature[order].astype(np.int32),
        "cuts": cuts,
        "cut": cut.astype(np.int32),
        "missing_right": joined.missing_right[order[is_split]],
        "leaves": joined.value[order[~is_split]].astype(np.float32),
    }
