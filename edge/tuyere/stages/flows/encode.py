"""Rows with text and gaps, as the plain numbers that a classifier takes."""

import numpy as np

from tuyere.block import Floats
from tuyere.kernels import flows
from tuyere.model import StageSpec
from tuyere.stages.stage import Stage
from tuyere.stages.steps import Steps


class Encode(Stage):
    """Output `j` comes from `columns[j]`, and is `fill[j]` where that is missing.

    For text, `codes[first[j]:first[j + 1]]` are the known values in order and `numbers` what they become;
    any other becomes `unseen[j]`. A row that lacks over half of the `needed` columns gives NaN.
    """

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        columns, codes = self.indices("columns", None, below=in_width), self.array("codes", None)
        self.width = count = len(columns)
        needed = self.array("needed", in_width, dtype=np.int8)
        first = self.indices("first", count + 1, below=len(codes) + 1)
        tables = self.array("numbers", len(codes)), self.array("unseen", count), self.array("fill", count)
        least = (np.count_nonzero(needed) + 1) // 2
        self._encode = flows.encode.bind(in_width, needed, int(least), count, columns, first, codes, *tables)

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        self._encode(len(steps), values, steps.quality, out)
