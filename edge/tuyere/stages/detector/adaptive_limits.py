"""Control limits that follow a plant, by each chart's daily peaks.

A limit is a margin on the mean peak, plus a multiple of the peaks' mean excess over that, which stands for
their tail. Both are running averages over some weeks, so the state is fixed. A peak counts only up to the
limit, so that a fault can raise it but little.

Real relations between signals break a little now and then, in ways that no quiet month foretells. So a limit
is also raised, by a bounded factor, towards a departure that matters beside the signal's own swings.
"""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from tuyere.kernels import F64, Array, Record, inline

MEMORY_DAYS = 60.0
TRAINED_DAYS = 2.0  # for which the trained limit counts, beside the days that follow
LEAST_DAYS = 4  # of peaks, to set a limit by
MARGIN = 1.3  # on the mean peak
STEADY = 0.08  # the mean excess over the mean peak, up to which a series may be plain noise
MOST_RAISE = 5.0  # towards a departure that matters
GROSS = 1.5  # limits; a day with such a peak teaches nothing...
HABITUAL = 0.5  # ...until this share of recent days have had one
HABIT_DAYS = 14.0
ENDED_DAYS = 7  # without one, after which the limits start again
RELIEF = 1.25  # on the peak of a chart that must be relaxed


class Limit(Record):
    """One chart's, with the trained limit as its unit."""

    gain: float  # 1 / the limit as it stands
    peak: float  # of today
    usual_peak: float
    excess: float
    learnt: float


class Habit(Record):
    """Of gross excursions."""

    days: float  # the share of recent ones that had one
    former_gains: Array[F64, 2]  # of two limits, before they were widened for those; 0 if they were not
    calm_days: float  # in a row, within those former limits


class Law(Record):
    tail: float  # on the mean excess; the fewer false alarms are allowed, the greater
    width: float  # on every limit
    memory: float  # days


class LawSettings(Struct, frozen=True, forbid_unknown_fields=True):
    tail: Annotated[float, Meta(ge=0)] = 0.0
    width: Annotated[float, Meta(gt=0)] = 1.0
    memory: Annotated[float, Meta(ge=1)] = MEMORY_DAYS

    def packed(self) -> np.ndarray:
        return Law.pack(tail=self.tail, width=self.width, memory=self.memory)


@inline
def against(limit: Limit, share: float) -> float:
    """From a share of the trained limit to evidence."""
    limit.peak = max(limit.peak, share)
    return share * limit.gain


@inline
def widening(habit: Habit, limit: Limit, other: Limit) -> float:
    """The factor by which a habit has widened either limit; 0 if there has been none."""
    return float(max(habit.former_gains[0] / limit.gain, habit.former_gains[1] / other.gain))


@inline
def is_instructive(habit: Habit, limit: Limit, other: Limit) -> bool:
    """Whether limits may learn from the day that is ending, to judge by two charts that no ceiling caps."""
    gross = max(limit.peak * limit.gain, other.peak * other.gain) > GROSS
    habit.days += (gross - habit.days) / HABIT_DAYS
    former = habit.former_gains
    if habit.days > HABITUAL and not former[0]:
        former[0] = limit.gain
        former[1] = other.gain
    calm = former[0] and max(limit.peak * former[0], other.peak * former[1]) <= 1
    habit.calm_days = habit.calm_days + 1 if calm else 0.0
    return not gross or habit.days > HABITUAL


@inline
def has_ended(habit: Habit) -> bool:
    return habit.calm_days >= ENDED_DAYS


@inline
def end_habit(habit: Habit) -> None:
    habit.days = habit.calm_days = habit.former_gains[0] = habit.former_gains[1] = 0.0


@inline
def weight_of(law: Law, days: float) -> float:
    """Of a day that follows this many."""
    return 1 / min(TRAINED_DAYS + days + 1, law.memory)


@inline
def learn_peak(limit: Limit, law: Law, days: float, tail: float) -> None:
    peak = min(limit.peak, 1 / limit.gain)
    limit.usual_peak += (peak - limit.usual_peak) / min(days + 1, law.memory)
    excess = max(peak - limit.usual_peak, 0.0)
    weight = weight_of(law, days)
    limit.excess += weight * (excess - limit.excess)
    limit.learnt += weight * (MARGIN * peak + tail * law.tail * excess - limit.learnt)


@inline
def volatility(limit: Limit) -> float:
    """The most by which limits may be raised, to judge by how much this chart's days differ."""
    return min(max((limit.excess / (STEADY * limit.usual_peak + 1e-12)) ** 2, 1.0), MOST_RAISE)


@inline
def relax(limit: Limit) -> None:
    """For a chart that has stood too long to be news."""
    if limit.peak * limit.gain > 1:
        limit.learnt = max(limit.learnt, RELIEF * limit.peak)


@inline
def settle(limit: Limit, law: Law, days: float, least: float, raised: float) -> None:
    """For the next day. The trained limit holds until there are days enough to judge by."""
    chosen = max(least, limit.learnt, raised, 1e-9) if days >= LEAST_DAYS else 1.0
    limit.gain = 1 / (law.width * chosen)
    limit.peak = 0.0
