"""Ends a model that was trained without a device column, whose one profile may be another device's.

It counts each device's calm rows. One that alarms before it has had enough is either faulty or unlike the
device of training. Only an operator can tell which, so its alarm says what to do in the second case.
"""

import shlex

from tuyere.block import Floats
from tuyere.kernels import F64, Array, kernel
from tuyere.model import StageSpec
from tuyere.stages import Stage, Step, stage_spec
from tuyere.stages.detector.pooling import CLEAR

CALM_ROWS = 32  # more than the slow charts need to show a shift


@kernel
def count_calm_rows(
    state: Array[F64, "slots"],
    steps: Array[Step, "rows"],
    values: Array[F64, "rows"],
    out: Array[F64, "rows"],
) -> None:
    for row, step in enumerate(steps):
        if values[row] <= CLEAR and state[step.slot] < CALM_ROWS:
            state[step.slot] += 1
        out[row] = state[step.slot]


class FitCheck(Stage):
    """Reads the score."""

    def load(self) -> None:
        self.bind(count_calm_rows)

    def initial_state(self, device: str | None) -> Floats:
        """A baseline that a device learns is its own."""
        return super().initial_state(device) + (CALM_ROWS if device is None else 0)

    def remark(self, device: str, state: Floats) -> str:
        if state[0] >= CALM_ROWS:
            return ""
        return (
            "It has been so since this model first heard it. If it is sound, but unlike the device of "
            f"training, run `tuyere alarms rebaseline {shlex.quote(device)}`"
        )


def fit_check_spec() -> StageSpec:
    return stage_spec("fit-check")
