"""Corrects a prediction by lab results that come late.

A Kalman filter follows the model's error as a sum of terms: one that passes, a lasting bias, and a slope on
each of a few features. Variances are in units of the noise of one result.
"""

import math

from tuyere.kernels import F64, I32, inline, kernel

# The settings. See `stages.softsensor.lab.LabSettings`.
DELAY, PERIOD, PACE, PASSING, FADING, DRIFT, SLOPE_DRIFT, LIMIT, WILDEST, PERSISTENCE, FLOOR = range(11)
# A slot's state begins with these. Then come the terms, their covariance, the queue and the history.
NOW, SAMPLED, STRETCH, SUSPECT, SUSPECT_SINCE, QUEUE_START, QUEUED = range(7)
HEAD = 7
# What is kept of a step. Its features follow.
TIME, VALUE, LOW, HIGH, RESULT, FEATURES = range(6)

TIER = 256  # steps in each tier of the history, after the place of its newest
THINNING = 8  # each tier's steps are this much further apart than the last one's
BIAS_PRIOR, SLOPE_PRIOR = 1.0, 0.01
MISSES = 0.1  # the share of results that should fall outside the interval


@inline
def factor(entry: F64, start: int, term: int) -> float:
    return 1.0 if term < 2 else float(entry[start + FEATURES + term - 2])


@inline
def age_terms(settings: F64, terms: int, state: F64, at: int, since: float) -> None:
    """The passing error fades, and all terms grow less certain, but never less than at the start."""
    spread, kept = at + HEAD + terms, math.exp(-since / settings[FADING])
    state[at + HEAD] *= kept
    for j in range(terms):
        state[spread + j] *= kept
        state[spread + j * terms] *= kept
    state[spread] += settings[PASSING] * (1 - kept * kept)
    for j in range(1, terms):
        drift, own = settings[DRIFT if j == 1 else SLOPE_DRIFT], spread + j * terms + j
        room = (BIAS_PRIOR if j == 1 else SLOPE_PRIOR) + drift - state[own]
        state[own] += max(0.0, min(drift * max(1.0, since / settings[PACE]), room))


@inline
def believed(settings: F64, state: F64, at: int, time: float, surprise: float) -> float:
    """The wilder a result, the less it counts. If a run of them agrees, the bias has really jumped."""
    if abs(surprise) <= settings[LIMIT]:
        state[at + SUSPECT] = 0.0
        return surprise
    if surprise * state[at + SUSPECT] <= 0:
        state[at + SUSPECT], state[at + SUSPECT_SINCE] = surprise, time
    elif abs(surprise) < abs(state[at + SUSPECT]):
        state[at + SUSPECT] = surprise
    if abs(time - state[at + SUSPECT_SINCE]) > settings[PERSISTENCE]:
        state[at + HEAD + 1] += state[at + SUSPECT]
        state[at + SUSPECT] = 0.0
        return 0.0
    return float(settings[LIMIT] ** 2 / surprise)


@inline
def learn(settings: F64, terms: int, gain: F64, state: F64, at: int, entry: F64, start: int) -> bool:
    time, result = entry[start + TIME], entry[start + RESULT]
    surprise = result - entry[start + VALUE]
    if not abs(surprise) <= settings[WILDEST]:
        return False
    missed = 0.0 if entry[start + LOW] <= result <= entry[start + HIGH] else 1.0
    rate = 0.1 / math.sqrt(1 + settings[DELAY] / settings[PACE])  # results on their way make it overshoot
    state[at + STRETCH] = min(max(state[at + STRETCH] * math.exp(rate * (missed - MISSES)), 0.02), 10.0)
    age_terms(settings, terms, state, at, max(time - state[at + SAMPLED], 0.0))
    state[at + SAMPLED] = max(time, state[at + SAMPLED])
    spread, variance = at + HEAD + terms, 1.0
    for i in range(terms):
        gain[i] = 0.0
        for j in range(terms):
            gain[i] += state[spread + i * terms + j] * factor(entry, start, j)
        variance += gain[i] * factor(entry, start, i)
        surprise -= state[at + HEAD + i] * factor(entry, start, i)
    surprise = believed(settings, state, at, time, surprise)
    for i in range(terms):
        state[at + HEAD + i] += gain[i] * surprise / variance
        for j in range(terms):
            state[spread + i * terms + j] -= gain[i] * gain[j] / variance
    return True


