"""What the signals have done since their batch began. Both stages read a batch's clock and then signals."""

from typing import Annotated

import msgspec

from tuyere.block import Floats
from tuyere.kernels import grey, history
from tuyere.kernels.batch import CLOCK
from tuyere.model import StageSpec
from tuyere.stages.stage import Stage
from tuyere.stages.steps import Steps

MAX_WINDOW = 100


class History(Stage):
    """Writes the features of `kernels.history`. `scales` are in seconds."""

    class Settings(msgspec.Struct, forbid_unknown_fields=True):
        early: Annotated[float, msgspec.Meta(ge=0)]

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        signals, scales = in_width - CLOCK, self.array("scales", history.SCALES)
        self.require(signals > 0 and bool((scales > 0).all()), "it needs signals, and positive time scales")
        self.width, self.state_width = history.FEATURES * signals, history.HEAD + history.FIELDS * signals
        self._history = history.history.bind(signals, scales, self.settings(self.Settings).early)

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        self._history(state, len(steps), steps.slot, values, out)


class Grey(Stage):
    """GM(1,1) of each signal. Writes its forecast `ahead` points on, its forecast for the usual end of a
    batch, the time until it meets its value in `goals`, and the model's two coefficients, a and u.
    """

    class Settings(msgspec.Struct, forbid_unknown_fields=True):
        window: Annotated[int, msgspec.Meta(ge=grey.FEWEST_POINTS, le=MAX_WINDOW)]  # points in a fit
        stride: Annotated[float, msgspec.Meta(gt=0)]  # seconds between points
        ahead: float
        lengths: tuple[float, float, float]  # of a batch: shortest, usual and longest

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        signals, settings = in_width - CLOCK, self.settings(self.Settings)
        self.require(signals > 0, "it reads no signal")
        self.width = grey.OUTPUTS * signals
        self.state_width = grey.HEAD + signals * (grey.FIELDS + settings.window)
        self._grey = grey.grey.bind(
            signals, settings.window, settings.stride, settings.ahead, *settings.lengths,
            self.array("goals", signals),
        )  # fmt: skip

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        self._grey(state, len(steps), steps.slot, values, out)
