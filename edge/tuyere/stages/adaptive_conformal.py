"""Adaptive conformal inference: an interval widens after it has missed, and narrows while it holds.

Each outcome adds `rate * (missed - MISS_RATE)` to the logarithm of the interval's stretch, so the stretch
settles where that share of outcomes falls outside. These helpers are for the stages that see outcomes.

That would hide a model that has gone bad behind an ever wider interval. So those stages also say how far the
outcomes contradict the model, and past a limit its estimates are `unreliable`.
"""

from tuyere.kernels import Record, inline
from tuyere.quality import UNRELIABLE, WARMING_UP
from tuyere.stages import Step

MISS_RATE = 0.1
MOST_STRETCH = 3.0  # errors this many times those of training are no longer the model that was approved
WIDENED, MOVED, REFUSED = range(3)  # the reasons for doubt


class Estimate(Record):
    value: float
    low: float
    high: float


class Doubt(Record):
    level: float  # the amount, as a share of its limit
    reason: float
    amount: float


class CheckedEstimate(Record):
    value: float
    low: float
    high: float
    doubt: Doubt


@inline
def weigh(doubt: Doubt, step: Step, reason: int, amount: float, limit: float) -> None:
    """Keeps the strongest reason for doubt, and marks a step that has a value if that is past its limit."""
    if abs(amount) > doubt.level * limit:
        doubt.level = abs(amount) / limit
        doubt.reason = reason
        doubt.amount = amount
    if doubt.level > 1 and step.quality < WARMING_UP:
        step.quality = UNRELIABLE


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
