"""In a mixed fleet, a sensor that a device never had is not stale."""

import numpy as np

from tuyere.block import Floats
from tuyere.model import StageSpec
from tuyere.stages.stage import Stage
from tuyere.stages.steps import Steps


class Equipped(Stage):
    """Passes on the ages of the inputs that a device had in training; for a new one, those that all had."""

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        self.width = self.state_width = in_width
        devices = self.settings(dict[str, list[str]]).get("devices", [])
        has = self.array("has", len(devices), in_width)
        self.require(bool(((has == 0) | (has == 1)).all()), '"has" is not all 0 or 1')
        self._has, self._all_have = dict(zip(devices, has, strict=True)), has.min(axis=0, initial=1)

    def initial_state(self, device: str | None) -> Floats:
        return np.array(self._all_have if device is None else self._has.get(device, self._all_have))

    def expects(self, device: str, signal: int) -> bool:
        return bool(self.initial_state(device)[signal])

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        np.multiply(values, state[steps.slot], out=out)
