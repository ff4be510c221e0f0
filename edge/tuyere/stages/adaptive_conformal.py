"""Adaptive conformal inference: an interval widens after it has missed, and narrows while it holds.

Each outcome adds `rate * (missed - MISS_RATE)` to the logarithm of the interval's stretch, so the stretch
settles where that share of outcomes falls outside. These helpers are for the stages that see outcomes.
"""

from tuyere.kernels import Record, inline

MISS_RATE = 0.1


class Estimate(Record):
    value: float
    low: float
    high: float


@inline
def adapt(rate: float, missed: float) -> float:
    """The change in the logarithm of the stretch, after this share of outcomes was missed."""
    return rate * (missed - MISS_RATE)


@inline
def stretched(value: float, offset: float, stretch: float, floor: float, ceiling: float) -> float:
    """A bound that lay `offset` from `value`. NaN stays NaN."""
    bound = value + stretch * offset
    if bound < floor:
        return floor
    return ceiling if bound > ceiling else bound
