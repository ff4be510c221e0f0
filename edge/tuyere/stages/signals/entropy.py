"""Shannon entropy of each signal's latest valid readings, in bits.

Readings fall into bins of width `step`, one of them centred on `origin`. Bins have no end, so no reading is
out of range. A new reading changes the counts of only two bins, so the entropy is kept as a running total.
"""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta

from tuyere.block import Floats
from tuyere.kernels import F64, Array, Record, kernel
from tuyere.model import StageSpec
from tuyere.quality import WARMING_UP
from tuyere.stages import Stage, StageSettings, Step, stage_spec

MAX_LENGTH = 10_000
GRID = 2.0**-40  # sums of multiples of this are exact, so a running total never drifts


class Segment(Record):
    filled: float
    next: float
    entropy: float
    bins: Array[F64, "length"]  # a ring, of each reading's


@kernel
def slide(
    origin: Array[F64, "signals"],
    step: Array[F64, "signals"],
    terms: Array[F64, "counts"],  # what a bin of so many readings adds
    state: Array[Segment, "slots signals"],
    steps: Array[Step, "rows"],
    values: Array[F64, "rows signals"],
    out: Array[F64, "rows signals"],
) -> None:
    for row in range(len(steps)):
        ready = filling = False
        for j, segment in enumerate(state[steps[row].slot]):
            out[row, j] = math.nan
            if math.isnan(values[row, j]):
                continue
            length = len(segment.bins)
            filled = int(segment.filled)
            place = int(segment.next)
            new = float(math.floor(min(max((values[row, j] - origin[j]) / step[j] + 0.5, -9e18), 9e18)))
            old = segment.bins[place] if filled == length else math.nan
            if new != old:
                joins = leaves = 0
                for i in range(filled):
                    joins += segment.bins[i] == new
                    leaves += segment.bins[i] == old
                segment.entropy += terms[joins + 1] - terms[joins]
                if leaves:
                    segment.entropy += terms[leaves - 1] - terms[leaves]
                segment.bins[place] = new
            segment.next = place + 1 if place + 1 < length else 0
            segment.filled = min(filled + 1, length)
            if filled + 1 >= length:
                out[row, j] = segment.entropy
                ready = True
            else:
                filling = True
        if filling and not ready:
            steps[row].quality = max(steps[row].quality, WARMING_UP)


class EntropySettings(StageSettings):
    length: Annotated[int, Meta(ge=2, le=MAX_LENGTH)]


class Entropy(Stage):
    settings: EntropySettings

    def load(self) -> None:
        length = self.settings.length
        probabilities = np.arange(1, length + 1) / length
        bits = probabilities * np.log2(1 / probabilities)
        self.bind(slide, {"length": length}, terms=np.append(0.0, GRID * np.round(bits / GRID)))
        step = self.spec.arrays["step"]
        sized = np.isfinite([self.spec.arrays["origin"], step]).all() and (step > 0).all()
        self.require(sized, "its bins have no size")


def entropy_spec(origin: Floats, step: Floats, length: int) -> StageSpec:
    return stage_spec("entropy", EntropySettings(length), origin=origin, step=step)
