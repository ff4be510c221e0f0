"""In a mixed fleet, a sensor that a device never had is not stale."""

import numpy as np

from tuyere.block import Floats
from tuyere.engine.stages.stage import Stage
from tuyere.engine.steps import Steps
from tuyere.model import StageSpec


class Equipped(Stage):
    """Passes on the ages of the inputs that a device had in training; for a new one, those that all had."""

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        self.width = self.state_width = in_width
        self._known = {
            name: row for row, name in enumerate(self.settings(dict[str, list[str]]).get("devices", []))
        }
        self._has = self.array("has", len(self._known), in_width)

    def initial_state(self, device: str | None) -> Floats:
        return (
            np.array(self._has[self._known[device]])
            if device in self._known
            else self._has.min(axis=0, initial=1)
        )

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        np.multiply(values, state[steps.slot], out=out)
