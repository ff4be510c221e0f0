"""What the control charts keep of one signal, and how its two series and its correction learn together."""

import math

from tuyere.kernels import F64, I32, Array, Record, inline
from tuyere.stages.detector.adaptation import (
    LEVEL_TAIL,
    NEW_FOR_DAYS,
    end_day,
    settle_limits,
)
from tuyere.stages.detector.adaptive_limits import Law
from tuyere.stages.detector.correction import Correction, add_sample, solve
from tuyere.stages.detector.findings import Standing
from tuyere.stages.detector.series import FARTHEST, LEVEL, RESIDUAL, SERIES, ChartLimits, Series


class SignalState(Record):
    series: Array[Series, SERIES]
    missing_for: float  # seconds
    evidence: float
    contribution: float
    accepted: float  # how often a centre has jumped
    correction: Correction


@inline
def is_new_fault(own: Series) -> bool:
    return own.chart.evidence > 1 and own.troubled_days <= NEW_FOR_DAYS


@inline
def take_sample(
    signals: SignalState, j: int, sources: I32, standing: Standing, terms: F64, days: float
) -> None:
    """Teaches one signal's correction, unless that would be to learn a fault."""
    own = signals[j].series[RESIDUAL]
    own.upset = False
    for source in sources:
        if source >= 0:
            other = signals[source].series[RESIDUAL]
            own.upset = own.upset or (is_new_fault(other) and other.chart.aftermath > 0)
    uncorrected = standing.departure + standing.absorbed - own.centre
    if abs(uncorrected) < FARTHEST and not (own.upset or is_new_fault(own)):
        add_sample(signals[j].correction, terms, uncorrected, days)


@inline
def settle_signal(own: SignalState, trained: ChartLimits, j: int, law: Law) -> None:
    """`trained` has all of a profile's series."""
    for series, each in enumerate(own.series):
        settle_limits(each, trained[series, j], law, math.sqrt(own.series[LEVEL].variance))


@inline
def adapt(own: SignalState, trained: ChartLimits, j: int, law: Law, follows: int, factor: F64) -> None:
    """At the end of a day."""
    for series, each in enumerate(own.series):
        tail = LEVEL_TAIL if series == LEVEL and trained[RESIDUAL, j].ewma.rise else 1.0
        own.accepted += end_day(each, trained[series, j], tail, law, follows)
    settle_signal(own, trained, j, law)
    solve(own.correction, factor)
