"""Cuts a model's predictor out of it: the stages with no memory that lead from features to its output."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

import numpy as np
from onnx import ModelProto

from tuyere.block import Floats
from tuyere.errors import TuyereError
from tuyere.model import Model, StageSpec
from tuyere.stages import Chain, Columns, Steps
from tuyere_trainer.export.graph import INPUT, Graph
from tuyere_trainer.export.operators import OPERATORS

Column = tuple[str, int]  # of a matrix

AFTER_A_PREDICTOR = "lab", "widening", "either", "decide"  # these only correct, pick or judge its output


class ModelPredictor:
    def __init__(self, model: Model) -> None:
        self.model = model
        chain = Chain(len(model.inputs), model.stages)
        self.widths = chain.widths
        self._specs = {spec.writes: spec for spec in model.stages}
        head = self._find_head(list(model.outputs.values()))
        if head is None:
            raise TuyereError(
                f"this {model.task} model has no predictor of a kind that ONNX could "
                "hold; `tuyere export --native` compiles all of it"
            )
        self.head = head  # its last stage
        self.reads: dict[str, list[Column]] = {}  # by each of its stages
        self._include(head)
        self.stages = {
            stage.spec.writes: stage for _, stage in chain.links if stage.spec.writes in self.reads
        }
        read = {column for own in self.reads.values() for column in own if column[0] not in self.reads}
        self.features = sorted(read, key=lambda column: (list(self.widths).index(column[0]), column[1]))
        names = _column_names(model, chain)
        self.feature_names = [names[matrix][j] for matrix, j in self.features]
        name = "probabilities" if model.classes else "prediction"
        self.outputs = {name: list(range(self.widths[head.writes]))}  # the head's columns
        if head.kind == "interval":
            self.outputs = {"value": [0], "low": [1], "high": [2]}

    def columns(self, references: Sequence[str]) -> list[Column]:
        parts = [Columns.parse(reference, self.widths) for reference in references]
        return [(part.matrix, j) for part in parts for j in range(part.start, part.stop)]

    def _find_head(self, references: Sequence[str]) -> StageSpec | None:
        for reference in references:
            spec = self._specs.get(Columns.parse(reference, self.widths).matrix)
            if spec and spec.kind in AFTER_A_PREDICTOR:
                spec = self._find_head(spec.reads)
            if spec and spec.kind in OPERATORS:
                return spec
        return None

    def _include(self, spec: StageSpec) -> None:
        columns = self.columns(spec.reads)
        if spec.kind == "interval":  # the rest only set the quality
            columns = columns[: 2 if spec.settings.get("by") else 1]
        for matrix, _ in columns:
            if matrix not in self.reads and matrix in self._specs and self._specs[matrix].kind in OPERATORS:
                self._include(self._specs[matrix])
        self.reads[spec.writes] = columns

    def by_kernels(self, features: Floats) -> Floats:
        rows = len(features)
        known = dict(zip(self.features, features.T, strict=True))
        steps = Steps.of(np.zeros(rows))
        for name, stage in self.stages.items():
            values = np.full((rows, stage.in_width), np.nan)
            for j, column in enumerate(self.reads[name]):
                values[:, j] = known[column]
            out = np.empty((rows, stage.width))
            stage.run(steps, values, np.empty((1, 0)), out)
            known |= {(name, j): column for j, column in enumerate(out.T)}
        return out

    def as_onnx(self, notes: dict[str, str]) -> ModelProto:
        g = Graph()
        tensors = {"": INPUT}  # by matrix; the features make one that has no name
        widths = {**self.widths, "": len(self.features)}
        place = {column: ("", j) for j, column in enumerate(self.features)}

        def joined(columns: list[Column]) -> str:
            parts = []
            for matrix, run in groupby((place.get(column, column) for column in columns), key=itemgetter(0)):
                which = [j for _, j in run]
                whole = which == list(range(widths[matrix]))
                parts.append(tensors[matrix] if whole else g("Gather", tensors[matrix], which, axis=1))
            return g("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]

        for name, stage in self.stages.items():
            tensors[name] = OPERATORS[stage.spec.kind](g, stage, joined(self.reads[name]))
        outputs = {
            name: (joined([(self.head.writes, j) for j in own]), len(own))
            for name, own in self.outputs.items()
        }
        return g.model(len(self.features), outputs, notes)


def _column_names(model: Model, chain: Chain) -> dict[str, list[str]]:
    """By matrix, in words. Recipes leave some in the summary; a stage may name its own by those it reads."""
    told = {
        "inputs": [signal.name for signal in model.inputs],
        "features": model.summary.get("features", []),
        **model.summary.get("columns", {}),
    }
    names = {matrix: [f"{matrix}[{j}]" for j in range(width)] for matrix, width in chain.widths.items()}
    for matrix in told.keys() & names.keys():
        names[matrix][: len(told[matrix])] = map(str, told[matrix])
    for reads, stage in chain.links:
        read = [name for each in reads for name in names[each.matrix][each.start : each.stop]]
        names[stage.spec.writes] = stage.column_names(read) or names[stage.spec.writes]
    return names
