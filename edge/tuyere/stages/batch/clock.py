"""Finds where batches begin and end, and says where each step stands in its own.

A batch is marked by a name, a start condition or an end condition; with none, each spell of running is one.
A gateway that did not see the start has joined it late if the first readings lie outside `low` to `high`.
"""

import math
from typing import Annotated

import msgspec
import numpy as np

from tuyere.kernels import F64, Array, Record, inline, kernel
from tuyere.model import StageSpec
from tuyere.quality import MISSING, NOT_RUNNING, PARTIAL
from tuyere.stages import Stage, StageSettings, Step, stage_spec


class Marked(Record):
    signals: Array[F64, "signals"]
    name: Array[F64, "named"]  # each mark has one column, or none
    start: Array[F64, "starts"]
    end: Array[F64, "ends"]


class Clock(Record):
    rows: float  # before this one
    elapsed: float
    gap: float  # since the row before
    joined_late: float


CLOCK_COLUMNS = Clock.layout.cells({})


class BatchRow(Record):
    """NaN between batches."""

    clock: Clock
    signals: Array[F64, "signals"]  # the last reading in this batch, or `usual` before the first


class BatchState(Record):
    clock: Clock
    open: float
    start_spent: float  # the start condition has begun a batch, and not gone false since
    watching: float  # a batch that began now would be seen to begin
    signals: Array[F64, "signals"]


@inline
def looks_begun(low: F64, high: F64, signals: F64) -> bool:
    """True if most of the signals that start alike in every batch are now somewhere else."""
    votes = 0
    for j, value in enumerate(signals):
        if math.isfinite(low[j]) and not math.isnan(value):
            votes += -1 if low[j] <= value <= high[j] else 1
    return votes > 0


@inline
def follow_marks(batch: BatchState, marked: Marked, quality: int) -> bool:
    """Closes a batch that is over. True if the marks call for a new one."""
    has_end = len(marked.end) > 0
    ending = has_end and abs(marked.end[0]) > 0
    unmarked = len(marked.name) + len(marked.start) + len(marked.end) == 0
    if ending or (unmarked and quality == NOT_RUNNING):
        batch.open = 0
    if len(marked.start) == 0:
        return batch.open == 0 and not ending
    # A start condition must go false before it counts again, and with an end condition, between batches.
    if marked.start[0] == 0 and (batch.open == 0 or not has_end):
        batch.start_spent = 0
    return abs(marked.start[0]) > 0 and batch.start_spent == 0 and not ending


@kernel
def follow(
    counts_rows: int,
    abandon: float,
    usual: Array[F64, "signals"],
    low: Array[F64, "signals"],
    high: Array[F64, "signals"],
    state: Array[BatchState, "slots"],
    steps: Array[Step, "rows"],
    values: Array[Marked, "rows"],
    out: Array[BatchRow, "rows"],
) -> None:
    for row, step in enumerate(steps):
        marked = values[row]
        batch = state[step.slot]
        clock = batch.clock
        if step.gap > abandon:
            batch.open = batch.start_spent = batch.watching = 0
        clock.gap += step.gap
        running = step.quality < NOT_RUNNING and not (len(marked.name) > 0 and math.isnan(marked.name[0]))
        starting = follow_marks(batch, marked, step.quality)
        if running and starting:
            batch.open = batch.start_spent = 1
            batch.signals = usual
            clock.rows = clock.elapsed = clock.gap = 0
            clock.joined_late = batch.watching == 0 and looks_begun(low, high, marked.signals)
        elif running:
            if counts_rows:
                clock.gap = 1
            clock.rows += 1
            clock.elapsed += clock.gap
        if step.quality != MISSING and not (len(marked.start) > 0 and math.isnan(marked.start[0])):
            batch.watching = 1
        if not running or batch.open == 0:
            step.quality = max(step.quality, NOT_RUNNING)
            out[row] = math.nan
            continue
        for j, value in enumerate(marked.signals):
            if not math.isnan(value):
                batch.signals[j] = value
        out[row].clock = clock
        out[row].signals = batch.signals
        clock.gap = 0
        if clock.joined_late:
            step.quality = max(step.quality, PARTIAL)


class BatchSettings(StageSettings):
    named: bool = False
    start: bool = False
    end: bool = False
    counts_rows: bool = False  # training had no clock, so each row is one unit of time
    abandon: Annotated[float, msgspec.Meta(gt=0)] | None = None  # a longer silence ends a batch


class BatchClock(Stage):
    settings: BatchSettings

    def load(self) -> None:
        settings = self.settings
        marks = {"named": int(settings.named), "starts": int(settings.start), "ends": int(settings.end)}
        self.bind(follow, marks, abandon=settings.abandon or math.inf)
        self.require(self.sizes["signals"], "it reads no signal")


def clock_spec(settings: BatchSettings, signals: int) -> StageSpec:
    """It knows nothing yet of how batches begin."""
    unbounded = np.full(signals, np.inf)
    return stage_spec("batch", settings, usual=np.full(signals, np.nan), low=-unbounded, high=unbounded)
