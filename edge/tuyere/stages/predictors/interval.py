"""The last stage of a model that predicts a number: its interval, and a mark on rows unlike the training's.

The interval reaches `below` and `above` the prediction by amounts that are interpolated between knots. A step
whose quality says that there is nothing to say gets no value, and the reverse.
"""

import math

from tuyere.block import Floats
from tuyere.kernels import F64, Array, Record, kernel
from tuyere.model import StageSpec
from tuyere.quality import MISSING, OUTSIDE_TRAINING_RANGE, WARMING_UP
from tuyere.stages import Stage, StageSettings, Step, stage_spec
from tuyere.stages.adaptive_conformal import Estimate


class IntervalSettings(StageSettings):
    floor: float | None = None
    ceiling: float | None = None
    by: bool = False  # the knots lie along the second column, and not along the prediction


class Prediction(Record):
    value: float
    by: Array[F64, "by"]  # one column, or none
    watched: Array[F64, "watched"]  # these should keep between `least` and `most`


@kernel
def interval(
    knots: Array[F64, "knots"],
    below: Array[F64, "knots"],
    above: Array[F64, "knots"],
    least: Array[F64, "watched"],
    most: Array[F64, "watched"],
    floor: float,
    ceiling: float,
    steps: Array[Step, "rows"],
    values: Array[Prediction, "rows"],
    out: Array[Estimate, "rows"],
) -> None:
    for row, step in enumerate(steps):
        predicted = values[row]
        estimate = out[row]
        if step.quality >= WARMING_UP or not math.isfinite(predicted.value):
            out[row] = math.nan
            if step.quality < WARMING_UP:
                step.quality = MISSING
            continue
        for j, x in enumerate(predicted.watched):
            if x < least[j] or x > most[j]:
                step.quality = max(step.quality, OUTSIDE_TRAINING_RANGE)
        value = min(max(predicted.value, floor), ceiling)
        place = predicted.by[0] if len(predicted.by) else value
        left = 0
        while left + 1 < len(knots) and knots[left + 1] <= place:
            left += 1
        down = below[left]
        up = above[left]
        if left + 1 < len(knots) and place > knots[left]:
            along = (place - knots[left]) / (knots[left + 1] - knots[left])
            down += along * (below[left + 1] - down)
            up += along * (above[left + 1] - up)
        estimate.value = value
        estimate.low = max(value - down, floor)
        estimate.high = min(value + up, ceiling)


class PredictionInterval(Stage):
    settings: IntervalSettings

    def load(self) -> None:
        settings = self.settings
        self.floor = -math.inf if settings.floor is None else settings.floor
        self.ceiling = math.inf if settings.ceiling is None else settings.ceiling
        self.bind(interval, {"by": int(settings.by)}, floor=self.floor, ceiling=self.ceiling)
        self.require(self.sizes["knots"], "it has no knots")


def interval_spec(
    settings: IntervalSettings, knots: Floats, below: Floats, above: Floats, least: Floats, most: Floats
) -> StageSpec:
    return stage_spec("interval", settings, knots=knots, below=below, above=above, least=least, most=most)
