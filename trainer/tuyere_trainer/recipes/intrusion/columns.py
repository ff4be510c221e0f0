"""The classes and which of them is normal, and the columns that a classifier may see."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from tuyere.block import Floats, code_of
from tuyere.errors import TuyereError
from tuyere.formats.flows import FEATURES, are_flow_features
from tuyere_trainer.modelling.classification import Labels
from tuyere_trainer.modelling.findings import Choice, emit
from tuyere_trainer.modelling.groups import Mask
from tuyere_trainer.recipes.flows import DESTINATION, SOURCE
from tuyere_trainer.recipes.inputs import IDENTIFIER, choose_columns, usable_signals
from tuyere_trainer.recipes.intrusion.sample import Sample
from tuyere_trainer.tables import Recording

NORMAL = re.compile(
    r"(normal|benign|background|legit(imate)?|clean|natural|good|ok|no|none|false|0(\.0+)?)(\W*|.?traffic)",
    re.I,
)
ANSWER = re.compile(
    r"(.*[\W_])?(labels?|attack|malicious)([\W_].*)?|attack(type|cat|name).*|class|(sub)?category|difficulty.*",
    re.I,
)
ADDRESS = re.compile(r"\d{1,3}(\.\d{1,3}){3}(\D.*)?|([0-9a-f]{0,4}:){2,7}[0-9a-f]{0,4}", re.I)
UNIX_TIMES = 9e8, 4e9
MAX_WORDS = 1000
CERTAIN = 0.999


class Classes(NamedTuple):
    names: list[str]
    normal: int
    also_normal: list[str]  # other names, whose rows have joined the normal class
    labels: Labels  # of each row
    flows: Floats  # how many each row stands for


def find_classes(sample: Sample, label: str, normal: str | None) -> Classes:
    codes, labels, sampled = np.unique(sample.column(label), return_inverse=True, return_counts=True)
    if len(codes) < 2:
        raise TuyereError(
            f'"{label}" must hold at least two classes; for flows without, use `tuyere train anomaly`'
        )
    flows = (np.array([sample.seen[code] for code in codes]) / sampled)[labels]
    words = np.array([sample.words[label][code] for code in codes], object)
    names, by_name = np.unique(words, return_inverse=True)
    labels = by_name[labels]
    first, *others = _normal_classes(names.tolist(), np.bincount(labels, flows), normal)
    labels[np.isin(labels, others)] = first
    kept, labels = np.unique(labels, return_inverse=True)
    return Classes(names[kept].tolist(), kept.tolist().index(first), names[others].tolist(), labels, flows)


def _normal_classes(names: Sequence[str], sizes: np.ndarray, given: str | None) -> list[int]:
    """Those that are no attack, commonest first. Some tables have both `normal` and `background`."""
    if given is not None:
        codes = [code_of(name) for name in names]
        if code_of(given) not in codes:
            raise TuyereError(f'--normal: no flow has the class "{given}"; there are {", ".join(names)}')
        return [codes.index(code_of(given))]
    by_size = sorted(range(len(names)), key=lambda j: -sizes[j])
    named = [j for j in by_size if NORMAL.fullmatch(names[j])]
    normal = named or by_size[:1]
    why = "by name" if named else "only because it is the commonest"
    taken = " and ".join(f'"{names[j]}"' for j in normal)
    text = f"Took {taken} as normal, {why}; --normal names another."
    emit(Choice(text, "normal class", [names[j] for j in normal], warning=not named))
    return normal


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
        return (
            "it holds addresses, which serve only for each host's counts" if name == "destination" else None
        )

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
