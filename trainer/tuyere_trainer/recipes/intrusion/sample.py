"""Labelled flows and their classes.

Any number are read in bounded memory: hosts are counted over all, and each class is sampled.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tuyere.block import Floats, RowNumbers, code_of
from tuyere.engine import Pipeline
from tuyere.engine.pipeline import MAX_ROWS
from tuyere.errors import TuyereError
from tuyere_trainer.modelling.classification import Labels
from tuyere_trainer.modelling.findings import Choice, emit
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.recipes.flows import SOURCE, HostColumns, column_like, has_hosts, scratch_builder
from tuyere_trainer.tables import Recording, Roles, TableOptions, Tables, read_batches

SAMPLE_ROWS = 200_000
MAX_CLASSES = 64
NORMAL = re.compile(
    r"(normal|benign|background|legit(imate)?|clean|natural|good|ok|no|none|false|0(\.0+)?)(\W*|.?traffic)",
    re.I,
)


@dataclass(frozen=True)
class FlowSample(Recording):
    """Labelled flows, in the files' order."""

    host_columns: HostColumns | None = None
    hosts: Floats = field(default_factory=lambda: np.zeros((0, 0)))  # the counts, for each row
    seen: Counter[float] = field(default_factory=Counter)  # all flows of each label's code, sampled or not


class HostCounter:
    """Keeps each host's state from one batch to the next."""

    def __init__(self, columns: HostColumns, first: Recording) -> None:
        self._names = columns.names or first.names[:1]
        builder = scratch_builder(self._names)
        self._counts = builder.place_of(columns.add_counts(builder))
        self._pipeline = Pipeline(builder.model)

    def count(self, batch: Recording) -> Floats:
        for name in batch.devices[len(self._pipeline.devices) :]:
            self._pipeline.admit(name)
        counts = []
        for start in range(0, len(batch), MAX_ROWS):
            at = slice(start, start + MAX_ROWS)
            values = batch.columns(self._names, at)
            result = self._pipeline.run(batch.device[at].copy(), batch.time[at].copy(), values)
            counts.append(result.matrices.table[:, self._counts])
        return np.concatenate(counts)


def _batches(tables: Tables, options: TableOptions, roles: Roles) -> Iterator[Recording]:
    """With the source host as the device, if the flows have one and a time."""
    batches = read_batches(tables, options, roles)
    first = next(batches)
    source = column_like(SOURCE, [name for name in first.words if name not in roles.required])
    if source and first.devices == [""] and first.clock != "rows":
        return read_batches(tables, replace(options, device=source), roles)
    return chain([first], batches)


def _stratified(labels: Floats, lots: Floats, rows: int) -> RowNumbers:
    """Which rows to keep: each class's lowest lots, with as many for each as `rows` allows."""
    classes = Groups(labels, np.argsort(lots, kind="stable"))
    quota = np.searchsorted(np.cumsum(np.bincount(classes.rank)), rows, side="right")
    return np.sort(classes.order[classes.rank < quota])


def read_sample(
    tables: Tables, options: TableOptions, roles: Roles, history: bool, seed: int, rows: int = SAMPLE_ROWS
) -> FlowSample:
    """The label is `roles.required[0]`. A class is cut down only if it has more than an even share."""
    label = roles.required[0]
    random = np.random.default_rng(seed)
    seen: Counter[float] = Counter()
    host_columns = counter = None
    kept: dict[str, np.ndarray] = {}
    total = 0
    for batch in _batches(tables, options, roles):
        if not total and history and has_hosts(batch):
            host_columns = HostColumns(batch)
            counter = HostCounter(host_columns, batch)
        total += len(batch)
        labels = batch.column(label)
        labelled = np.isfinite(labels)
        codes, counts = np.unique(labels[labelled], return_counts=True)
        seen.update(dict(zip(codes.tolist(), counts.tolist(), strict=True)))
        if len(seen) > MAX_CLASSES:
            raise TuyereError(
                f'"{label}" has over {MAX_CLASSES} different values; give the column of classes'
            )
        new = {name: getattr(batch, name) for name in ("values", "time", "device", "file_row")}
        new["hosts"] = counter.count(batch) if counter else np.zeros((len(batch), 0))
        new |= {"labels": labels, "lots": random.random(len(batch))}
        kept = {
            name: np.concatenate([kept.get(name, part[:0]), part[labelled]]) for name, part in new.items()
        }
        if len(kept["labels"]) > rows:
            chosen = _stratified(kept["labels"], kept["lots"], rows)
            kept = {name: part[chosen] for name, part in kept.items()}
    if not seen:
        raise TuyereError(f'no flow has anything in "{label}"; give the column of classes')
    notes = list(batch.notes)
    if total > seen.total():
        notes.append(f'{total - seen.total():,} flows have nothing in "{label}", so they are not trained on.')
    if len(kept["labels"]) < seen.total():
        notes.append(
            f"These are sampled by class from {seen.total():,} flows, and weighted to stand for them."
        )
    del kept["labels"], kept["lots"]
    used, device = np.unique(kept["device"], return_inverse=True)
    kept["device"] = device.astype(np.int32)
    devices = [batch.devices[index] for index in used]
    fields: dict[str, Any] = {**vars(batch), **kept, "devices": devices, "notes": notes}
    return FlowSample(**fields, host_columns=host_columns, seen=seen)


class Classes(NamedTuple):
    names: list[str]
    normal: int
    also_normal: list[str]  # other names, whose rows have joined the normal class
    labels: Labels  # of each row
    flows: Floats  # how many each row stands for


def find_classes(sample: FlowSample, label: str, normal: str | None) -> Classes:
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
