"""Signals worked out from others, and the running state outside which a model says nothing."""

import msgspec
import numpy as np

from tuyere.block import Floats
from tuyere.kernels import calculate as op
from tuyere.model import StageSpec
from tuyere.stages.stage import Stage
from tuyere.stages.steps import Steps


class Kept(msgspec.Struct, forbid_unknown_fields=True):
    keep: int = 0


class Expressions(Stage):
    """Runs a program from `tuyere.expressions`."""

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        keep = self.settings(Kept).keep
        program, numbers = self.array("program", None, 2, dtype=np.int32), self.array("numbers", None)
        self.require(0 <= keep <= in_width, "it keeps columns that it does not read")
        code, index = program.T
        depth = np.cumsum(np.select([code < op.NEGATE, code < op.ADD], [1, 0], -1))
        writes, paced = code == op.WRITE, (code == op.RATE) | (code == op.SLOPE)
        reach = np.select(
            [code == op.NUMBER, code == op.COLUMN, code == op.EARLIER, paced],
            [len(numbers), in_width, keep + np.cumsum(writes), in_width // 2],
            1,
        )
        sound = (code >= 0) & (code <= op.WRITE) & (index >= 0) & (index < reach)
        self.require(bool((sound & np.where(writes, depth == 0, depth > 0)).all()), "its program is unsound")
        self.width, self.state_width = keep + int(writes.sum()), op.FIELDS * int(paced.sum())
        stack = np.empty(depth.max(initial=1))
        self._calculate = op.calculate.bind(
            len(program), program, numbers, stack, keep, in_width, self.width, self.state_width
        )

    def initial_state(self, device: str | None) -> Floats:
        return np.full(self.state_width, np.nan)

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        self._calculate(state, len(steps), steps.slot, steps.gap, values, out)


class Gate(Stage):
    """Passes its columns on while the last of them, which it drops, is true. Else they are NaN."""

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        self.width = in_width - 1
        self._gate = op.gate.bind(self.width)

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        self._gate(len(steps), values, steps.quality, out)
