"""The shape of a cycling signal: how long it stays high, and how long low.

A machine that cycles wrongly may never leave its usual range. Its spells become two more signals, which are
then charted like any other. Each is the logarithm of the last whole spell's seconds, or of the running one's
if that is already longer. A Schmitt trigger tells the spells apart, so noise near one level begins none.
"""

import math

import numpy as np

from tuyere.block import Floats
from tuyere.kernels import F64, I32, Array, Record, kernel
from tuyere.model import StageSpec
from tuyere.stages import Stage, StageSettings, Step, stage_spec

LOW, HIGH = range(2)
SIDES = 2


class Cycle(Record):
    falls_below: float
    rises_above: float
    side: float  # NaN if it is not known
    seconds: float  # of the running spell
    whole: float  # its start was seen
    unseen: float  # seconds since the last reading
    spells: Array[F64, SIDES]  # in seconds


class WithSpells(Record):
    signals: Array[F64, "signals"]
    spells: Array[F64, "cycles", SIDES]


@kernel
def time_spells(
    sources: Array[I32, "cycles"],
    longest_gap: float,
    state: Array[Cycle, "slots cycles"],
    steps: Array[Step, "rows"],
    values: Array[F64, "rows signals"],
    out: Array[WithSpells, "rows"],
) -> None:
    for row, step in enumerate(steps):
        for j, value in enumerate(values[row]):
            out[row].signals[j] = value
        for k, cycle in enumerate(state[step.slot]):
            value = values[row, sources[k]]
            cycle.seconds += step.gap
            cycle.unseen += step.gap
            if cycle.unseen > longest_gap:  # a spell may have ended in it
                cycle.side = math.nan
            if not math.isnan(value):
                cycle.unseen = 0.0
            side = HIGH if value > cycle.rises_above else LOW if value < cycle.falls_below else cycle.side
            if side != cycle.side:
                if cycle.whole and not math.isnan(cycle.side):
                    cycle.spells[int(cycle.side == HIGH)] = cycle.seconds
                cycle.whole = not math.isnan(cycle.side)
                cycle.side = side
                cycle.seconds = 0.0
            for which, seconds in enumerate(cycle.spells):
                if which == side and cycle.seconds > seconds:
                    seconds = cycle.seconds
                out[row].spells[k, which] = math.log(max(seconds, 1e-3)) + 0 * (seconds + value)


class SpellSettings(StageSettings):
    devices: list[str]
    longest_gap: float


class Spells(Stage):
    """Passes on its signals, and adds two for each that cycles.

    `cycles` has, for each device and then for any other, each cycle's two thresholds and its two usual
    spells.
    """

    settings: SpellSettings

    def load(self) -> None:
        count = len(self.indices("sources", None, below=self.in_width))
        devices = self.settings.devices
        cycles = self.array("cycles", len(devices) + 1, count, 2 + SIDES)
        self._of: dict[str | None, Floats] = dict(zip([*devices, None], cycles, strict=True))
        self.bind(time_spells)

    def initial_state(self, device: str | None) -> Floats:
        """Until a spell has been timed, the usual one stands for it, so that one which never ends is seen."""
        trained = self._of.get(device, self._of[None])
        state = np.zeros((len(trained), Cycle.layout.cells({})))
        cycles = Cycle.view(state)
        cycles.falls_below, cycles.rises_above = trained[:, :2].T
        cycles.spells = trained[:, 2:]
        cycles.side = np.nan
        return state.ravel()


def spells_spec(settings: SpellSettings, sources: list[int], cycles: Floats) -> StageSpec:
    return stage_spec("spells", settings, sources=np.array(sources, np.int32), cycles=cycles)
