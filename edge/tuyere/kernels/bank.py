"""The bank of detectors, in one pass over each row.

Each signal gives two series: its standardised reading (its level), and the part of that which other signals,
the operating mode and the time of day do not explain (its relation). Every series gets the same four checks,
and two joint checks pool the signals. A check's evidence is 1 at its limit, and the score is the largest.
"""

import math

from tuyere.kernels import F64, I8, I32, inline, kernel
from tuyere.quality import MISSING, NOT_RUNNING, PARTIAL, WARMING_UP

# A profile is what is normal for one device. It has these for each signal, NaN where one does not apply...
CENTRE, SCALE, BIAS, LOW, HIGH, LEAST, MOST, DOUBT_ROWS, STUCK_ROWS = range(9)
SIGNAL = 9
# ...these for each series, levels first, beginning with the checks' gains: 1 / limit, or 0 for no check...
NOW, LASTING, JUMP, ACTIVITY, USUAL_ACTIVITY, NOISE, PER_NOISE, SPREAD, SCATTER_WEIGHT = range(9)
CHECKS, SERIES = 4, 9
# ...and these for the joint checks.
STIR, SCATTER, USUAL_STIR, USUAL_SCATTER = range(4)
JOINT_CHECKS, JOINT = 2, 4
TERMS, MODES, HARMONICS = 6, 8, 6  # at most: in a relation, of a device, and waves of the time of day

# A device's state begins with these fields...
STIRRED, SCATTERED, PROFILE, LAST_GAP, STRANGE_FOR, LAST_SCORE, LULL, PATIENCE = range(8)
HEAD = 8
# ...and has these for each signal, followed by those of its two series.
LAST, REPEATS, STILL_FOR, MISSING_FOR, BLAME, EVIDENCE, SINCE = range(7)
OFFSET, GAIN, MISSED, LAG_1, LAG_2, TREND, AVERAGE, ACTIVE = range(8)
OWN, TRACK = 7, 8
FIELDS = OWN + 2 * TRACK
TO_LEARN, SEEN, SKIPPED, SQUARES, CHANGES = LAG_2, AVERAGE, MISSED, TREND, ACTIVE  # while GAIN is 0

# A row of output has these, and then a column of each kind for each signal.
SCORE, DURATION = range(2)
BLAMED, EXPECTED, STUCK, OUTSIDE = range(4)
LEAD, KINDS = 2, 4

SLOW, QUICK = 1 / 16, 1 / 4  # weights of the newest row in the averages of a series
STIR_WEIGHT, SCATTERED_WEIGHT = 1 / 2, 1 / 8  # and in the joint ones
SPIKE_WEIGHT = 0.5  # of a jump that only one row has shown
OUTLIER = 4.0  # in an average, one row counts for at most this many usual changes
CEILING = 1.25  # an average stops at this many limits, so that an alarm ends soon after its fault
CLEAR = 0.75  # the score at which it ends
SURE = 2.0  # a lower score passes 1 only at its second row
ONSET = 0.5  # a fault's duration counts from when its evidence passed this
NEAR = 0.75  # of the way to the edge of its learnt range; a signal must come back inside this to clear
LONGEST_LULL = 50  # rows
PAUSE = 5  # usual gaps, after which a change is no jump
FARTHEST = 1000.0  # deviations; a check that went further would be slow to come back
WILD, LONGEST_WILD = 8.0, 10  # deviations, and rows: warm-up skips a short run of readings so far out
WARM_MARGIN = 1.5  # on the limits of a baseline learnt live, which rests on few rows


@inline
def clip(value: float, size: float) -> float:
    return min(max(value, -size), size)


@inline
def capped(average: float, gain: float) -> float:
    return clip(average, CEILING / gain) if abs(average) * gain > CEILING else average


@inline
def judge_sensor(
    state: F64, own: int, signals: F64, of: int, value: float, passed: float, out: F64, to: int, width: int
) -> float:
    """Gives the standardised reading: NaN if it is missing, infinite if the sensor is surely at fault."""
    if math.isnan(value):
        out[to + STUCK * width] = out[to + OUTSIDE * width] = math.nan
        state[own + MISSING_FOR] += passed
        return math.nan
    repeats = state[own + REPEATS] = state[own + REPEATS] + 1 if value == state[own + LAST] else 0.0
    state[own + STILL_FOR] = state[own + STILL_FOR] + passed if repeats else 0.0
    state[own + LAST], state[own + MISSING_FOR] = value, 0.0
    level = clip((value - signals[of + CENTRE]) / signals[of + SCALE], 1e30)
    adjusted = (level - state[own + OWN + OFFSET]) * state[own + OWN + GAIN]
    impossible = value < signals[of + LEAST] or value > signals[of + MOST]
    stuck = repeats >= signals[of + STUCK_ROWS]
    out[to + STUCK * width] = state[own + STILL_FOR] if stuck else 0.0
    outside = impossible or adjusted < signals[of + LOW] or adjusted > signals[of + HIGH]
    near = adjusted < NEAR * signals[of + LOW] or adjusted > NEAR * signals[of + HIGH]
    out[to + OUTSIDE * width] = 1.0 if outside else 0.5 if near else 0.0
    return math.inf if stuck or impossible else level


