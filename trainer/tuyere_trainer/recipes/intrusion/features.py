"""What a classifier sees of a flow, and the first stages of its model, which make that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tuyere.block import Floats
from tuyere.model import Model
from tuyere.stages import Columns, Steps, build_stage
from tuyere.stages.flows.encode import encode_spec
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.recipes.flows import COUNTS, standard_names
from tuyere_trainer.recipes.inputs import blank_model
from tuyere_trainer.recipes.intrusion.sample import Sample

RANKS = 250  # rarer values count as unseen; boosted trees tell only about so many apart
MIN_REPEATS = 5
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
    order = order[: max(1, np.count_nonzero(counts[order] >= MIN_REPEATS))]
    return values[order], counts[order]


def list_features(sample: Sample, names: Sequence[str], exact_values: bool) -> list[Feature]:
    """A program sends messages of the same few sizes, which trees would blur with their neighbours.

    With `exact_values`, a number that has many values but mostly repeats some is therefore ranked as well.
    """
    features = [Feature(name, name, name in sample.words) for name in names]
    for name in names:
        if exact_values and name not in sample.words:
            valid = sample.column(name)[np.isfinite(sample.column(name))]
            if len(np.unique(valid)) > RANKS and _ranking(valid)[1].sum() > len(valid) / 2:
                features.append(Feature(f"{name} (exact value)", name, ranked=True))
    if sample.host_columns:
        features += [Feature(name, COUNTS.index(name)) for name in sample.host_columns.counts]
    return features


def start_model(sample: Sample, features: Sequence[Feature]) -> tuple[ModelBuilder, Columns]:
    """A model that goes as far as these features, and their columns."""
    names = [feature.column for feature in features if isinstance(feature.column, str)]
    host_columns = sample.host_columns if len(names) < len(features) else None
    if host_columns:
        names += host_columns.names
    names = list(dict.fromkeys(names + standard_names(sample)))
    builder = ModelBuilder(blank_model("intrusion", sample, names, events=True))
    reads = [builder.inputs, host_columns.add_counts(builder)] if host_columns else [builder.inputs]
    values = _values(builder.model, sample)
    needed = [False] * values.shape[1]
    for j, signal in enumerate(builder.model.inputs):
        signal.optional = bool(np.isnan(values[:, j]).mean() > OPTIONAL_SHARE)
        needed[j] = not signal.optional
    read = [*names, *range(len(COUNTS))]
    columns = [read.index(feature.column) for feature in features]
    encodings = [_encoding(values[:, j], feature) for j, feature in zip(columns, features, strict=True)]
    rankings, fill = zip(*encodings, strict=True)
    return builder, builder.add(encode_spec(needed, columns, rankings, fill), *reads, writes="features")


def _values(model: Model, sample: Sample) -> Floats:
    """What is encoded. Hosts were counted before the flows were sampled, so that stage cannot be replayed."""
    values = sample.columns([signal.name for signal in model.inputs])
    values[np.isinf(values)] = np.nan
    counts = any(stage.kind == "host_counts" for stage in model.stages)
    return np.hstack([values, sample.hosts]) if counts else values


def _encoding(column: Floats, feature: Feature) -> tuple[Floats, float]:
    """The ranking, and what a gap becomes: a value of its own if training had gaps, else the median."""
    valid = column[~np.isnan(column)]
    ranking = _ranking(valid)[0] if feature.ranked else np.zeros(0)
    if feature.ranked or not len(valid):
        return ranking, len(ranking) + 1
    if len(valid) < len(column):
        return ranking, valid.min() - max(1, abs(valid.min()))
    return ranking, float(np.median(valid))


def features_of(model: Model, sample: Sample) -> Floats:
    """For every row, even one that says too little for a gateway to judge it."""
    values = _values(model, sample)
    spec = model.stages[-1]
    stage = build_stage(
        replace(spec, arrays=spec.arrays | {"needed": 0 * spec.arrays["needed"]}), values.shape[1]
    )
    features = np.empty((len(sample), stage.width))
    stage.run(Steps.of(sample.time), values, np.zeros(0), features)
    return features.clip(-LARGEST, LARGEST, out=features)
