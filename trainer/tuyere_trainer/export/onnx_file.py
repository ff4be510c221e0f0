"""A model's predictor as an ONNX file, which is written only if it agrees with the kernels.

The two are run side by side on the rows that are most likely to part them.
"""

import json
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC
from typing import NamedTuple

import numpy as np

from tuyere.block import Floats
from tuyere.engine import Pipeline
from tuyere.errors import TuyereError
from tuyere.model import Model
from tuyere.stages.predictors.onnx import open_session
from tuyere.stages.predictors.standardise import Standardise
from tuyere.stages.predictors.trees import Trees
from tuyere_trainer.export.graph import INPUT
from tuyere_trainer.export.predictor import ModelPredictor
from tuyere_trainer.recipes.predictors import apply

MOST_DIFFERENCE = 1e-4  # of the range of the output
MOST_CHANGED = 1e-3  # the share of rows whose class or alarm may differ, as when a vote is tied
PROBES = 500  # of each sort
AT_ONCE = 32  # rows; neighbours take memory for every pair of row and reference


@dataclass(frozen=True)
class Agreement:
    rows: int
    difference: float  # the largest, in the output's unit; infinite if only one of them gave a number
    limit: float
    changed: int | None  # None if the model decides nothing

    @property
    def holds(self) -> bool:
        return self.difference <= self.limit and (self.changed or 0) <= MOST_CHANGED * self.rows

    def __str__(self) -> str:
        text = f"the largest difference is {self.difference:.2g} (limit {self.limit:.2g})"
        if self.changed is not None:
            text += f", and {self.changed} decisions change (limit {int(MOST_CHANGED * self.rows)})"
        return f"on {self.rows:,} rows, {text}"


class Exported(NamedTuple):
    content: bytes
    features: list[str]
    outputs: list[str]
    agreement: Agreement


def export_onnx(model: Model) -> Exported:
    if any(spec.kind == "onnx" for spec in model.stages):
        raise TuyereError("this model only wraps an ONNX file; use that file")
    predictor = ModelPredictor(model)
    features = predictor.feature_names
    notes = {"task": model.task, "target": model.target, "unit": model.unit, "features": json.dumps(features)}
    for spec in model.stages:
        if spec.kind == "decide":
            notes |= {"classes": json.dumps(model.classes), "decision": json.dumps(spec.settings)}
    content = predictor.as_onnx(notes).SerializeToString()
    agreement = _agreement(predictor, content)
    if not agreement.holds:
        raise TuyereError(
            f"the ONNX graph disagrees with the kernels: {agreement}; nothing was written, so run the model "
            "itself, or train it by another --method"
        )
    return Exported(content, features, list(predictor.outputs), agreement)


def _agreement(predictor: ModelPredictor, graph: bytes) -> Agreement:
    features = _probes(predictor)
    session = open_session(graph)
    blocks = np.split(features, range(AT_ONCE, len(features), AT_ONCE))
    theirs = np.vstack([np.hstack(session.run(None, {INPUT: block})) for block in blocks])
    ours = predictor.by_kernels(features)
    differences = np.nan_to_num(np.abs(ours - theirs), nan=np.inf)
    differences[np.isnan(ours) & np.isnan(theirs)] = 0
    numbers = ours[np.isfinite(ours)] if np.isfinite(ours).any() else np.zeros(1)
    limit = MOST_DIFFERENCE * float(np.ptp(numbers) or np.abs(numbers).max())
    changes = _decisions(predictor, ours) != _decisions(predictor, theirs)
    changed = int(changes.any(axis=0).sum()) if len(changes) else None
    return Agreement(len(features), float(differences.max()), limit, changed)


def _probes(predictor: ModelPredictor) -> Floats:
    """The model's known rows; mixtures of them, some with gaps; and rows on and beside the trees' splits."""
    known = predictor.model.known
    assert known
    pipeline = Pipeline(predictor.model, UTC)
    device = np.full(len(known.time), pipeline.admit(known.device), np.int32)
    matrices = pipeline.run(device, known.time, known.values).matrices
    real = np.column_stack([matrices[matrix][:, j] for matrix, j in predictor.features])
    random = np.random.default_rng(0)
    mixed = np.column_stack([random.choice(_seen(column), PROBES) for column in real.T])
    spread = mixed + 3 * mixed.std(axis=0) * random.normal(size=mixed.shape)
    gappy = np.where(random.random(mixed.shape) < np.linspace(0, 1, PROBES)[:, None] ** 2, np.nan, mixed)
    rows = [real, mixed, spread, gappy]
    if cuts := _cuts(predictor):
        on_cuts = mixed.copy()
        for j, values in cuts.items():
            on_cuts[:, j] = random.choice(values, PROBES)
        rows += [on_cuts, np.nextafter(on_cuts, np.inf), np.nextafter(on_cuts, -np.inf)]
    return np.vstack(rows)


def _seen(column: Floats) -> Floats:
    """A feature that is still warming up in the known rows is tried near 0."""
    return column[np.isfinite(column)] if np.isfinite(column).any() else np.linspace(-1, 1, 21)


def _cuts(predictor: ModelPredictor) -> dict[int, list[float]]:
    """By feature, the values at which a tree splits, whether it reads them as they are or standardised."""
    place = {column: j for j, column in enumerate(predictor.features)}
    found = defaultdict[int, list[float]](list)
    for name, stage in predictor.stages.items():
        if not isinstance(stage, Trees):
            continue
        features = stage.spec.arrays["features"]
        tested = features[features >= 0]
        for k, (matrix, j) in enumerate(predictor.reads[name]):
            cuts = stage.cuts[(tested == k) & (np.abs(stage.cuts) < 1e30)]
            scaler = predictor.stages.get(matrix)
            if isinstance(scaler, Standardise) and scaler.spec.arrays["factor"][j]:
                cuts = cuts / scaler.spec.arrays["factor"][j] + scaler.spec.arrays["centre"][j]
                matrix, j = predictor.reads[matrix][j]
            if len(cuts) and (matrix, j) in place:
                found[place[matrix, j]].extend(cuts)
    return found


def _decisions(predictor: ModelPredictor, output: Floats) -> Floats:
    """A row for the class, and one for each alarm: on which side of its limit the output lies."""
    model = predictor.model
    decided = [apply(spec, output)[:, 0] for spec in model.stages if spec.kind == "decide"]
    levels = {(predictor.head.writes, j): column for j, column in enumerate(output.T)}
    for name in predictor.outputs.keys() & model.outputs.keys():  # a later stage may only correct it
        levels[predictor.columns([model.outputs[name]])[0]] = output[:, predictor.outputs[name][0]]
    for rule in model.alarms:
        column, *more = predictor.columns([rule.reads])
        if column in levels and not more:
            decided.append(levels[column] > rule.limit)
    return np.nan_to_num(decided, nan=-1)