@inline
def nearest_mode(modes: F64, first: int, width: int, trace: F64, levels: int) -> None:
    """After the levels, put the centre of the operating mode that is nearest to them."""
    best, least = first, math.inf
    for mode in range(first, first + MODES):
        if math.isnan(modes[mode * width]):
            break
        distance = 0.0
        for j in range(width):
            apart = (trace[levels + j] - modes[mode * width + j]) ** 2
            distance += apart if apart > 0 else 0.0
        if distance < least:
            best, least = mode, distance
    for j in range(width):
        trace[levels + width + j] = modes[best * width + j]


@inline
def explain(signals: F64, terms: I32, weights: F64, signal: int, trace: F64, features: int) -> float:
    """The level that a signal's relation expects; NaN if it has none, or lacks a term."""
    explained = signals[signal * SIGNAL + BIAS]
    for term in range(signal * TERMS, (signal + 1) * TERMS):
        if terms[term] < 0:
            break
        explained += weights[term] * trace[features + terms[term]]
    return float(explained)


@inline
def warm_up(state: F64, at: int, series: F64, of: int, value: float) -> None:
    """Learn where a new device's series lies, and whether it varies more than the profile's."""
    variance = max(series[of + SPREAD] ** 2, state[at + SQUARES] / max(state[at + SEEN], 1.0))
    apart = min(abs(value - state[at + OFFSET]), abs(value - state[at + LAG_1]))
    if state[at + SEEN] and apart > WILD * math.sqrt(variance):
        state[at + SKIPPED] += 1
        if state[at + SKIPPED] <= min(state[at + SEEN], LONGEST_WILD):
            return
        if state[at + SKIPPED] > state[at + SEEN]:  # the first rows were the wild ones, or it varies more
            state[at + SEEN] = state[at + CHANGES] = 0.0
            state[at + OFFSET], state[at + SQUARES] = value, 4 * variance
    state[at + SKIPPED] = 0.0
    seen = state[at + SEEN] = state[at + SEEN] + 1
    error = value - state[at + OFFSET]
    state[at + OFFSET] += error / seen
    state[at + SQUARES] += error * (value - state[at + OFFSET])
    if seen > 1:
        state[at + CHANGES] += (value - state[at + LAG_1]) ** 2
    state[at + LAG_1] = value
    if seen >= state[at + TO_LEARN]:
        wider = math.sqrt(state[at + SQUARES] / seen) / series[of + SPREAD]
        rougher = math.sqrt(state[at + CHANGES] / seen) * series[of + PER_NOISE]
        state[at + GAIN] = 1 / (WARM_MARGIN * max(1.0, wider, rougher))
        state[at + LAG_1] = state[at + AVERAGE] = state[at + ACTIVE] = 0.0
        state[at + MISSED] = PAUSE


@inline
def follow(
    state: F64, at: int, series: F64, of: int, value: float, afresh: bool
) -> tuple[float, float, float, float]:
    """Take in a series' next value, and give its four checks."""
    last, older, trend, active = state[at + LAG_1], state[at + LAG_2], state[at + TREND], state[at + ACTIVE]
    if afresh or state[at + MISSED] >= PAUSE:
        now, trend, last = value, value, 0.0
    else:
        now = max(min(value, last), min(max(value, last), older))  # the median, which ignores a lone spike
        change = min(abs(value - last) * series[of + PER_NOISE], OUTLIER) - series[of + USUAL_ACTIVITY]
        active = capped(active + SLOW * (change - active), series[of + ACTIVITY])
    tamed, average = now + clip(value - now, OUTLIER * series[of + NOISE]), state[at + AVERAGE]
    average = capped(average + SLOW * (tamed - average), series[of + LASTING])
    state[at + LAG_1], state[at + LAG_2], state[at + TREND] = value, last, trend + QUICK * (now - trend)
    state[at + AVERAGE], state[at + ACTIVE], state[at + MISSED] = average, active, 0.0
    jump, spike = now - trend, SPIKE_WEIGHT * (value - now)
    return now, average, spike if abs(spike) > abs(jump) else jump, active


