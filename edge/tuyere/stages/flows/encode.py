"""Frequency-rank encoding: rows with text and gaps, as the plain numbers that a classifier takes.

Feature `j` comes from `columns[j]`, and is `fill[j]` where that is missing. If it is ranked, the `codes` from
`first[j]` to before `first[j + 1]` are its known values in order, and `numbers` what they become; any other
becomes `unseen[j]`. A row that lacks over half of the `needed` columns says too little, and gives NaN.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tuyere.kernels import F64, I8, I32, Array, kernel
from tuyere.model import StageSpec
from tuyere.quality import MISSING
from tuyere.stages import Stage, Step, stage_spec
from tuyere.stages.binary_search import index_of


@kernel
def encode(
    needed: Array[I8, "width"],
    columns: Array[I32, "features"],
    first: Array[I32, "bounds"],
    codes: Array[F64, "known"],
    numbers: Array[F64, "known"],
    unseen: Array[F64, "features"],
    fill: Array[F64, "features"],
    steps: Array[Step, "rows"],
    values: Array[F64, "rows width"],
    out: Array[F64, "rows features"],
) -> None:
    for row, step in enumerate(steps):
        surplus = 0  # of needed columns that are present, over those that are not
        for j, value in enumerate(values[row]):
            if needed[j]:
                surplus += -1 if math.isnan(value) else 1
        if surplus < 0:
            step.quality = max(step.quality, MISSING)
        for j, column in enumerate(columns):
            value = values[row, column]
            if surplus < 0:
                value = math.nan
            elif math.isnan(value):
                value = fill[j]
            elif first[j] < first[j + 1]:
                place = index_of(value, codes, first[j], first[j + 1])
                value = numbers[place] if place >= 0 else unseen[j]
            out[row, j] = value


class Encode(Stage):
    def load(self) -> None:
        self.bind(encode)
        self.indices("columns", None, below=self.in_width)
        self.indices("first", self.width + 1, below=self.sizes["known"] + 1)


class Encoding(NamedTuple):
    """Of one feature."""

    column: int
    numbers: Mapping[float, float]  # what each known value becomes; empty if it stays as it is
    unseen: float
    fill: float = math.nan


def encode_spec(needed: Sequence[bool], features: Sequence[Encoding]) -> StageSpec:
    columns, numbers, unseen, fill = zip(*features, strict=True)
    known = [pair for own in numbers for pair in sorted(own.items())]
    return stage_spec(
        "encode",
        first=np.cumsum([0, *map(len, numbers)]).astype(np.int32),
        codes=np.array([code for code, _ in known], float),
        numbers=np.array([number for _, number in known], float),
        unseen=np.array(unseen, float),
        fill=np.array(fill, float),
        needed=np.array(needed, np.int8),
        columns=np.array(columns, np.int32),
    )
