"""(x - centre) * factor, kept within `bound` of 0."""

import math
from typing import Annotated

from msgspec import Meta

from tuyere.block import Floats
from tuyere.kernels import F64, Array, kernel
from tuyere.model import StageSpec
from tuyere.stages import StageSettings, stage_spec
from tuyere.stages.predictors.predictor import Predictor


class Bounded(StageSettings):
    bound: Annotated[float, Meta(gt=0)] | None = None


@kernel
def standardise(
    centre: Array[F64, "features"],
    factor: Array[F64, "features"],
    bound: float,
    values: Array[F64, "rows features"],
    out: Array[F64, "rows features"],
) -> None:
    """A missing value becomes 0, which is its centre, unless its whole row is missing."""
    for row in range(len(values)):
        usable = 0
        for j in range(len(centre)):
            x = (values[row, j] - centre[j]) * factor[j]
            finite = abs(x) < math.inf
            usable += finite
            out[row, j] = min(max(x, -bound), bound) if finite else 0.0
        if usable == 0:
            out[row] = math.nan


class Standardise(Predictor):
    settings: Bounded

    def load(self) -> None:
        self.bound = self.settings.bound or math.inf
        self.bind(standardise, bound=self.bound)


def standardise_spec(centre: Floats, factor: Floats, bound: float | None = None) -> StageSpec:
    return stage_spec("standardise", Bounded(bound), centre=centre, factor=factor)