@inline
def judge_series(
    state: F64, at: int, series: F64, of: int, value: float, afresh: bool, trace: F64, to: int
) -> tuple[float, float]:
    """Gives the strongest evidence, NaN if none, and how far the value is from what that check expects."""
    gain = state[at + GAIN]
    if gain == 0 or not math.isfinite(value):
        if gain != 0:
            state[at + MISSED] += PAUSE if afresh else 1
            if value == math.inf:  # set aside, so what it did before no longer counts
                state[at + AVERAGE] = state[at + ACTIVE] = 0.0
        elif math.isfinite(value):
            warm_up(state, at, series, of, value)
        trace[to + NOW] = trace[to + LASTING] = trace[to + JUMP] = trace[to + ACTIVITY] = math.nan
        return math.nan, math.nan
    value = (value - state[at + OFFSET]) * gain
    trend = state[at + TREND]
    now, average, jump, active = follow(state, at, series, of, clip(value, FARTHEST), afresh)
    trace[to + NOW], trace[to + LASTING], trace[to + JUMP], trace[to + ACTIVITY] = now, average, jump, active
    shifted = max(abs(now) * series[of + NOW], abs(average) * series[of + LASTING])
    evidence = max(shifted, abs(jump) * series[of + JUMP], active * series[of + ACTIVITY])
    if shifted < 1 < evidence:  # a jump is measured from the trend; restlessness has no expected value
        value = value - trend if evidence > active * series[of + ACTIVITY] else math.nan
    return evidence, value / gain


@inline
def pool(state: F64, at: int, joint: F64, of: int, value: float, weight: float) -> float:
    average = state[at] + weight * (value - joint[of + JOINT_CHECKS] - state[at])
    state[at] = capped(average, joint[of]) if weight == SCATTERED_WEIGHT else average
    return float(state[at] * joint[of])


@inline
def steadied(state: F64, at: int, score: float) -> float:
    """A fault that comes and goes is one fault: each return keeps the score above CLEAR for longer."""
    confirmed, state[at + LAST_SCORE] = score > SURE or state[at + LAST_SCORE] > 1, score
    lull = state[at + LULL]  # 0 if there has been no fault of late, else 1 more than the calm rows since
    if score > 1:
        if lull > 1:
            state[at + PATIENCE] = min(state[at + PATIENCE] + 2 * lull, LONGEST_LULL)
        state[at + LULL] = 1
    elif lull > LONGEST_LULL:
        state[at + LULL] = state[at + PATIENCE] = 0
    elif lull and score <= CLEAR:
        state[at + LULL] = lull + 1
        if lull < state[at + PATIENCE]:
            return CLEAR + 0.01
    return score if confirmed else min(score, 1.0)