@inline
def keep(entry: F64, size: int, state: F64, start: int) -> None:
    for j in range(size):
        state[start + j] = entry[j]


@kernel()
def take_result(settings: F64, terms: int, gain: F64, state: F64, entry: F64) -> int:
    """For one slot. Gives 0 if the result cannot be true."""
    return 1 if learn(settings, terms, gain, state, 0, entry, 0) else 0


@kernel()
def correct(
    settings: F64, terms: int, gain: F64, queue: int, tiers: int, entry: F64, width: int, state_width: int,
    state: F64, rows: int, slot: I32, time: F64, values: F64, out: F64,
) -> None:  # fmt: skip
    """A row of `values` is value, low, high, the features and, if there is a `queue`, a result or NaN."""
    size = FEATURES + terms - 2
    for row in range(rows):
        at, read, now = slot[row] * state_width, row * width, time[row]
        waiting = at + HEAD + terms + terms * terms
        if now < state[at + NOW]:  # the clock was set back, so no queued result would fall due
            state[at + QUEUED] = 0
            state[at + SAMPLED] += now - state[at + NOW]
        state[at + NOW] = now
        first, queued = int(state[at + QUEUE_START]), int(state[at + QUEUED])
        while queued > 0 and now - state[waiting + first * size + TIME] >= settings[DELAY] - 1e-6:
            learn(settings, terms, gain, state, at, state, waiting + first * size)
            first, queued = (first + 1) % queue, queued - 1

        age = max(now - state[at + SAMPLED], 0.0)
        value = values[read] + state[at + HEAD + 1]
        if state[at + HEAD] != 0:
            value += state[at + HEAD] * math.exp(-age / settings[FADING])
        for j in range(terms - 2):
            entry[FEATURES + j] = values[read + 3 + j]
            value += state[at + HEAD + 2 + j] * values[read + 3 + j]
        stretch = state[at + STRETCH]
        if stretch < 1:  # an interval that results have narrowed widens again when they stop
            stretch += (1 - stretch) * min(max((age - settings[DELAY]) / settings[PACE] - 2, 0.0) / 10, 1.0)
        for j in range(3):
            bound = value + stretch * (values[read + j] - values[read])
            out[3 * row + j] = settings[FLOOR] if bound < settings[FLOOR] else bound

        if not math.isnan(value):
            entry[TIME], entry[VALUE] = now, values[read]
            entry[LOW], entry[HIGH], entry[RESULT] = (
                out[3 * row + 1],
                out[3 * row + 2],
                values[read + width - 1],
            )
            if queued < queue and not math.isnan(entry[RESULT]):
                newest = state[waiting + (first + queued + queue - 1) % queue * size + TIME]
                if queued == 0 or now - newest >= settings[DELAY] / (queue - 1):  # else thinned, to fit
                    keep(entry, size, state, waiting + (first + queued) % queue * size)
                    queued += 1
            apart = 0.5 * settings[PERIOD]
            for tier in range(tiers):
                ring = waiting + queue * size + tier * (1 + TIER * size) + 1
                place = int(state[ring - 1])
                if not 0 <= now - state[ring + place * size + TIME] < apart:
                    state[ring - 1] = (place + 1) % TIER
                    keep(entry, size, state, ring + (place + 1) % TIER * size)
                apart = settings[PERIOD] * THINNING if tier == 0 else apart * THINNING
        state[at + QUEUE_START], state[at + QUEUED] = first, queued
