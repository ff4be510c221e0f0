"""How varied each signal has been lately, in bits."""

from typing import Annotated

import msgspec
import numpy as np

from tuyere.block import Floats
from tuyere.kernels import entropy
from tuyere.model import StageSpec
from tuyere.stages.stage import Stage
from tuyere.stages.steps import Steps

MAX_LENGTH = 10_000
GRID = 2.0**-40  # sums of multiples of this are exact, so a running total never drifts


class Segment(msgspec.Struct, forbid_unknown_fields=True):
    length: Annotated[int, msgspec.Meta(ge=2, le=MAX_LENGTH)]


class Baselines(msgspec.Struct, forbid_unknown_fields=True):
    devices: list[str]
    learn: Annotated[int, msgspec.Meta(ge=1, le=10**9)]  # rows from which a new device's mean is taken


class Entropy(Stage):
    """Of each column's last `length` valid readings, in bins of width `step`, one centred on `origin`."""

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        length = self.settings(Segment).length
        origin, step = self.array("origin", in_width), self.array("step", in_width)
        self.require(bool(np.isfinite([origin, step]).all() and (step > 0).all()), "its bins have no size")
        self.width, self.state_width = in_width, in_width * (entropy.HEAD + length)
        shares = np.arange(1, length + 1) / length
        terms = np.append(0.0, GRID * np.round(shares * np.log2(1 / shares) / GRID))
        self._entropy = entropy.entropy.bind(in_width, length, origin, step, terms)

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        self._entropy(state, len(steps), steps.slot, values, steps.quality, out)


class EntropyBaseline(Stage):
    """Moves each device's entropies from its own mean to the `usual` of all, so that they share references.

    After those columns come each signal's departure in units of `spread`, and then the device's means.
    """

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        settings = self.settings(Baselines)
        means = self.array("means", len(settings.devices), in_width)  # NaN where still to be learned
        self._means, self._learn = dict(zip(settings.devices, means, strict=True)), settings.learn
        self.width, self.state_width = 3 * in_width, entropy.FIELDS * in_width
        usual, spread = self.array("usual", in_width), self.array("spread", in_width)
        self._depart = entropy.depart.bind(in_width, settings.learn, usual, spread)

    def initial_state(self, device: str | None) -> Floats:
        state = np.zeros((self.in_width, entropy.FIELDS))
        means = None if device is None else self._means.get(device, self._means.get(""))
        if means is not None:
            state[:, entropy.SEEN] = np.isfinite(means) * (
                self._learn if device in self._means else entropy.UNHEARD
            )
            state[:, entropy.MEAN] = np.nan_to_num(means)
        return state.ravel()

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        self._depart(len(state), state, len(steps), steps.slot, values, steps.quality, out)
