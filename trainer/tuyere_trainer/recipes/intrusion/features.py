"""What a classifier sees of a flow, and the first stages of its model, which make that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tuyere.block import Floats
from tuyere.formats.flows import FEATURES, are_flow_features
from tuyere.model import Model, StageSpec
from tuyere.stages import build_stage
from tuyere.stages.steps import Steps
from tuyere_trainer.recipes.inputs import blank_model
from tuyere_trainer.recipes.intrusion.sample import Sample

RANKS = 250  # rarer values count as unseen; boosted trees tell only about so many apart
LEAST_REPEATS = 5
LARGEST = 1e30  # scikit-learn's trees refuse what single precision cannot hold
OPTIONAL_SHARE = 0.05  # a flow that lacks an input is `partial`, unless so many in training did


class Feature(NamedTuple):
    name: str
    column: str | int  # of the table, or of the hosts' counts
    ranked: bool = False  # by how common its value is, which needs no label and makes a new value the rarest


def _ranking(valid: Floats) -> tuple[Floats, np.ndarray]:
    """The commonest values first, and how often each came."""
    values, counts = np.unique(valid, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:RANKS]
    order = order[: max(1, np.count_nonzero(counts[order] >= LEAST_REPEATS))]
    return values[order], counts[order]


def list_features(sample: Sample, names: Sequence[str], exact_values: bool) -> list[Feature]:
    """A program sends messages of the same few sizes, which trees would blur with their neighbours.

    With `exact_values`, a number that has many values but mostly repeats some is therefore ranked as well.
    """
    features = [Feature(name, name, name in sample.words) for name in names]
    for name in names if exact_values else ():
        valid = sample.column(name)[np.isfinite(sample.column(name))]
        if (
            name not in sample.words
            and len(np.unique(valid)) > RANKS
            and _ranking(valid)[1].sum() > len(valid) / 2
        ):
            features.append(Feature(f"{name} (exact value)", name, ranked=True))
    return features + [
        Feature(*count) for count in (sample.counting.counts.items() if sample.counting else ())
    ]


def front(sample: Sample, features: Sequence[Feature]) -> Model:
    """A model whose last stage writes "features"."""
    names = [feature.column for feature in features if isinstance(feature.column, str)]
    counting = sample.counting if len(names) < len(features) else None
    if counting:
        names += counting.needs
    if are_flow_features(sample.names):  # by these a gateway knows to read flow logs
        names += [
            name for name in FEATURES if name in sample.names and np.isfinite(sample.column(name)).any()
        ]
    names = list(dict.fromkeys(names))
    model = blank_model("intrusion", sample, names, events=True)
    if counting:
        model.stages.append(counting.stage(names))
    values = _values(model, sample)
    for signal, column in zip(model.inputs, values.T, strict=False):
        signal.optional = bool(np.isnan(column).mean() > OPTIONAL_SHARE)
    needed = np.zeros(values.shape[1], np.int8)
    needed[: len(names)] = [not signal.optional for signal in model.inputs]
    columns = [names.index(at) if isinstance(at, str) else len(names) + at for _, at, _ in features]
    arrays = _encoding(values[:, columns], features)
    arrays.update(needed=needed, columns=np.array(columns, np.int32))
    reads = ["inputs", "hosts"] if counting else ["inputs"]
    model.stages.append(StageSpec(kind="encode", reads=reads, writes="features", arrays=arrays))
    return model


def _values(model: Model, sample: Sample) -> Floats:
    """Hosts were counted before the flows were sampled, so that stage cannot be replayed."""
    values = sample.columns([signal.name for signal in model.inputs])
    values[np.isinf(values)] = np.nan
    return np.hstack([values, sample.hosts]) if any(s.writes == "hosts" for s in model.stages) else values


def _encoding(values: Floats, features: Sequence[Feature]) -> dict[str, np.ndarray]:
    """A gap becomes a value of its own if training had gaps there, else the median."""
    rankings, fill = [], []
    for column, feature in zip(values.T, features, strict=True):
        valid = column[~np.isnan(column)]
        rankings.append(_ranking(valid)[0] if feature.ranked else valid[:0])
        if feature.ranked or not len(valid):
            fill.append(len(rankings[-1]) + 1)
        else:
            fill.append(
                np.median(valid) if len(valid) == len(column) else valid.min() - max(1, abs(valid.min()))
            )
    sizes = [len(ranking) for ranking in rankings]
    return {
        "first": np.cumsum([0, *sizes]).astype(np.int32),
        "codes": np.concatenate([np.sort(ranking) for ranking in rankings]),
        "numbers": np.concatenate([np.argsort(ranking) for ranking in rankings]).astype(float),
        "unseen": np.array(sizes, float),
        "fill": np.array(fill, float),
    }


def features_of(model: Model, sample: Sample) -> Floats:
    """For every row, even one that says too little for a gateway to judge it."""
    values, spec, rows = _values(model, sample), model.stages[-1], len(sample)
    stage = build_stage(
        replace(spec, arrays=spec.arrays | {"needed": 0 * spec.arrays["needed"]}), values.shape[1]
    )
    features = np.empty((rows, stage.width))
    steps = Steps(sample.device, sample.time, np.zeros(rows), np.zeros(rows, np.int8), None)
    stage.run(steps, values, np.zeros(0), features)
    return features.clip(-LARGEST, LARGEST, out=features)
