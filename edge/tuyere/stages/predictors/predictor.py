"""What every predictor is: a stage that looks at one row of features and nothing else.

Weighted sums give NaN for a row with a missing feature, so `standardise` comes before them.
"""

import math
from typing import Literal, get_args

from tuyere.block import Floats
from tuyere.kernels import F64, inline
from tuyere.stages.stage import Stage, StageSettings

LinkName = Literal["identity", "softmax", "square"]
LINKS = get_args(LinkName)
IDENTITY, SOFTMAX, SQUARE = range(3)


class Linked(StageSettings):
    link: LinkName = "identity"


@inline
def apply_link(link: int, outputs: F64) -> None:
    width = len(outputs)
    if link == SQUARE:  # undoes the square root of a target, and takes a negative root for 0
        for j in range(width):
            outputs[j] *= max(outputs[j], 0.0)
    elif link == SOFTMAX:  # a lone output is the log-odds of one class, against another at 0
        top = outputs[0] if width > 1 else 0.0
        for output in outputs:
            top = max(top, output)
        total = 0.0 if width > 1 else math.exp(-top)
        for j in range(width):
            outputs[j] = math.exp(outputs[j] - top)
            total += outputs[j]
        for j in range(width):
            outputs[j] /= total


class Predictor(Stage):
    """Its kernel needs neither state nor steps."""

    def apply(self, values: Floats, out: Floats) -> None:
        self._kernel.call(values, out)
