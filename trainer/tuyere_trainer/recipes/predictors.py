"""Turns fitted scikit-learn estimators into stages."""

from typing import Any

import numpy as np

from tuyere.block import Floats
from tuyere.model import StageSpec
from tuyere.stages import build_stage
from tuyere.stages.predictors.linear import linear_spec
from tuyere.stages.predictors.network import network_spec
from tuyere.stages.predictors.predictor import LinkName, Predictor
from tuyere.stages.predictors.standardise import standardise_spec
from tuyere.stages.predictors.trees import Tree, trees_spec


def estimator_spec(estimator: Any) -> StageSpec:
    """A stage that gives what `predict` gives or, for a classifier, what `predict_proba` gives."""
    if hasattr(estimator, "spec_"):  # one of ours
        return estimator.spec_  # type: ignore[no-any-return]
    if hasattr(estimator, "_predictors"):
        return _boosted(estimator)
    if hasattr(getattr(estimator, "estimators_", [estimator])[0], "tree_"):
        return _forest(estimator)
    if hasattr(estimator, "coefs_"):
        return _network(estimator)
    if hasattr(estimator, "coef_"):
        return _linear(estimator)
    raise TypeError(f"no stage stands for {type(estimator).__name__}")


def standardiser(features: Floats, bound: float | None = None) -> StageSpec:
    """To mean 0 and deviation 1, within `bound`. A feature that never varied is ignored."""
    valid = np.isfinite(features)
    count = np.maximum(valid.sum(axis=0), 1)
    centre = np.sum(features, axis=0, where=valid) / count
    spread = np.sqrt(np.sum((features - centre) ** 2, axis=0, where=valid) / count)
    factor = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-12 * np.abs(centre))
    return standardise_spec(centre, factor, bound)


def apply(spec: StageSpec, features: Floats) -> Floats:
    """What a predictor's stage writes for these rows."""
    stage = build_stage(spec, features.shape[1])
    assert isinstance(stage, Predictor)
    out = np.empty((len(features), stage.width))
    stage.apply(np.ascontiguousarray(features, np.float64), out)
    return out


def _last_layer(estimator: Any, layer: Floats) -> tuple[Floats, LinkName]:
    """Of two classes, scikit-learn keeps only the second's row."""
    if not hasattr(estimator, "classes_"):
        return layer, "identity"
    if len(layer) == 1:
        layer = np.vstack([0 * layer, layer])
    return layer, "softmax"


def _linear(estimator: Any) -> StageSpec:
    weights = np.atleast_2d(estimator.coef_)
    layer = np.column_stack([np.broadcast_to(estimator.intercept_, len(weights)), weights])
    layer, link = _last_layer(estimator, layer)
    return linear_spec(layer[:, 1:], layer[:, 0], link)


def _network(estimator: Any) -> StageSpec:
    pairs = zip(estimator.intercepts_, estimator.coefs_, strict=True)
    layers = [np.column_stack([bias, weights.T]) for bias, weights in pairs]
    layers[-1], link = _last_layer(estimator, layers[-1])
    return network_spec(layers, estimator.activation.replace("logistic", "sigmoid"), link)


def _forest(estimator: Any) -> StageSpec:
    members = [member.tree_ for member in getattr(estimator, "estimators_", [estimator])]
    base = members[0].value[0].ravel()  # leaves are single precision, which a reading far from 0 would use up
    if hasattr(estimator, "classes_"):
        base = 0 * base
    trees = [
        Tree(
            feature=np.maximum(member.feature, -1),
            cut=_as_if_single(member.threshold),
            missing_right=member.missing_go_to_left == 0,
            children=np.column_stack([member.children_left, member.children_right]),
            value=(member.value.reshape(member.node_count, -1) - base) / len(members),
        )
        for member in members
    ]
    return trees_spec(trees, [0] * len(trees), base)


def _as_if_single(cuts: Floats) -> Floats:
    """These trees round a feature to single precision first. Gives the largest doubles that then go left."""
    below = cuts.astype(np.float32)
    below = np.where(below > cuts, np.nextafter(below, np.float32(-np.inf)), below)
    halfway = (below.astype(float) + np.nextafter(below, np.float32(np.inf))) / 2
    return np.asarray(np.where(halfway.astype(np.float32) > cuts, np.nextafter(halfway, -np.inf), halfway))


def _boosted(estimator: Any) -> StageSpec:
    if estimator.is_categorical_ is not None or estimator.loss in ("poisson", "gamma"):
        raise TypeError("the trees stage has no categorical splits, and no logarithmic link")
    base, link = _last_layer(estimator, estimator._baseline_prediction.T)
    rounds = estimator._predictors
    trees = [
        Tree(
            feature=np.where(member.nodes["is_leaf"], -1, member.nodes["feature_idx"]),
            cut=member.nodes["num_threshold"],
            missing_right=member.nodes["missing_go_to_left"] == 0,
            children=np.column_stack([member.nodes["left"], member.nodes["right"]]),
            value=member.nodes["value"][:, None],
        )
        for members in rounds
        for member in members
    ]
    columns = list(range(len(base) - len(rounds[0]), len(base)))  # of one round
    return trees_spec(trees, columns * len(rounds), base[:, 0], link)
