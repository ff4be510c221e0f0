"""An expected level as a reading: in the signal's own unit, and within what is physically possible."""

from tuyere.kernels import Record, inline


class Scaling(Record):
    centre: float
    scale: float
    predicted: float  # a predictor should have a value for it
    least: float  # levels that no expected one may pass, while the readings do not; else NaN
    most: float
    wraps: float  # the full circle of an angle that is counted from 0; else 0


@inline
def within_bounds(scaling: Scaling, level: float, expected: float) -> float:
    if expected < scaling.least <= level:
        return scaling.least
    return scaling.most if expected > scaling.most >= level else expected


@inline
def in_own_unit(scaling: Scaling, level: float, expected: float) -> float:
    value = scaling.centre + within_bounds(scaling, level, expected) * scaling.scale
    return value % scaling.wraps if scaling.wraps > 0 else value
