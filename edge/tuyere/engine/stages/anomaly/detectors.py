"""The bank of detectors."""

import numpy as np

from tuyere.block import Floats
from tuyere.engine.stages.stage import Stage
from tuyere.engine.steps import Steps
from tuyere.kernels import detect
from tuyere.model import StageSpec


class Detectors(Stage):
    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        self.width, self.state_width = 1 + 2 * in_width, detect.FIELDS * in_width
        self._known = {name: row for row, name in enumerate(self.settings(dict[str, list[str]])["devices"])}
        self._baselines = self.array("baselines", len(self._known), self.state_width)
        self._detect = detect.detect.bind(in_width)

    def initial_state(self, device: str | None) -> Floats:
        row = None if device is None else self._known.get(device, self._known.get(""))
        return np.zeros(self.state_width) if row is None else np.array(self._baselines[row])

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        self._detect(state, len(steps), steps.slot, steps.quality, values, out)
