"""Recognises a repair: a signal that returns from what its charts had adapted to.

A fault can look the same, as when a heater trips in summer and its water is as cold as in training. So a
repair is an alarm for some hours before it is believed, and for some days the way back is known too.
"""

import math

from tuyere.kernels import inline
from tuyere.stages.detector.adaptation import NEW_FOR_DAYS, TROUBLED, move_centre, tighter
from tuyere.stages.detector.context import clip
from tuyere.stages.detector.correction import forget
from tuyere.stages.detector.findings import Standing
from tuyere.stages.detector.series import FARTHEST, RESIDUAL, ChartLimits, Series, share
from tuyere.stages.detector.signal_state import SignalState

BACK = 0.4  # of a limit or of a jump, within which a series is back where it was
STEADY_LIMIT = 0.4  # 1 / the most deviations in a steady series' trained EWMA limit


@inline
def undoes(own: Series, value: float, jump: float) -> bool:
    """Whether the series has settled about as far from its centre as `jump`, but the other way."""
    settled = abs(own.chart.forecast + clip(jump, FARTHEST)) < BACK * min(abs(jump), FARTHEST)
    return settled and abs(value + jump) < BACK * abs(jump)


@inline
def is_as_trained(own: Series, trained: ChartLimits, value: float, absorbed: float) -> bool:
    if share(trained.ewma, absorbed) <= 1 or not undoes(own, value, absorbed):
        return False
    if share(trained.median, absorbed) > 1 and share(trained.median, value + absorbed) < 0.5:
        return True
    steady = trained.spread.deviation * tighter(trained.ewma) > STEADY_LIMIT  # else it may be anywhere
    return steady and share(trained.ewma, own.chart.recent + absorbed) < BACK


@inline
def mended_by(own: Series, trained: ChartLimits, value: float, absorbed: float, expected: bool) -> float:
    """How much is undone: all that was absorbed, the last accepted fault, the last repair, or else 0."""
    if expected and share(trained.ewma, absorbed) > 1 and undoes(own, value, absorbed):
        return absorbed
    was_told = own.chart.evidence > 1 and (own.today.in_alarm > TROUBLED or own.troubled_days)
    if not (was_told and math.isfinite(value)):
        return 0.0
    if is_as_trained(own, trained, value, absorbed):
        return absorbed
    if own.days_since_repair <= NEW_FOR_DAYS and undoes(own, value, -own.undone):
        return -own.undone
    return (
        own.jumped_by
        if undoes(own, value, own.jumped_by) and own.chart.recent / -own.jumped_by > 1 - BACK
        else 0.0
    )


@inline
def notice_repair(
    signal: SignalState, series: int, trained: ChartLimits, standing: Standing, expected: bool
) -> bool:
    """One is `expected` just after another signal's, whose fault this one may have absorbed too."""
    own = signal.series[series]
    if own.chart.evidence <= 1 and not expected:
        return False
    undone = mended_by(own, trained, standing.departure, standing.absorbed, expected)
    if not undone:
        return False
    move_centre(own, -undone)
    standing.departure += undone
    standing.absorbed -= undone
    relapsed = undone == -own.undone
    own.jumped_by = own.undone if relapsed else 0.0
    own.undone = 0.0 if relapsed else undone
    own.troubled_days = own.days_since_repair = own.today.in_alarm = 0.0
    own.variance = trained.spread.deviation**2
    signal.accepted += 1
    if not standing.absorbed:  # it is as in training again
        own.begun = False
        own.centre = 0.0
        if series == RESIDUAL:
            forget(signal.correction)
    return True
