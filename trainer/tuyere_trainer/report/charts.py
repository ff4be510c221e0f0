"""Turns timelines and plots into axes and SVG paths, whose size is bounded however many rows they show."""

import math
from dataclasses import dataclass, field
from datetime import timedelta

import numpy as np
from numpy.typing import ArrayLike

from tuyere.block import Floats, Mask, RowNumbers
from tuyere.engine.explaining import format_reading
from tuyere.times import EPOCH, LAST_TIME
from tuyere_trainer.modelling.groups import runs, usual_gap
from tuyere_trainer.report.parts import Plot, Timeline

SIDE = 1000  # of the square that is drawn in; the page stretches it
GRAIN = 4  # dots closer than this are drawn as one
MARGIN = 0.05
PAUSE = 20  # a line breaks over a gap this many times the usual
MOST_TICKS = 5  # as many as fit across a phone
DAY = 86_400
CLOCK_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200)
DAY_STEPS = (DAY, 2 * DAY, 4 * DAY, 7 * DAY, 14 * DAY)
MONTH_STEPS = (1, 2, 3, 6, 12, 24, 60, 120, 600, 2400, 24_000)


@dataclass(frozen=True)
class Axis:
    """Where values fall along one side of a chart, and which of them get a label."""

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


@dataclass(frozen=True)
class Mark:
    kind: str  # a class of the style sheet: line, dots, band, limit, span or guide
    path: str
    name: str = ""  # in the legend
    colour: int = 0


@dataclass(frozen=True)
class Drawing:
    x: Axis
    y: Axis
    x_label: str
    y_label: str = ""
    marks: list[Mark] = field(default_factory=list)

    def across(self, values: ArrayLike) -> Floats:
        return SIDE * self.x.share(values)

    def down(self, values: ArrayLike) -> Floats:
        return SIDE * (1 - self.y.share(values))


def timeline_chart(part: Timeline, clock_name: str) -> Drawing:
    time = np.asarray(part.time, np.float64)
    order = np.flatnonzero(np.isfinite(time))
    order = order[np.argsort(time[order], kind="stable")]
    start, end = extent(time)
    shown = *part.lines.values(), *part.dots.values(), *(part.band or ()), list(part.limits.values())
    low, high = extent(*shown)
    y_label = ""
    if part.ceiling is not None and low < part.ceiling < high:
        y_label = f"Cut off at the top; the peak is {format_reading(high)}"
        high = part.ceiling
    y = number_axis(*extent([low, high], margin=MARGIN))
    if part.dated:
        period = f"{format_moment(start)} to {format_moment(end)} {clock_name}"
        chart = Drawing(date_axis(start, end), y, period, y_label)
    else:
        chart = Drawing(number_axis(start, end), y, "seconds", y_label)
    x = chart.across(time[order])

    def down(values: ArrayLike) -> Floats:
        return chart.down(values)[order]

    marks = chart.marks
    for j, (name, mask) in enumerate(part.spans.items()):
        marks.append(Mark("span", _spans(x, np.asarray(mask, bool)[order], j), name, j))
    if part.band:
        marks.append(Mark("band", _band(x, down(part.band[0]), down(part.band[1])), "interval"))
    for j, (name, values) in enumerate(part.lines.items()):
        marks.append(Mark("line", _line(*_thinned(x, down(values))), name, j))
    for j, (name, values) in enumerate(part.dots.items(), len(part.lines)):
        marks.append(Mark("dots", _dots(x, down(values)), name, j))
    for j, (name, limit) in enumerate(part.limits.items()):
        path = _line(np.array([0.0, SIDE]), chart.down([limit, limit]))
        marks.append(Mark("limit", path, f"{name} {format_reading(limit)}", j))
    return chart


