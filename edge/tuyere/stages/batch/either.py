"""Passes on one of two sets of columns, as a switch says."""

from tuyere.kernels import F64, Array, Record, kernel
from tuyere.model import StageSpec
from tuyere.stages import Stage, stage_spec


class Switched(Record):
    switch: float
    off: Array[F64, "columns"]
    on: Array[F64, "columns"]


@kernel
def either(values: Array[Switched, "rows"], out: Array[F64, "rows columns"]) -> None:
    for row, given in enumerate(values):
        out[row] = given.on if given.switch > 0 else given.off


class Either(Stage):
    def load(self) -> None:
        self.bind(either)


def either_spec() -> StageSpec:
    return stage_spec("either")
