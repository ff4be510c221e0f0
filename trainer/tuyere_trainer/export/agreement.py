"""Runs an exported graph beside the kernels, on the rows most likely to part them."""

from dataclasses import dataclass
from datetime import UTC

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats
from tuyere.engine import Pipeline
from tuyere.stages.predictors.dense import Standardise
from tuyere.stages.predictors.onnx import open_session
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
        text = (
            f"on {self.rows:,} rows, the largest difference is {self.difference:.2g} (limit {self.limit:.2g})"
        )
        if self.changed is not None:
            text += f", and {self.changed} decisions change (limit {int(MOST_CHANGED * self.rows)})"
        return text


def measure_agreement(predictor: ModelPredictor, graph: bytes) -> Agreement:
    features, session = probes(predictor), open_session(graph)
    ours = predictor.by_kernels(features)
    parts = np.array_split(features, -(-len(features) // AT_ONCE))
    theirs = np.vstack([np.hstack(session.run(None, {INPUT: part})) for part in parts])
    differences = np.where(
        np.isnan(ours) & np.isnan(theirs), 0, np.nan_to_num(np.abs(ours - theirs), nan=np.inf)
    )
    numbers = ours[np.isfinite(ours)] if np.isfinite(ours).any() else np.zeros(1)
    limit = MOST_DIFFERENCE * (float(np.ptp(numbers)) or float(np.abs(numbers).max()))
    decided = [_decisions(predictor, output) for output in (ours, theirs)]
    changed = int((np.array(decided[0]) != decided[1]).any(axis=0).sum()) if decided[0] else None
    return Agreement(len(features), float(differences.max()), limit, changed)


def probes(predictor: ModelPredictor) -> Floats:
    """The model's known rows; mixtures of them, some with gaps; and rows on and beside the trees' splits."""
    known, pipeline, random = predictor.model.known, Pipeline(predictor.model, UTC), np.random.default_rng(0)
    assert known
    device = np.full(len(known.time), pipeline.admit(known.device), np.int32)
    real = predictor.features_in(pipeline.run(device, known.time, known.values).matrices)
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
    place, found = {column: j for j, column in enumerate(predictor.features)}, dict[int, list[float]]()
    for name, stage in predictor.stages.items():
        if not isinstance(stage, Trees):
            continue
        tested = stage.features[stage.features >= 0]
        for k, (matrix, j) in enumerate(predictor.reads[name]):
            cuts = stage.cuts[(tested == k) & (np.abs(stage.cuts) < 1e30)]
            scaler = predictor.stages.get(matrix)
            if isinstance(scaler, Standardise) and scaler.factor[j]:
                cuts, (matrix, j) = cuts / scaler.factor[j] + scaler.centre[j], predictor.reads[matrix][j]
            if len(cuts) and (matrix, j) in place:
                found.setdefault(place[matrix, j], []).extend(cuts)
    return found


def _decisions(predictor: ModelPredictor, output: Floats) -> list[NDArray[np.generic]]:
    """The class, and on which side of each alarm's limit the output lies."""
    model, head = predictor.model, predictor.head.writes
    levels = {f"{head}[{j}]": column for j, column in enumerate(output.T)} | {head: output[:, 0]}
    levels |= {
        model.outputs[name]: output[:, own.start]
        for name, own in predictor.outputs.items()
        if name in model.outputs
    }
    classes = [
        np.nan_to_num(apply(spec, output)[:, 0], nan=-1) for spec in model.stages if spec.kind == "decide"
    ]
    rules = [rule for rule in model.alarms if rule.reads in levels]
    return [*classes, *(levels[rule.reads] > rule.limit for rule in rules)]