def plot_chart(part: Plot) -> Drawing:
    xs = [x for x, _ in part.series.values()]
    ys = [y for _, y in part.series.values()]
    if part.diagonal:
        xs = ys = xs + ys
    x, y = (number_axis(*extent(*each, margin=MARGIN / 2)) for each in (xs, ys))
    chart = Drawing(x, y, part.x_label, part.y_label)
    if part.diagonal:
        chart.marks.append(Mark("guide", f"M0 {SIDE}L{SIDE} 0"))
    for j, (name, (across, down)) in enumerate(part.series.items()):
        points = chart.across(across), chart.down(down)
        if part.style == "dots":
            chart.marks.append(Mark("dots", _dots(*points), name, j))
        else:
            chart.marks.append(Mark("line", _line(*_distinct(*points)), name, j))
    return chart


def _columns(x: Floats) -> RowNumbers:
    """Where each run of rows that share one unit of width starts."""
    return np.flatnonzero(np.diff(np.round(x), prepend=-1))


def _thinned(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The lowest and highest reading in each unit of width, with NaN in each pause."""
    if len(x) < 2:
        return x, y
    pause = _pause(x)
    if len(x) > 2 * SIDE:
        starts = _columns(x)
        peaks = np.column_stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)])
        falling = y[starts] > y[np.append(starts[1:], len(y)) - 1]
        peaks[falling] = peaks[falling, ::-1]
        x = np.repeat(x[starts], 2)
        y = peaks.ravel()
    x, y = _broken(pause, x, y)
    return x, y


def _pause(x: Floats) -> float:
    return max(PAUSE * usual_gap(np.diff(x), SIDE), GRAIN)


def _broken(pause: float, x: Floats, *ys: Floats) -> list[Floats]:
    pauses = np.flatnonzero(np.diff(x) > pause) + 1
    return [np.insert(each, pauses, np.nan) for each in (x, *ys)]


def _distinct(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """A curve without the points that fall on the one before."""
    if len(x) > 2 * SIDE and (np.diff(x) >= 0).all():
        return _thinned(x, y)
    moved = (np.diff(np.round(x), prepend=-1) != 0) | (np.diff(np.round(y), prepend=-1) != 0)
    return x[moved], y[moved]


def _line(x: Floats, y: Floats) -> str:
    """Each stretch starts with a stroke of no length, so that a lone reading shows as a dot."""
    valid = np.isfinite(x + y)
    starts = valid & ~np.append(False, valid[:-1])
    points = zip(x[valid].tolist(), y[valid].tolist(), starts[valid].tolist(), strict=True)
    return "".join(f"M{a:.1f} {b:.0f}h0" if start else f"L{a:.1f} {b:.0f}" for a, b, start in points)


def _dots(x: Floats, y: Floats) -> str:
    valid = np.isfinite(x + y)
    cells = np.zeros((SIDE // GRAIN + 1,) * 2, bool)
    cells[np.round(x[valid] / GRAIN).astype(int), np.round(y[valid] / GRAIN).astype(int)] = True
    return "".join(f"M{a} {b}h0" for a, b in (GRAIN * np.argwhere(cells)).tolist())


def _band(x: Floats, low: Floats, high: Floats) -> str:
    if not len(x):
        return ""
    starts = _columns(x)
    x, low, high = _broken(
        _pause(x), x[starts], np.fmax.reduceat(low, starts), np.fmin.reduceat(high, starts)
    )
    bands = [slice(*run) for run in runs(np.isfinite(low + high))]
    return "".join(_line(np.r_[x[r], x[r][::-1]], np.r_[low[r], high[r][::-1]]) + "Z" for r in bands)


def _spans(x: Floats, mask: Mask, lane: int) -> str:
    """The first kind of span is as tall as the chart; the others are strips along its top."""
    if not len(x):
        return ""
    starts = _columns(x)
    edges = np.append(x[starts], SIDE)[runs(np.logical_or.reduceat(mask, starts))]
    top, height = (60 * (lane - 1), 50) if lane else (0, SIDE)
    return "".join(f"M{a:.1f} {top}h{max(b - a, 2):.1f}v{height}H{a:.1f}Z" for a, b in edges.tolist())
