"""Axes: where values fall along one side of a chart, and which of them get a label."""

import math
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
from numpy.typing import ArrayLike

from tuyere.block import Floats
from tuyere.times import EPOCH, LAST_TIME

MOST_TICKS = 5  # as many as fit across a phone
DAY = 86_400
CLOCK_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200)
DAY_STEPS = (DAY, 2 * DAY, 4 * DAY, 7 * DAY, 14 * DAY)
MONTH_STEPS = (1, 2, 3, 6, 12, 24, 60, 120, 600, 2400, 24_000)


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    labels: dict[float, str]

    def share(self, values: ArrayLike) -> Floats:
        """0 at the low end and 1 at the high; NaN for a bad reading."""
        values = np.asarray(values, np.float64)
        return np.where(np.isinf(values), np.nan, ((values - self.low) / (self.high - self.low)).clip(0, 1))

    def ticks(self) -> list[tuple[float, str]]:
        """Each label, and how far along it stands in per cent."""
        return [(round(100 * float(self.share(value)), 2), label) for value, label in self.labels.items()]


def extent(*series: ArrayLike, margin: float = 0.0) -> tuple[float, float]:
    """A range that holds every finite value, and is never empty."""
    low = math.inf
    high = -math.inf
    for each in series:
        values = np.asarray(each, np.float64)
        finite = np.isfinite(values)
        low = min(low, float(values.min(where=finite, initial=math.inf)))
        high = max(high, float(values.max(where=finite, initial=-math.inf)))
    if low > high:
        return 0.0, 1.0
    low, high = (min(max(end, -1e300), 1e300) for end in (low, high))
    if high - low <= max(1e-13 * abs(high), 1e-300):
        room = max(1.0, 1e-10 * abs(high))
        return low - room, high + room
    return low - margin * (high - low), high + margin * (high - low)


def _multiples(step: float, low: float, high: float) -> list[float]:
    return [step * n for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def number_axis(low: float, high: float, unit: str = "") -> Axis:
    rough = (high - low) / MOST_TICKS
    power = 10.0 ** math.floor(math.log10(rough))
    step = next((power * factor for factor in (1, 2, 5) if power * factor >= rough), 10 * power)
    places = max(0, -math.floor(math.log10(step)))
    size = max(abs(low), abs(high))
    digits = max(1, math.floor(math.log10(size)) - math.floor(math.log10(step)) + 1)
    form = f",.{places}f" if 1e-4 < size < 1e7 else f".{digits}g"
    return Axis(low, high, {value: f"{value:{form}}{unit}" for value in _multiples(step, low, high)})


def format_moment(seconds: float, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return (EPOCH + timedelta(seconds=min(max(seconds, -2e9), LAST_TIME))).strftime(form)


def date_axis(low: float, high: float) -> Axis:
    rough = (high - low) / MOST_TICKS
    if step := next((step for step in CLOCK_STEPS + DAY_STEPS if step >= rough), None):
        form = "%H:%M:%S" if step < 60 else "%H:%M"
        ticks = _multiples(step, low, high)
        return Axis(low, high, {at: format_moment(at, form if at % DAY else "%d %b") for at in ticks})
    months = next((months for months in MONTH_STEPS if months * 31 * DAY >= rough), None)
    if months is None or max(-low, high) > LAST_TIME:
        return number_axis(low, high, " s")
    first, last = np.array([low, high]).astype("datetime64[s]").astype("datetime64[M]").astype(int)
    starts = np.array(_multiples(months, first + 1, last)).astype("datetime64[M]").astype("datetime64[s]")
    form = "%Y" if months >= 12 else "%b %Y"
    return Axis(low, high, {at: format_moment(at, form) for at in starts.astype(float).tolist()})
