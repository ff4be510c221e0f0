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


@kernel
def limit_ages(
    state: Array[F64, "slots"],
    steps: Array[Step, "rows"],
    values: Array[F64, "rows signals"],
    out: Array[F64, "rows signals"],
) -> None:
    for row, step in enumerate(steps):
        stopped = step.quality == NOT_RUNNING
        state[step.slot] = 0.0 if stopped else state[step.slot] + step.gap
        for j, age in enumerate(values[row]):
            out[row, j] = math.nan if stopped else min(age, state[step.slot])


class RunningAges(Stage):
    """Passes on the inputs' ages, but counts only the present run: a stopped machine need send nothing."""

    def load(self) -> None:
        self.bind(limit_ages)


def running_ages_spec() -> StageSpec:
    return stage_spec("running-ages")


def gate_spec() -> StageSpec:
    return stage_spec("gate")
