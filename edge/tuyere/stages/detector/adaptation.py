"""How a series' charts follow the plant, a day at a time, without learning a fault while it is new.

After a calm day, the series' centre, its usual change and its limits each move a little. After a troubled
day, or one with a gross excursion, they stay. When trouble has lasted for days it is no longer news, so it is
*accepted*: the centre jumps to where the series is, and a chart that still stands a day later is given room.
The charts are then armed for the next fault, and `drift.py` tells of what they have absorbed.
"""

import math

from tuyere.kernels import F64, Array, Record, inline
from tuyere.stages.detector.adaptive_limits import (
    LEAST_DAYS,
    Law,
    end_habit,
    has_ended,
    is_instructive,
    learn_peak,
    relax,
    settle,
    volatility,
    widening,
)
from tuyere.stages.detector.context import PAUSE
from tuyere.stages.detector.series import (
    ACTIVITY,
    CHARTS,
    DAILY_MEAN,
    EWMA,
    FORECAST_ERROR,
    MEDIAN,
    OUTLIER,
    ChartLimits,
    Gains,
    Series,
    clear_averages,
    share,
)

CENTRE_DAYS = 12.0  # the time constant of the centre
QUICKEST_DAYS = 2.0  # on a steady course
COURSE_DAYS = 8.0  # over which that is judged
SPREAD_DAYS = 30.0  # the time constant of the variance and the usual change
JUMP_DAYS = 180.0  # and of the memory of an accepted fault
TROUBLED = 0.25  # of a day, in alarm
NEW_FOR_DAYS = 3.0  # in alarm, which outlasts a weekend
LEAST_DAY = 0.2  # a day with fewer readings teaches nothing
QUICK_TAIL = 2.2  # times the law's, for the charts that a passing upset trips
LEVEL_TAIL = 1.3  # and for a level that its residual watches better
LEAST_ACTIVITY = 0.7  # usual changes
MOST_NOISE_GAIN = 2.0  # a quiet spell makes the activity chart at most this much stricter
# What matters, in the signal's own deviations:
MATERIAL_EXCURSION = 2.0
MATERIAL_SHIFT = 1.0
MATERIAL_NOISE = 0.3


class Rehearsed(Record):
    """The limits that training ended with."""

    days: float
    usual_peaks: Array[F64, CHARTS]
    excesses: Array[F64, CHARTS]
    learnt: Array[F64, CHARTS]


@inline
def begin(own: Series, trained: ChartLimits, rehearsed: Rehearsed) -> None:
    own.begun = own.noise_gain = 1.0
    end_habit(own.habit)
    own.variance = trained.spread.deviation**2
    own.days = rehearsed.days
    for which, limit in enumerate(own.limits):
        limit.usual_peak = rehearsed.usual_peaks[which]
        limit.excess = rehearsed.excesses[which]
        limit.learnt = rehearsed.learnt[which] if rehearsed.days else 1.0


@inline
def tighter(gains: Gains) -> float:
    return max(gains.rise, gains.fall)


@inline
def settle_one(own: Series, which: int, law: Law, least: float, material: float) -> None:
    limit = own.limits[which]
    settle(limit, law, own.days, least, min(material, volatility(own.limits[FORECAST_ERROR]) * limit.learnt))


@inline
def settle_limits(own: Series, trained: ChartLimits, law: Law, swing: float) -> None:
    """`swing` is the signal's deviation. The quick charts never become stricter than in training."""
    excursion = MATERIAL_EXCURSION * swing
    settle_one(own, MEDIAN, law, 1.0, excursion * tighter(trained.median))
    settle_one(own, EWMA, law, 1.0, excursion * tighter(trained.ewma))
    settle_one(own, FORECAST_ERROR, law, 1.0, excursion * tighter(trained.forecast_error))
    least = min(trained.spread.deviation * tighter(trained.ewma), 1.0)
    settle_one(own, DAILY_MEAN, law, least, MATERIAL_SHIFT * swing * tighter(trained.ewma))
    noise = min(MATERIAL_NOISE * swing * trained.spread.per_noise * own.noise_gain, OUTLIER / 2)
    settle_one(own, ACTIVITY, law, min(LEAST_ACTIVITY * trained.activity, 1.0), noise * trained.activity)
    own.widening = widening(own.habit, own.limits[MEDIAN], own.limits[FORECAST_ERROR])
    own.chart.daily_evidence = share(trained.ewma, own.chart.daily_mean) * own.limits[DAILY_MEAN].gain
    own.today.length = own.today.total = own.today.squares = own.today.changes = own.today.in_alarm = 0.0


@inline
def move_centre(own: Series, by: float) -> None:
    """At once, and so that the charts see no jump."""
    own.centre += by
    own.chart.missed = PAUSE
    own.chart.activity = own.chart.evidence = 0.0
    clear_averages(own.chart)
    own.today.total = 0.0


@inline
def follow_centre(own: Series, mean: float) -> None:
    """More quickly if day after day departs the same way, as by Trigg and Leach's tracking signal."""
    own.course += (math.copysign(1.0, mean) - own.course) / COURSE_DAYS
    own.centre += mean * (1 / CENTRE_DAYS + own.course**4 / QUICKEST_DAYS)


@inline
def follow_noise(own: Series, trained: ChartLimits, weight: float) -> None:
    changes = own.today.changes / own.today.length
    if trained.usual_activity > 0:
        noise_gain = own.noise_gain / (1 + weight * (changes / trained.usual_activity - 1) + 1e-9)
        own.noise_gain = min(noise_gain, MOST_NOISE_GAIN)


@inline
def end_day(own: Series, trained: ChartLimits, tail: float, law: Law, follows: int) -> bool:
    """True if trouble was accepted. Unless it `follows`, only its limits are learnt."""
    today = own.today
    if today.length < LEAST_DAY:
        return False
    troubled = today.in_alarm > TROUBLED * today.length
    lasted = own.troubled_days
    ends_calm = own.chart.evidence <= 1
    seems_over = troubled and lasted > 0 and ends_calm and not own.ended_calm
    own.ended_calm = ends_calm
    if seems_over:
        return False
    own.troubled_days = lasted + 1 if troubled else 0.0
    instructive = is_instructive(own.habit, own.limits[MEDIAN], own.limits[FORECAST_ERROR])
    if instructive and not (troubled and lasted):  # the first day of trouble shows that there are such days
        for which, limit in enumerate(own.limits):
            learn_peak(limit, law, own.days, tail if which in (ACTIVITY, DAILY_MEAN) else tail * QUICK_TAIL)
        own.days += 1
    if not follows:
        return False
    own.begun = not has_ended(own.habit)
    own.days_since_repair += 1
    mean = today.total / today.length
    if not troubled and instructive:
        follow_centre(own, mean)
        own.jumped_by -= own.jumped_by / JUMP_DAYS
        own.variance += (today.squares / today.length - own.variance) / SPREAD_DAYS
        follow_noise(own, trained, 1 / SPREAD_DAYS)
    elif troubled and lasted >= NEW_FOR_DAYS:
        move_centre(own, mean)
        own.jumped_by = mean + own.jumped_by * (lasted > NEW_FOR_DAYS)
        own.variance = max(today.squares / today.length - mean * mean, own.variance)
        follow_noise(own, trained, 1.0 * (today.changes > trained.usual_activity * today.length))
        if lasted > NEW_FOR_DAYS:
            own.days = max(own.days, LEAST_DAYS)
            for limit in own.limits:
                relax(limit)
        return True
    return False
