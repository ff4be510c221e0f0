"""Keeps a model to a running state: the signals pass while a condition is true, and else are NaN."""

import math

from tuyere.kernels import F64, Array, Record, kernel
from tuyere.model import StageSpec
from tuyere.quality import MISSING, NOT_RUNNING
from tuyere.stages import Stage, Step, stage_spec


class Gated(Record):
    signals: Array[F64, "signals"]
    condition: float


@kernel
def gate(steps: Array[Step, "rows"], values: Array[Gated, "rows"], out: Array[F64, "rows signals"]) -> None:
    for row, step in enumerate(steps):
        condition = values[row].condition
        running = abs(condition) > 0
        for j, value in enumerate(values[row].signals):
            out[row, j] = value if running else math.nan
        if not running:
            step.quality = max(step.quality, NOT_RUNNING if condition == 0 else MISSING)


class Gate(Stage):
    def load(self) -> None:
        self.bind(gate)


def gate_spec() -> StageSpec:
    return stage_spec("gate")
