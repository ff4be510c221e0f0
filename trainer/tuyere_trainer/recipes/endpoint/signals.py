"""The signals of an end-point model, as plain numbers."""

from dataclasses import dataclass

from tuyere_trainer.recipes.preparing import Prepared
from tuyere_trainer.recipes.regression.one_hot import one_hot_stage
from tuyere_trainer.tables import Recording

STATES = "numbers"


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
    matrix, names = prepared.reads.partition("[")[0], prepared.names
    if any(name in recording.words for name in names):
        stage, names = one_hot_stage(recording, names, prepared.reads, matrix := STATES)
        prepared.model.stages.append(stage)
    return Signals(matrix, list(range(len(names))), names)
