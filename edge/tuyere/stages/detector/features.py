"""What a signal's expected level may be made of, and how sure each such feature is.

In order: every signal's level; its level at the centre of the nearest operating mode; and harmonics of the
time of day. A *rich* model goes on with, for each signal: its weekly schedule; EWMAs of it, whose sums can
stand for a lag or a delay; and hinges at its quartiles, which bend a straight line.
"""

import math

import numpy as np

from tuyere.block import Indices
from tuyere.kernels import F32, F64, I32, Array, Record, inline
from tuyere.stages.steps import DAY, WEEK

MODES = 8  # at most, for one device
WAVES = 6  # a sine and a cosine for each of three harmonics
LAGS = 4
LAG_RATIO = 3.2  # the first EWMA spans this many rows, and each other this many times the one before
KNOTS = 3
SCHEDULE, FIRST_LAG, FIRST_HINGE, EXTRAS = 0, 1, 1 + LAGS, 1 + LAGS + KNOTS  # among a signal's rich features
SLOT = 1800.0  # seconds
SLOTS = int(WEEK / SLOT)
EXTRAPOLATION = 0.25  # the doubt in a feature, as a share of how far it lies outside all that has been seen


class Slot(Record):
    """Of a schedule."""

    level: F32
    doubt: F32  # beyond the usual, as where a shift begins at no fixed minute


class Lags(Record):
    averages: Array[F64, LAGS]
    doubts: Array[F64, LAGS]  # the weight of the time before the first row, which is unknown


def no_schedules() -> np.ndarray:
    none: np.ndarray = Slot.zeros(0, SLOTS)
    return none


def first_extra(signals: int) -> int:
    return 2 * signals + WAVES


def feature_count(signals: int, rich: bool) -> int:
    return first_extra(signals) + rich * EXTRAS * signals


@inline
def source_of(term: int, signals: int) -> int:
    """The signal whose readings a feature is made from, or -1; as for the term -1, which is none."""
    extra = term - 2 * signals - WAVES
    if extra < 0:
        return term if term < signals else -1
    return -1 if extra % EXTRAS == SCHEDULE else extra // EXTRAS


def sources_of(terms: Indices) -> Indices:
    """Of each signal's terms, as by `source_of`."""
    signals = terms.shape[-2]
    features = [*range(feature_count(signals, rich=True)), -1]
    return np.array([source_of(term, signals) for term in features], np.int32)[terms]


@inline
def nearest_mode(modes: F64, levels: F64) -> int:
    best = 0
    least = math.inf
    for mode, centre in enumerate(modes):
        if math.isnan(centre[0]):  # it has no more
            break
        distance = 0.0
        for j, level in enumerate(centre):
            apart = (levels[j] - level) ** 2
            distance += apart if apart > 0 else 0.0
        if distance < least:
            best = mode
            least = distance
    return best


@inline
def write_waves(time: float, slack: float, first: int, features: F64, doubts: F64) -> None:
    for k in range(WAVES):
        speed = (k // 2 + 1) * 2 * math.pi / DAY
        features[first + k] = math.sin(time * speed + k % 2 * math.pi / 2)
        doubts[first + k] = slack * speed


@inline
def slot_at(time: float) -> int:
    return int(time // SLOT) % SLOTS if abs(time) < 2 * WEEK else 0


@inline
def scheduled(schedule: Slot, time: float, slack: float) -> tuple[float, float]:
    """The level, and a doubt that covers those of the slots within `slack` seconds."""
    slot = schedule[slot_at(time)]
    early = slot_at(time - slack)
    apart = 0.0
    for k in range(1 + (slot_at(time + slack) - early) % SLOTS):
        apart = max(apart, abs(schedule[(early + k) % SLOTS].level - slot.level))
    return float(slot.level), slot.doubt + apart


@inline
def has_extras(knots: F64) -> bool:
    """A signal whose lags and hinges no term uses has no knots, and is spared the work."""
    return not math.isnan(knots[0])


@inline
def write_extras(lags: Lags, knots: F64, j: int, first: int, features: F64, doubts: F64) -> None:
    """The lags and hinges of signal `j`, from its level among the features. `lags` are left as they are."""
    level = features[j]
    weight = 1.0
    for k, average in enumerate(lags.averages):
        weight /= LAG_RATIO
        if math.isnan(average):
            average = level
        elif not math.isnan(level):
            average += weight * (level - average)
        features[first + FIRST_LAG + k] = average
        doubts[first + FIRST_LAG + k] = lags.doubts[k] + doubts[j]
    for k, knot in enumerate(knots):
        past = level - knot if k else knot - level
        features[first + FIRST_HINGE + k] = 0.0 if past < 0 else past
        doubts[first + FIRST_HINGE + k] = 0.0 if past < 0 else doubts[j]


@inline
def forget_lags(lags: Lags) -> None:
    for k in range(LAGS):
        lags.averages[k] = math.nan
        lags.doubts[k] = 1.0


@inline
def keep_lags(lags: Lags, known: bool, first: int, features: F64) -> None:
    weight = 1.0
    for k, doubt in enumerate(lags.doubts):
        weight /= LAG_RATIO
        lags.averages[k] = features[first + FIRST_LAG + k]
        doubt += weight * ((not known) - doubt)
        lags.doubts[k] = doubt if doubt > 1e-6 else 0.0


@inline
def influence(terms: I32, weights: F64, source: int, signals: int) -> float:
    """About how far an expected level moves when `source` moves by one."""
    total = largest = 0.0
    for k, term in enumerate(terms):
        if term >= 0 and source_of(term, signals) == source:
            bent = term >= signals and (term - 2 * signals - WAVES) % EXTRAS >= FIRST_HINGE
            total += 0.0 if bent else weights[k]
            largest = max(largest, abs(weights[k]))
    return max(abs(total), largest)
