"""The detectors: how far each signal's recent level lies from its device's baseline."""

import math

from tuyere.kernels import F64, I8, I32, kernel
from tuyere.quality import WARMING_UP

COUNT, MEAN, SQUARES, LEVEL = range(4)
FIELDS = 4
WARM_ROWS = 100


@kernel()
def detect(width: int, state: F64, rows: int, slot: I32, quality: I8, values: F64, out: F64) -> None:
    for row in range(rows):
        score, to = math.nan, row * (1 + 2 * width)
        for j in range(width):
            at, value, blame = (slot[row] * width + j) * FIELDS, values[row * width + j], math.nan
            if math.isnan(value):
                pass
            elif state[at + COUNT] < WARM_ROWS:
                state[at + COUNT] += 1
                error = value - state[at + MEAN]
                state[at + MEAN] += error / state[at + COUNT]
                state[at + SQUARES] += error * (value - state[at + MEAN])
                quality[row] = max(quality[row], WARMING_UP)
            else:
                spread = math.sqrt(state[at + SQUARES] / state[at + COUNT]) + 1e-9
                state[at + LEVEL] += 0.25 * ((value - state[at + MEAN]) / spread - state[at + LEVEL])
                blame = abs(state[at + LEVEL]) / 4
                score = score if score > blame else blame
            out[to + 1 + j] = blame
            out[to + 1 + width + j] = state[at + MEAN]
        out[to] = score
