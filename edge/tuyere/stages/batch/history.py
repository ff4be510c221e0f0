"""Sums up each signal's course since its batch began, in a fixed amount of state.

Besides extremes and running sums, a straight line is fitted to recent readings by exponentially weighted
least squares, on a short, a medium and a long time scale. Its level and slope are taken at this step.
"""

import math
from typing import Annotated

import msgspec
import numpy as np

from tuyere.kernels import F64, Array, Record, inline, kernel
from tuyere.model import StageSpec
from tuyere.stages import Stage, StageSettings, Step, stage_spec
from tuyere.stages.batch.clock import CLOCK_COLUMNS, BatchRow

SCALES = 3
SHORT, MEDIUM, LONG = range(SCALES)
SHARES = {"short": 0.02, "medium": 0.08, "long": 0.25}  # each scale's, of the usual batch's length
EARLY_SHARE = 0.15
STEADYING = 0.25  # of a time scale: a slope over less time than this is shrunk towards 0


class CourseFeatures(Record):
    """Those before `now` are smooth, and `level_medium` to `change` say where a signal stands."""

    level_long: Array[F64, "signals"]
    slope_medium: Array[F64, "signals"]
    slope_long: Array[F64, "signals"]
    mean_long: Array[F64, "signals"]
    baseline: Array[F64, "signals"]  # the mean of the first `early` seconds
    mean: Array[F64, "signals"]
    level_medium: Array[F64, "signals"]
    now: Array[F64, "signals"]
    mean_medium: Array[F64, "signals"]
    change: Array[F64, "signals"]
    first: Array[F64, "signals"]
    drift: Array[F64, "signals"]
    integral: Array[F64, "signals"]
    highest: Array[F64, "signals"]
    lowest: Array[F64, "signals"]
    fall: Array[F64, "signals"]
    rise: Array[F64, "signals"]
    slope_short: Array[F64, "signals"]
    stillness: Array[F64, "signals"]
    step: Array[F64, "signals"]  # this alone depends on how often rows come


class TimeSums(Record):
    """Weighted sums of 1, of time, and of its square. Time is counted back from this step."""

    count: float
    times: float
    squares: float


class ValueSums(Record):
    total: float
    moment: float  # of value times time


class Course(Record):
    """Sums are of the change since the first reading, which keeps their digits."""

    first: float
    last: float
    integral: float
    highest: float
    lowest: float
    early_sum: float
    changed_at: float
    sums: Array[ValueSums, SCALES]


class HistoryState(Record):
    sums: Array[TimeSums, SCALES]
    early_rows: float
    courses: Array[Course, "signals"]


@inline
def fit_lines(past: HistoryState, k: int, scale: float, given: BatchRow, out: CourseFeatures) -> None:
    gap = given.clock.gap
    fade = math.exp(-gap / scale)
    time = past.sums[k]
    time.squares = fade * (time.squares - 2 * gap * time.times + gap * gap * time.count)
    time.times = fade * (time.times - gap * time.count)
    time.count = fade * time.count + 1
    share = 1 / time.count
    centre = time.times * share
    steepness = share / (time.squares * share - centre * centre + STEADYING * STEADYING * scale * scale)
    for j, course in enumerate(past.courses):
        sums = course.sums[k]
        sums.moment = fade * (sums.moment - gap * sums.total)
        sums.total = fade * sums.total + (given.signals[j] - course.first)
        slope = (sums.moment - sums.total * centre) * steepness
        mean = course.first + sums.total * share
        if k == SHORT:
            out.slope_short[j] = slope
        elif k == MEDIUM:
            out.level_medium[j] = mean - slope * centre
            out.slope_medium[j] = slope
            out.mean_medium[j] = mean
        else:
            out.level_long[j] = mean - slope * centre
            out.slope_long[j] = slope
            out.mean_long[j] = mean


@inline
def follow_courses(past: HistoryState, early: float, given: BatchRow, out: CourseFeatures) -> None:
    elapsed = given.clock.elapsed
    if elapsed <= early:
        past.early_rows += 1
    for j, course in enumerate(past.courses):
        value = given.signals[j]
        first = course.first
        step = value - course.last
        course.last = value
        integral = course.integral = course.integral + given.clock.gap * (value - first - step / 2)
        highest = course.highest = max(course.highest, value)
        lowest = course.lowest = min(course.lowest, value)
        if elapsed <= early:
            course.early_sum += value - first
        if step != 0:
            course.changed_at = elapsed
        baseline = out.baseline[j] = first + course.early_sum / past.early_rows
        out.mean[j] = first + integral / elapsed if elapsed > 0 else value
        out.now[j] = value
        out.first[j] = first
        out.change[j] = value - first
        out.drift[j] = out.level_medium[j] - baseline
        out.integral[j] = integral
        out.highest[j] = highest
        out.lowest[j] = lowest
        out.fall[j] = highest - value
        out.rise[j] = value - lowest
        out.stillness[j] = elapsed - course.changed_at
        out.step[j] = step


@kernel
def history(
    scales: Array[F64, SCALES],
    early: float,
    state: Array[HistoryState, "slots"],
    steps: Array[Step, "rows"],
    values: Array[BatchRow, "rows"],
    out: Array[CourseFeatures, "rows"],
) -> None:
    for row, step in enumerate(steps):
        given = values[row]
        past = state[step.slot]
        if math.isnan(given.clock.elapsed):
            out[row] = math.nan
            continue
        if given.clock.rows == 0:
            state[step.slot] = 0.0
            for j, course in enumerate(past.courses):
                course.first = course.last = course.highest = course.lowest = given.signals[j]
        for k, scale in enumerate(scales):
            fit_lines(past, k, scale, given, out[row])
        follow_courses(past, early, given, out[row])


class HistorySettings(StageSettings):
    early: Annotated[float, msgspec.Meta(ge=0)]


class BatchHistory(Stage):
    settings: HistorySettings

    def load(self) -> None:
        self.bind(history)
        positive = (self.spec.arrays["scales"] > 0).all()
        self.require(self.sizes["signals"] and positive, "it needs signals, and positive time scales")

    def column_names(self, read: list[str]) -> list[str]:
        titles = []
        for field in CourseFeatures.layout.fields:
            title, _, scale = field.partition("_")
            titles.append(f"{title} over {SHARES[scale]:.0%}" if scale else title)
        return [f"{signal}, {title}" for title in titles for signal in read[CLOCK_COLUMNS:]]


def history_spec(usual_length: float) -> StageSpec:
    scales = usual_length * np.array([*SHARES.values()])
    return stage_spec("history", HistorySettings(EARLY_SHARE * usual_length), scales=scales)
