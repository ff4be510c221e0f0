"""The grey model GM(1,1), fitted anew to the last few points of each signal in a batch.

The series x is accumulated, and x(k) = -a z(k) + u is fitted by least squares, where z is the mean of
neighbouring running sums. Differenced back, its time response is an exponential curve of rate -a, which
gives the forecasts. Song and Wu, TELKOMNIKA 14(3), 2016, use it so for a furnace.
"""

import math
from typing import Annotated

import msgspec

from tuyere.block import Floats
from tuyere.kernels import F64, Array, Record, inline, kernel
from tuyere.model import StageSpec
from tuyere.stages import Stage, StageSettings, Step, stage_spec
from tuyere.stages.batch.clock import CLOCK_COLUMNS, BatchRow

FEWEST_POINTS = 4
MOST_POINTS = 100
LIFT = 3.0  # ranges of the series; nearer to 0, a straight ramp would be fitted as a steep curve
MOST_GROWTH = 30.0  # of an exponent, so that a wild fit stays finite


class Forecasts(Record):
    forecast: Array[F64, "signals"]  # `ahead` points on
    at_end: Array[F64, "signals"]  # of a usual batch
    time_left: Array[F64, "signals"]  # until the curve meets its value in `goals`
    a: Array[F64, "signals"]  # the development coefficient
    u: Array[F64, "signals"]  # the grey action


class Series(Record):
    total: float  # of the rows since the last point
    a: float
    u: float
    shift: float
    newest: float  # the curve at the newest point, shifted
    points: Array[F64, "window"]  # oldest first


class GreyState(Record):
    count: float  # of points
    due: float  # strides into the batch
    gathered: float  # rows since the last point
    time_sum: float  # of those rows
    newest_at: float
    series: Array[Series, "signals"]


@inline
def growth(a: float, points: float) -> float:
    return math.exp(min(-a * points, MOST_GROWTH))


@inline
def fit(series: Series, count: int) -> None:
    least = most = series.points[0]
    for k in range(1, count):
        least = min(least, series.points[k])
        most = max(most, series.points[k])
    # The model holds for positive series only, so any other is lifted well clear of 0.
    lifted = LIFT * (most - least) if most > least else 1.0
    shift = series.shift = 0.0 if least > 0 else lifted - least
    first = total = series.points[0] + shift
    mean_z = mean_x = variance = covariance = 0.0
    for k in range(1, count):
        x = series.points[k] + shift
        z = total + x / 2
        deviation = z - mean_z
        mean_z += deviation / k
        mean_x += (x - mean_x) / k
        variance += deviation * (z - mean_z)
        covariance += deviation * (x - mean_x)
        total += x
    a = series.a = -covariance / variance if variance > 0 else 0.0
    u = series.u = mean_x + a * mean_z
    # The time response, differenced back, in a form that does not divide u by a.
    series.newest = (u - a * first) * (math.expm1(a) / a if a != 0 else 1.0) * growth(a, count - 1)


@inline
def gather(past: GreyState, stride: float, given: BatchRow) -> None:
    """A point is the mean of the rows since the last one. After a gap it is repeated."""
    past.gathered += 1
    past.time_sum += given.clock.elapsed
    for j, series in enumerate(past.series):
        series.total += given.signals[j]
    passed = (given.clock.elapsed / stride + 1e-6) // 1 + 1 - past.due
    if passed >= 1:
        window = len(past.series[0].points)
        count = int(past.count)
        repeats = int(min(passed, window))
        kept = min(count, window - repeats)
        for series in past.series:
            for k in range(kept):
                series.points[k] = series.points[k + count - kept]
            for k in range(kept, kept + repeats):
                series.points[k] = series.total / past.gathered
            series.total = 0
            fit(series, kept + repeats)
        past.count = kept + repeats
        past.due += passed
        past.newest_at = past.time_sum / past.gathered
        past.gathered = past.time_sum = 0


@kernel
def grey(
    stride: float,
    ahead: float,
    shortest: float,
    usual: float,
    longest: float,
    goals: Array[F64, "signals"],
    state: Array[GreyState, "slots"],
    steps: Array[Step, "rows"],
    values: Array[BatchRow, "rows"],
    out: Array[Forecasts, "rows"],
) -> None:
    for row, step in enumerate(steps):
        given = values[row]
        past = state[step.slot]
        elapsed = given.clock.elapsed
        if math.isnan(elapsed):
            out[row] = math.nan
            continue
        if given.clock.rows == 0:
            state[step.slot] = 0.0
        gather(past, stride, given)
        beyond = (elapsed - past.newest_at) / stride
        usually_left = max(usual - elapsed, 0.0)
        fitted = past.count >= FEWEST_POINTS
        for j, series in enumerate(past.series):
            a = series.a if fitted else 0.0
            shift = series.shift if fitted else 0.0
            level = (series.newest if fitted else given.signals[j]) * growth(a, beyond)
            left = usually_left
            if a != 0 and level > 0 and goals[j] + shift > 0:
                reached = stride * math.log(level / (goals[j] + shift)) / a
                if reached > -stride:  # else the curve leads away from its goal
                    left = max(min(max(reached, shortest - elapsed), longest - elapsed), 0.0)
            out[row].forecast[j] = level * growth(a, ahead) - shift
            out[row].at_end[j] = level * growth(a, usually_left / stride) - shift
            out[row].time_left[j] = left
            out[row].a[j] = a
            out[row].u[j] = series.u


class GreySettings(StageSettings):
    window: Annotated[int, msgspec.Meta(ge=FEWEST_POINTS, le=MOST_POINTS)]  # points in a fit
    stride: Annotated[float, msgspec.Meta(gt=0)]  # seconds between points
    ahead: float
    lengths: tuple[float, float, float]  # of a batch: shortest, usual and longest


class Grey(Stage):
    settings: GreySettings

    def load(self) -> None:
        lengths = dict(zip(("shortest", "usual", "longest"), self.settings.lengths, strict=True))
        self.bind(grey, {"window": self.settings.window}, **lengths)
        self.require(self.sizes["signals"], "it reads no signal")

    def column_names(self, read: list[str]) -> list[str]:
        titles = "forecast", "forecast for the end", "time left", "a", "u"
        return [f"{signal}, grey {title}" for title in titles for signal in read[CLOCK_COLUMNS:]]


def grey_spec(settings: GreySettings, goals: Floats) -> StageSpec:
    return stage_spec("grey", settings, goals=goals)
