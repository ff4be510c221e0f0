"""The control charts of one series: a signal's level, or its residual from the expected level.

- The median of its last three values: a Shewhart chart that ignores a lone spike.
- An exponentially weighted moving average (EWMA), for a small shift that lasts.
- The forecast error against a quicker EWMA, for a jump.
- Activity, an EWMA of the moving range, for a signal that has grown noisy.
- The mean over about a day, for a shift that is smaller than the plant's passing upsets.

A chart's evidence is its share of its limit. `adaptation.py` moves the limits, and the centre that they lie
about.
"""

import math

from tuyere.kernels import Array, Record, inline
from tuyere.stages.detector.adaptive_limits import Habit, Limit, against
from tuyere.stages.detector.baseline import Spread
from tuyere.stages.detector.context import PAUSE, RowContext, clip

LEVEL, RESIDUAL = range(2)
SERIES = 2
MEDIAN, EWMA, FORECAST_ERROR, ACTIVITY, DAILY_MEAN = range(5)
CHARTS = 5
SLOW = 1 / 16  # the weight of the newest row in the EWMA and in activity
QUICK = 1 / 4  # and in the forecast
SPIKE_WEIGHT = 0.5  # of a jump that only one row has shown
OUTLIER = 4.0  # in an average, one row counts for at most this many usual changes
CEILING = 1.25  # an average stops at this many limits, so that an alarm ends soon after its fault
REACH = 1.5  # limits, for which a row counts at most in the daily mean; so a shift must last a day
RECENT = 6.0  # times as quick as the daily mean
RETURNED = 0.35  # of the daily mean; when the recent one is less, the shift is over
ONSET = 0.5  # less evidence is calm; a fault's duration counts from when it passed this
AFTERMATH = 16  # rows after a gross excursion
FARTHEST = 1000.0  # deviations; a chart that went further would be slow to come back
LARGEST = 1e7  # and in a day's sums, whose variance must stay exact enough


class Gains(Record):
    """1 / limit, or 0 for no limit. A skewed signal has a short side."""

    rise: float
    fall: float


class ChartLimits(Record):
    """For one series, as trained. The daily mean starts with the EWMA's."""

    median: Gains
    ewma: Gains
    forecast_error: Gains
    activity: float  # 1 / limit
    usual_activity: float
    noise: float  # the usual change from one row to the next
    spread: Spread


class Chart(Record):
    """What the last rows have left."""

    missed: float  # rows since its last value
    last: float
    older: float
    forecast: float
    ewma: float
    activity: float
    daily_mean: float
    daily_evidence: float
    unsampled: float  # the medians since the last sample, each times its days
    recent: float  # a mean, and then a moving range, that no limit caps
    movement: float
    aftermath: float  # rows left
    evidence: float
    strongest: float  # the chart that gave it, once there is much


class Day(Record):
    """Sums, in which each row is weighed by the part of a day that it stands for."""

    length: float
    total: float
    squares: float
    changes: float
    in_alarm: float


class Series(Record):
    chart: Chart
    begun: float  # else it starts from the limits of training
    centre: float
    noise_gain: float  # the usual change in training, over that of now
    variance: float  # about the centre
    days: float  # that its limits rest on
    upset: float  # by a new fault of a signal that predicts it, which its slow parts must not take in
    troubled_days: float  # in a row
    ended_calm: float  # the last day did
    course: float  # the mean sign of the calm days' departures
    jumped_by: float  # its centre, when trouble was last accepted
    undone: float  # by the last repair
    days_since_repair: float
    habit: Habit
    widening: float  # by that habit
    today: Day
    limits: Array[Limit, CHARTS]


class Statistics(Record):
    """NaN if the series was not judged in this row."""

    median: float
    ewma: float
    forecast_error: float
    activity: float


@inline
def share(gains: Gains, value: float) -> float:
    """Of its side's limit. A branch on the sign would be mispredicted half of the time."""
    return max(value * gains.rise, -value * gains.fall)


@inline
def capped(average: float, gain: float) -> float:
    return clip(average, CEILING / gain) if abs(average) * gain > CEILING else average


@inline
def held_within(average: float, gains: Gains, limit: Limit, most: float) -> float:
    reached = share(gains, average) * limit.gain
    return average * most / reached if reached > most else average


@inline
def update(own: Series, trained: ChartLimits, value: float, afresh: float, found: Statistics) -> float:
    """Gives the row's moving range, in usual changes."""
    chart = own.chart
    last = chart.last
    forecast = chart.forecast
    change = trained.usual_activity
    if afresh or chart.missed >= PAUSE:
        median = forecast = value
        last = 0.0
    else:
        median = max(min(value, last), min(max(value, last), chart.older))
        change = min(abs(value - last) * trained.spread.per_noise * own.noise_gain, OUTLIER)
        activity = chart.activity + SLOW * (change - trained.usual_activity - chart.activity)
        chart.activity = capped(activity, trained.activity * own.limits[ACTIVITY].gain)
        chart.movement += SLOW * (abs(value - last) - chart.movement)
    tamed = median + clip(value - median, OUTLIER * trained.noise)
    ewma = chart.ewma + SLOW * (tamed - chart.ewma)
    chart.ewma = held_within(ewma, trained.ewma, own.limits[EWMA], CEILING)
    chart.missed = 0.0
    chart.older = last
    chart.last = value
    chart.forecast = forecast + QUICK * (median - forecast)

    error = median - forecast
    spike = SPIKE_WEIGHT * (value - median)
    found.median = median
    found.ewma = chart.ewma
    found.forecast_error = spike if abs(spike) > abs(error) else error
    found.activity = chart.activity
    return change