@kernel()
def detect(
    width: int, profiles: int, signals: F64, series: F64, joint: F64, terms: I32, weights: F64, modes: F64,
    period: float, stale_after: float, history: int, daily: int, traced: int, state: F64,
    rows: int, slot: I32, gap: F64, quality: I8, values: F64, clock: F64, out: F64, trace: F64,
) -> None:  # fmt: skip
    """`trace` is one scratch row, or with `traced` it is `out`, each row of which then ends in its trace.

    That has the features which `terms` point to (levels, the mode's centre, harmonics), each signal's last
    known level, and every check before its gain. A missing signal keeps its evidence for `stale_after`
    seconds, by when it has an alarm of its own.
    """
    plain, feature_count = LEAD + KINDS * width, 2 * width + HARMONICS
    out_width = plain + feature_count + width + 2 * width * CHECKS + JOINT_CHECKS if traced else plain
    for row in range(rows):
        at, to = slot[row] * (HEAD + width * FIELDS), row * out_width
        features = to + plain if traced else 0
        levels, checks = features + feature_count, features + feature_count + width
        profile = min(max(int(state[at + PROFILE]), 0), profiles - 1)
        pace = max(period, state[at + LAST_GAP])
        afresh, passed = not history or gap[row] > PAUSE * pace, min(gap[row], PAUSE * pace)
        state[at + LAST_GAP], stopped, doubted = gap[row], quality[row] == NOT_RUNNING, 0
        if afresh:  # nothing shows that a fault came and went meanwhile
            state[at + LULL] = state[at + PATIENCE] = 0.0
        for j in range(width):
            own, of, cell = at + HEAD + j * FIELDS, (profile * width + j) * SIGNAL, to + LEAD + j
            level = judge_sensor(state, own, signals, of, values[row * width + j], passed, out, cell, width)
            frozen = state[own + REPEATS] >= signals[of + DOUBT_ROWS]
            trusted = level < math.inf and out[cell + OUTSIDE * width] < 1 and not frozen
            trace[levels + j], trace[features + j] = (
                math.inf if stopped else level,
                level if trusted else math.nan,
            )
            doubted += not trusted
        nearest_mode(modes, profile * MODES, width, trace, features)
        for k in range(HARMONICS):
            trace[features + 2 * width + k] = clock[row * HARMONICS + k] if daily else math.nan
        for j in range(width if doubted else 0):  # what explains a doubted signal stands in for it
            if math.isnan(trace[features + j]):
                explained = explain(signals, terms, weights, profile * width + j, trace, features)
                trace[features + j] = explained + state[at + HEAD + j * FIELDS + OWN + TRACK + OFFSET]

        score = duration = stir = scatter = 0.0
        judged = warming = 0
        for j in range(width):
            own, signal = at + HEAD + j * FIELDS, profile * width + j
            level, explained = trace[levels + j], explain(signals, terms, weights, signal, trace, features)
            if state[own + REPEATS] >= signals[signal * SIGNAL + DOUBT_ROWS]:
                explained = math.nan
            blame, strongest, expected = 0.0, 0.0, math.nan
            for kind in range(2):
                track, which = own + OWN + kind * TRACK, kind * width + j
                of, mark = (2 * profile * width + which) * SERIES, checks + which * CHECKS
                value = level - explained if kind and level < math.inf else level
                evidence, excess = judge_series(state, track, series, of, value, afresh, trace, mark)
                if not math.isnan(evidence):
                    blame += evidence * evidence
                    scatter += min(abs(trace[mark + NOW]) * series[of + SCATTER_WEIGHT], 1.0) ** 2
                    if evidence >= strongest or strongest < 1:  # a relation knows best what to expect
                        expected = level - excess
                    strongest = max(strongest, evidence)
                elif kind and strongest < 1 and terms[signal * TERMS] >= 0:
                    expected = math.nan
            if not math.isnan(trace[checks + j * CHECKS]):
                stir += abs(trace[checks + j * CHECKS + JUMP])
                judged += 1
            elif math.isfinite(level):
                warming += 1
            elif math.isnan(level) and state[own + MISSING_FOR] < stale_after:
                blame, strongest = state[own + BLAME], state[own + EVIDENCE]  # silence is no acquittal
            state[own + BLAME], state[own + EVIDENCE] = blame, strongest
            state[own + SINCE] = state[own + SINCE] + passed if strongest > ONSET else 0.0
            if strongest > score:
                score, duration = strongest, state[own + SINCE]
            expected = signals[signal * SIGNAL + CENTRE] + expected * signals[signal * SIGNAL + SCALE]
            out[to + LEAD + BLAMED * width + j], out[to + LEAD + EXPECTED * width + j] = blame, expected
            known = state[own + OWN + GAIN] != 0 and (history or math.isfinite(level))
            trace[levels + j] = state[own + OWN + LAG_1] if known else math.nan

        mark, of = checks + 2 * width * CHECKS, profile * JOINT
        if not judged:
            out[to + SCORE] = out[to + DURATION] = trace[mark + STIR] = trace[mark + SCATTER] = math.nan
            if stopped:
                state[at + STIRRED] = state[at + SCATTERED] = state[at + LULL] = state[at + PATIENCE] = 0.0
            else:
                quality[row] = WARMING_UP if warming else MISSING
            continue
        pooled = max(
            pool(state, at + STIRRED, joint, of + STIR, stir / judged, STIR_WEIGHT),
            pool(state, at + SCATTERED, joint, of + SCATTER, scatter, SCATTERED_WEIGHT if history else 1.0),
        )
        trace[mark + STIR], trace[mark + SCATTER] = state[at + STIRRED], state[at + SCATTERED]
        state[at + STRANGE_FOR] = state[at + STRANGE_FOR] + passed if pooled > ONSET else 0.0
        out[to + DURATION] = duration if score > pooled else state[at + STRANGE_FOR]
        out[to + SCORE] = steadied(state, at, max(score, pooled)) if history else max(score, pooled)
        if judged < width:
            quality[row] = max(quality[row], PARTIAL)
