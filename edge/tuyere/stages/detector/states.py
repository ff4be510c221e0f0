"""Turns text signals, such as a machine's state, into switches that the detectors can judge."""

import numpy as np

from tuyere.block import Floats
from tuyere.model import StageSpec
from tuyere.stages.stage import Stage
from tuyere.stages.steps import Steps


class States(Stage):
    """Writes the numeric columns, a switch for each known state, and for each text a switch for any other."""

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        self._numeric = self.indices("numeric", None, below=in_width)
        self._codes = self.array("codes", None)
        self._source = self.indices("source", len(self._codes), below=in_width)
        self._texts = np.unique(self._source)
        self._belongs = (self._source[:, None] == self._texts).astype(float)
        self._sources = np.concatenate([self._numeric, self._source, self._texts])
        self.width = len(self._sources)

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        read, first = values[:, self._sources], len(self._numeric)
        known = values[:, self._source] == self._codes
        out[:] = np.hstack([read[:, :first], known, 1 - known @ self._belongs])
        out[np.isnan(read)] = np.nan
