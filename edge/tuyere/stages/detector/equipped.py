"""In a mixed fleet, a sensor that a device never had is not stale."""

import numpy as np

from tuyere.block import Floats
from tuyere.kernels import F64, Array, kernel
from tuyere.model import StageSpec
from tuyere.stages import Stage, StageSettings, Step, stage_spec


@kernel
def mask_ages(
    state: Array[F64, "slots signals"],
    steps: Array[Step, "rows"],
    values: Array[F64, "rows signals"],
    out: Array[F64, "rows signals"],
) -> None:
    for row, step in enumerate(steps):
        for j, has in enumerate(state[step.slot]):
            out[row, j] = values[row, j] * has


class EquippedSettings(StageSettings):
    devices: list[str]


class Equipped(Stage):
    """Passes on the ages of the inputs that a device had in training; for a new one, those that all had."""

    settings: EquippedSettings

    def load(self) -> None:
        devices = self.settings.devices
        has = self.array("has", len(devices), self.in_width)
        self.require(np.isin(has, [0, 1]).all(), '"has" is not all 0 or 1')
        self._has: dict[str | None, Floats] = dict(zip(devices, has, strict=True))
        self._all_have: Floats = has.min(axis=0, initial=1)
        self.bind(mask_ages)

    def initial_state(self, device: str | None) -> Floats:
        return self._has.get(device, self._all_have)

    def expects(self, device: str, signal: int) -> bool:
        return signal >= self.in_width or bool(self.initial_state(device)[signal])


def equipped_spec(devices: list[str], has: np.ndarray) -> StageSpec:
    """`has` has a row for each device, and a column for each of the model's inputs."""
    return stage_spec("equipped", EquippedSettings(devices), has=has.astype(float))
