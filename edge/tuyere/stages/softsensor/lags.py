"""Signals as they were some time ago."""

from typing import Annotated

import msgspec
import numpy as np

from tuyere.block import Floats
from tuyere.kernels import lags
from tuyere.model import StageSpec
from tuyere.stages.stage import Stage
from tuyere.stages.steps import Steps

MAX_CELLS = 1024


class Lags(Stage):
    """Writes a mean for each row of `windows`.

    A row is the periods to a cell, a column, and the ages in cells at which the window begins (1 or more) and
    ends. One that ends at 0 is the present reading.
    """

    class Settings(msgspec.Struct, forbid_unknown_fields=True):
        period: Annotated[float, msgspec.Meta(gt=0)]  # seconds
        hold: float  # a longer gap between steps is a hole in the past

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        settings, windows = (
            self.settings(self.Settings),
            self.indices("windows", None, 4, below=2**31 - 1).copy(),
        )
        cell, column, begins, ends = windows.T
        past = ends > 0
        sound = (column < in_width) & (
            ~past | (cell > 0) & (begins > 0) & (begins < ends) & (ends <= MAX_CELLS)
        )
        self.require(bool(sound.all()), "a window is empty, too long, or of no column")
        tracks, track = np.unique(windows[past, :2], axis=0, return_inverse=True)
        windows[past, 0] = track.ravel()
        self.width, self._cells = len(windows), int(ends.max(initial=0))
        self.state_width = len(tracks) * (lags.RING + self._cells)
        self._kernel = lags.lags.bind(
            len(tracks), tracks, self._cells, settings.period, settings.hold, self.width, windows, in_width
        )

    def initial_state(self, device: str | None) -> Floats:
        state = np.zeros(self.state_width)
        state.reshape(-1, lags.RING + self._cells)[:, lags.RING :] = np.nan
        return state

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        self._kernel(state, len(values), steps.slot, steps.gap, values, steps.quality, out)