@inline
def is_subsiding(own: Series, trained: ChartLimits, value: float, of_median: float) -> bool:
    """Whether a gross excursion has just ended, which the averages will go on telling of."""
    chart = own.chart
    chart.aftermath = AFTERMATH if of_median > 1 else max(chart.aftermath - 1, 0.0)
    return (
        chart.aftermath > 0 and max(of_median, share(trained.median, value) * own.limits[MEDIAN].gain) < 0.5
    )


@inline
def subside(chart: Chart) -> None:
    """After a gross excursion of any signal, the daily mean of a series that has returned need not wait."""
    if chart.forecast * chart.recent < RETURNED * chart.recent**2:
        chart.daily_mean *= 1 - QUICK
        chart.daily_evidence *= 1 - QUICK


@inline
def update_daily_mean(own: Series, trained: ChartLimits, days: float) -> None:
    chart = own.chart
    limit = own.limits[DAILY_MEAN]
    value = chart.daily_mean if own.upset else chart.unsampled / days
    chart.unsampled = 0.0
    quick = min(RECENT * days, QUICK)
    chart.recent += quick * (value - chart.recent)
    mean = chart.daily_mean + days * (held_within(value, trained.ewma, limit, REACH) - chart.daily_mean)
    if chart.evidence > ONSET and chart.recent * mean < RETURNED * mean * mean:
        mean -= quick * mean
    chart.daily_mean = held_within(mean, trained.ewma, limit, CEILING)
    chart.daily_evidence = against(limit, share(trained.ewma, chart.daily_mean))


@inline
def clear_averages(chart: Chart) -> None:
    chart.ewma = chart.daily_mean = chart.daily_evidence = chart.unsampled = chart.recent = 0.0


@inline
def strongest_of(median: float, ewma: float, daily_mean: float, jump: float, activity: float) -> int:
    """By their evidence. Past their limits, the earlier chart is the plainer reason."""
    enough = min(max(median, ewma, daily_mean, jump, activity), 1.0)
    if median >= enough:
        return MEDIAN
    if ewma >= enough:
        return EWMA
    if daily_mean >= enough:
        return DAILY_MEAN
    return FORECAST_ERROR if jump > activity else ACTIVITY


@inline
def checkable(strongest: int, value: float, found: Statistics) -> int:
    """The chart to give as the reason. A reading that is back for the moment cannot be called out."""
    if strongest == MEDIAN and abs(value) < RETURNED * abs(found.median):
        return ACTIVITY
    return DAILY_MEAN if strongest == EWMA and value * found.ewma < RETURNED * found.ewma**2 else strongest


@inline
def count_row(today: Day, days: float, value: float, change: float) -> None:
    today.length += days
    today.total += days * value
    today.squares += days * value * value
    today.changes += days * change


@inline
def judge(
    own: Series, trained: ChartLimits, value: float, context: RowContext, prompt: int, found: Statistics
) -> tuple[float, float]:
    """Gives the strongest evidence, NaN if none, and the value's distance from what its chart expects."""
    chart = own.chart
    if not math.isfinite(value):
        chart.missed += PAUSE if context.afresh else 1
        chart.unsampled += context.days * chart.daily_mean
        if value == math.inf:  # set aside, so what it did before no longer counts
            clear_averages(chart)
            chart.activity = chart.evidence = 0.0
        if context.sample:
            update_daily_mean(own, trained, context.sample)
        found.median = found.ewma = found.forecast_error = found.activity = math.nan
        return math.nan, math.nan
    forecast = chart.forecast
    near = clip(value, FARTHEST)
    change = update(own, trained, near, context.afresh, found)
    count_row(own.today, context.days, clip(value, LARGEST), change)
    chart.unsampled += context.days * found.median
    if context.sample:
        update_daily_mean(own, trained, context.sample)

    limits = own.limits
    median = against(limits[MEDIAN], share(trained.median, found.median))
    ewma = against(limits[EWMA], share(trained.ewma, found.ewma))
    jump = against(limits[FORECAST_ERROR], share(trained.forecast_error, found.forecast_error))
    activity = against(limits[ACTIVITY], found.activity * trained.activity)
    chart.evidence = max(median, ewma, chart.daily_evidence, jump, activity)
    if chart.evidence <= ONSET and not chart.aftermath:
        return chart.evidence, value

    chart.strongest = strongest_of(median, ewma, chart.daily_evidence, jump, activity)
    if prompt and is_subsiding(own, trained, near, median):  # enough to hold an alarm, but not to raise one
        chart.evidence = min(chart.evidence, 1.0)
        context.subsiding = True
    if chart.evidence <= 1:
        return chart.evidence, value
    own.today.in_alarm += context.days
    if chart.strongest == FORECAST_ERROR:
        return chart.evidence, value - forecast
    return chart.evidence, math.nan if chart.strongest == ACTIVITY else value
