"""The signals of an end-point model, as plain numbers."""

from dataclasses import dataclass

import numpy as np

from tuyere.model import StageSpec
from tuyere_trainer.recipes.preparing import Prepared
from tuyere_trainer.tables import Recording


@dataclass(frozen=True)
class Signals:
    """Some columns of one matrix."""

    matrix: str
    columns: list[int]
    names: list[str]

    @property
    def reads(self) -> list[str]:
        first, count = self.columns[0], len(self.columns)
        if self.columns == list(range(first, first + count)):
            return [f"{self.matrix}[{first}:{first + count}]"]
        return [f"{self.matrix}[{column}]" for column in self.columns]

    def reference(self, name: str) -> str:
        return f"{self.matrix}[{self.columns[self.names.index(name)]}]"

    def chosen(self, which: list[int]) -> "Signals":
        return Signals(self.matrix, [self.columns[j] for j in which], [self.names[j] for j in which])


def as_numbers(prepared: Prepared, recording: Recording) -> Signals:
    """A text signal becomes one column for each of its states, which is 1 in that state and else 0."""
    width = len(prepared.names)
    if not any(name in recording.words for name in prepared.names):
        return Signals(prepared.reads.partition("[")[0], list(range(width)), prepared.names)
    names, columns, codes, first = [], [], [], [0]
    for j, name in enumerate(prepared.names):
        for code, word in recording.words.get(name, {np.nan: ""}).items():
            names.append(f"{name} = {word}" if word else name)
            columns.append(j)
            codes += [code] if word else []
            first.append(len(codes))
    arrays = {
        "columns": np.array(columns, np.int32), "codes": np.array(codes), "first": np.array(first, np.int32),
        "numbers": np.ones(len(codes)), "unseen": np.zeros(len(names)), "fill": np.full(len(names), np.nan),
        "needed": np.zeros(width, np.int8),
    }  # fmt: skip
    prepared.model.stages.append(
        StageSpec(kind="encode", reads=[prepared.reads], writes="numbers", arrays=arrays)
    )
    return Signals("numbers", list(range(len(names))), names)
