"""Turns text signals, such as a machine's state, into switches that the detector can judge."""

import math
from collections.abc import Sequence

import numpy as np

from tuyere.kernels import F64, I32, Array, Record, kernel
from tuyere.model import StageSpec
from tuyere.stages import Stage, stage_spec


class Switches(Record):
    numbers: Array[F64, "numbers"]  # the numeric signals, passed on
    known: Array[F64, "states"]
    unknown: Array[F64, "texts"]  # the text is in a state that training never saw


@kernel
def switch_states(
    numeric: Array[I32, "numbers"],
    source: Array[I32, "states"],
    codes: Array[F64, "states"],
    texts: Array[I32, "texts"],
    values: Array[F64, "rows signals"],
    out: Array[Switches, "rows"],
) -> None:
    for row, switches in enumerate(out):
        for j, column in enumerate(numeric):
            switches.numbers[j] = values[row, column]
        for j, column in enumerate(texts):
            value = values[row, column]
            switches.unknown[j] = math.nan if math.isnan(value) else 1.0
            for k, code in enumerate(codes):
                if source[k] == column:
                    switches.known[k] = math.nan if math.isnan(value) else value == code
                    switches.unknown[j] -= switches.known[k]


class States(Stage):
    def load(self) -> None:
        self.indices("numeric", None, below=self.in_width)
        self.bind(switch_states, texts=np.unique(self.indices("source", None, below=self.in_width)))


def states_spec(numeric: Sequence[int], states: Sequence[tuple[int, float]]) -> StageSpec:
    """`numeric` are columns. Each state is the column of a text signal, and a code that it may have."""
    return stage_spec(
        "states",
        numeric=np.array(numeric, np.int32),
        source=np.array([column for column, _ in states], np.int32),
        codes=np.array([code for _, code in states], float),
    )
