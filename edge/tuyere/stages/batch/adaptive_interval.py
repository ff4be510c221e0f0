"""Widens an end point's interval after batches whose ends it missed, by adaptive conformal inference.

It keeps the outcomes that the interval foretold at a few steps of each batch. They are checked when the next
batch begins, unless this one was cut short, joined late or overlapped. Once it is too wide, the estimate is
unreliable.
"""

import math

from tuyere.kernels import Array, Record, inline, kernel
from tuyere.model import StageSpec
from tuyere.stages import Stage, StageSettings, Step, stage_spec
from tuyere.stages.adaptive_conformal import (
    MISS_RATE,
    MOST_STRETCH,
    WIDENED,
    CheckedEstimate,
    Estimate,
    adapt,
    stretched,
    weigh,
)
from tuyere.stages.batch.clock import Clock

SAMPLES = 32
RATE = 0.6
SLACK = 0.4  # the stretch is exp(doubt - SLACK), from 1 to 10
MOST_DOUBT = 2.7
# One batch widens it so much that only this shows a miss at `MOST_STRETCH`.
TOO_WIDE = MOST_STRETCH * math.exp(RATE * (1 - MISS_RATE))


class ClockedEstimate(Record):
    clock: Clock
    estimate: Estimate
    so_far: float  # its last value is the batch's outcome


class Foretold(Record):
    low: float
    high: float


class Coverage(Record):
    doubt: float
    next_row: float  # -1 once a row of this batch has gone unseen
    outcome: float
    seen_at: float
    kept: float
    counted: float  # of the samples kept: those before the latest step, which foretells nothing
    samples: Array[Foretold, SAMPLES]


@inline
def check_batch(coverage: Coverage) -> None:
    count = int(coverage.counted)
    missed = 0
    for k in range(count):
        missed += not coverage.samples[k].low <= coverage.outcome <= coverage.samples[k].high
    coverage.doubt = min(max(coverage.doubt + adapt(RATE, missed / count), 0.0), MOST_DOUBT)


@kernel
def widen(
    time_left: int,
    stride: float,
    shortest: float,
    floor: float,
    ceiling: float,
    state: Array[Coverage, "devices"],
    steps: Array[Step, "rows"],
    values: Array[ClockedEstimate, "rows"],
    out: Array[CheckedEstimate, "rows"],
) -> None:
    for row, step in enumerate(steps):
        coverage = state[step.device]
        clock = values[row].clock
        if clock.rows == 0:
            if coverage.next_row > 0 and coverage.counted > 0 and step.time >= coverage.seen_at:
                check_batch(coverage)
            coverage.kept = 0
            coverage.next_row = -1 if clock.joined_late else 0
        wide = out[row]
        wide.value = values[row].estimate.value
        wide.low = values[row].estimate.low
        wide.high = values[row].estimate.high
        wide.doubt.level = wide.doubt.reason = wide.doubt.amount = 0.0
        if coverage.doubt > SLACK:
            stretch = math.exp(coverage.doubt - SLACK)
            wide.low = stretched(wide.value, wide.low - wide.value, stretch, floor, ceiling)
            wide.high = stretched(wide.value, wide.high - wide.value, stretch, floor, ceiling)
            weigh(wide.doubt, step, WIDENED, stretch, TOO_WIDE)
        if math.isnan(clock.elapsed):
            continue
        coverage.next_row = clock.rows + 1 if coverage.next_row == clock.rows else -1
        coverage.outcome = values[row].so_far
        coverage.seen_at = step.time
        kept = int(coverage.kept)
        coverage.counted = kept if clock.elapsed >= shortest else 0
        if kept < SAMPLES and clock.elapsed >= kept * stride and not math.isnan(wide.value):
            offset = clock.elapsed if time_left else 0.0
            coverage.samples[kept].low = offset + wide.low
            coverage.samples[kept].high = offset + wide.high if wide.high < ceiling else math.inf
            coverage.kept += 1


class AdaptiveSettings(StageSettings):
    time_left: bool  # the value is what the outcome has still to gain
    stride: float  # seconds between the steps that are checked
    shortest: float  # a batch that lasted less was cut off, and does not count
    floor: float | None = None
    ceiling: float | None = None


class AdaptiveInterval(Stage):
    per_device = True
    settings: AdaptiveSettings

    def load(self) -> None:
        settings = self.settings
        floor = -math.inf if settings.floor is None else settings.floor
        ceiling = math.inf if settings.ceiling is None else settings.ceiling
        self.bind(widen, floor=floor, ceiling=ceiling)


def adaptive_interval_spec(settings: AdaptiveSettings) -> StageSpec:
    return stage_spec("widening", settings)
