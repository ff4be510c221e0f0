"""What a classifier sees of a flow: the columns that it may use, and the stages that encode them."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from tuyere.block import Floats, Mask
from tuyere.errors import TuyereError
from tuyere.formats.flows import FEATURES, are_flow_features
from tuyere.stages import Columns, Steps, build_stage
from tuyere.stages.flows.encode import Encoding, encode_spec
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.recipes.flows import COUNTS, DESTINATION, SOURCE, standard_names
from tuyere_trainer.recipes.inputs import IDENTIFIER, blank_model, choose_columns, usable_signals
from tuyere_trainer.recipes.intrusion.sample import FlowSample
from tuyere_trainer.tables import Recording

ANSWER = re.compile(
    r"(.*[\W_])?(labels?|attack|malicious)([\W_].*)?|attack(type|cat|name).*|class|(sub)?category|difficulty.*",
    re.I,
)
ADDRESS = re.compile(r"\d{1,3}(\.\d{1,3}){3}(\D.*)?|([0-9a-f]{0,4}:){2,7}[0-9a-f]{0,4}", re.I)
UNIX_TIMES = 9e8, 4e9
MAX_WORDS = 1000
CERTAIN = 0.999
RANKS = 250  # rarer values count as unseen; boosted trees tell only about so many apart
MIN_REPEATS = 5
LARGEST = 1e30  # scikit-learn's trees refuse what single precision cannot hold
OPTIONAL_SHARE = 0.05  # a flow that lacks an input is `partial`, unless so many in training did


class Feature(NamedTuple):
    name: str
    column: str | int  # of the table, or of the hosts' counts
    ranked: bool = False  # by how common its value is, which needs no label and makes a new value the rarest


def usable_columns(flows: Recording, label: str, attack: Mask, keep: Collection[str]) -> list[str]:
    standard = FEATURES if are_flow_features(flows.names) else ()
    exempt = [*flows.words, *keep, *standard]  # from the rules for signals
    candidates = {*usable_signals(flows, besides=[label, *exempt]), *exempt} - {label}

    def why_not(flows: Recording, name: str) -> str | None:
        if name in keep:
            return None
        if name not in standard:
            return _identifies(flows, name) or _gives_away(flows, name, attack)
        if not np.isfinite(flows.column(name)).any():
            return "it has no valid reading"
        if name == "destination":
            return "it holds addresses, which serve only for each host's counts"
        return None

    chosen = choose_columns(flows, [name for name in flows.names if name in candidates], why_not)
    if not chosen:
        raise TuyereError(f'no column but "{label}" is left to learn from; add some, or name one with --keep')
    return chosen


def _identifies(flows: Recording, name: str) -> str | None:
    column = flows.column(name)
    valid = column[np.isfinite(column)]
    if name not in flows.words:
        low = valid.min()
        high = valid.max()
        while low > UNIX_TIMES[1]:  # in thousandths of a second, or finer
            low /= 1000
            high /= 1000
        if UNIX_TIMES[0] < low and high < min(UNIX_TIMES[1], 1.2 * low):
            return "it looks like a time"
        named_so = SOURCE.fullmatch(name) or DESTINATION.fullmatch(name)
        return "it holds addresses" if named_so and name.strip().lower() not in ("sa", "da") else None
    words = [flows.words[name].get(code, "") for code in np.unique(valid)]
    if len(words) < 2:
        return "it never changes"
    if IDENTIFIER.search(name):
        return "its name says that it is an identifier"
    if np.mean([bool(ADDRESS.fullmatch(word)) for word in words[:MAX_WORDS]]) > 0.5:
        return "it holds addresses"
    if len(words) > min(MAX_WORDS, max(len(valid) / 4, 10)):
        return f"it is text with {len(words):,} different values, like an identifier"
    return None


def _gives_away(flows: Recording, name: str, attack: Mask) -> str | None:
    """A second label has one value for all normal flows, or is text whose every value has one side."""
    if ANSWER.fullmatch(name.strip()):
        return "its name says that it gives the label away; if it is known beforehand, add --keep"
    values, which = np.unique(flows.column(name), return_inverse=True)
    attacks = np.bincount(which[attack], minlength=len(values))
    normals = np.bincount(which[~attack], minlength=len(values))
    if name in flows.words:
        taken_for_attack = attacks > normals
    else:
        taken_for_attack = np.arange(len(values)) != normals.argmax()
    recall = attacks[taken_for_attack].sum() / attacks.sum()
    specificity = normals[~taken_for_attack].sum() / normals.sum()
    if min(recall, specificity) >= CERTAIN:
        return "it gives the label away; if it is known beforehand, add --keep"
    return None


def _ranking(valid: Floats) -> tuple[Floats, np.ndarray]:
    """The commonest values first, and how often each came."""
    values, counts = np.unique(valid, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:RANKS]
    order = order[: max(1, np.count_nonzero(counts[order] >= MIN_REPEATS))]
    return values[order], counts[order]


def list_features(sample: FlowSample, names: Sequence[str], exact_values: bool) -> list[Feature]:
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


def start_model(sample: FlowSample, features: Sequence[Feature]) -> tuple[ModelBuilder, Columns, Floats]:
    """A model that goes as far as these features, their columns, and their values in the sample."""
    names = [feature.column for feature in features if isinstance(feature.column, str)]
    host_columns = sample.host_columns if len(names) < len(features) else None
    if host_columns:
        names += host_columns.names
    names = list(dict.fromkeys(names + standard_names(sample)))
    builder = ModelBuilder(blank_model("intrusion", sample, names, events=True))
    reads = [builder.inputs]
    values = sample.columns(names)
    values[np.isinf(values)] = np.nan
    if host_columns:  # hosts were counted before the flows were sampled, so that stage cannot be replayed
        reads.append(host_columns.add_counts(builder))
        values = np.hstack([values, sample.hosts])
    needed = [False] * values.shape[1]
    for j, signal in enumerate(builder.model.inputs):
        signal.optional = bool(np.isnan(values[:, j]).mean() > OPTIONAL_SHARE)
        needed[j] = not signal.optional
    read = [*names, *range(len(COUNTS))]
    encodings = [_encoding(values, read.index(feature.column), feature) for feature in features]
    encoded = builder.add(encode_spec(needed, encodings), *reads, writes="features")
    # Training uses every row, even one that says too little for a gateway to judge it.
    lenient = build_stage(encode_spec([False] * len(needed), encodings), len(needed))
    out = np.empty((len(sample), len(features)))
    lenient.run(Steps.of(sample.time), values, np.zeros(0), out)
    return builder, encoded, out.clip(-LARGEST, LARGEST, out=out)


def _encoding(values: Floats, j: int, feature: Feature) -> Encoding:
    """A gap becomes a value of its own if training had gaps, and else the median."""
    valid = values[~np.isnan(values[:, j]), j]
    ranking = _ranking(valid)[0].tolist() if feature.ranked else []
    fill = len(ranking) + 1.0
    if len(valid) and not feature.ranked:
        fill = valid.min() - max(1, abs(valid.min())) if len(valid) < len(values) else np.median(valid)
    return Encoding(j, {code: rank for rank, code in enumerate(ranking)}, len(ranking), fill)
