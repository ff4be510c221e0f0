"""What the aligner remembers of a device, and how it judges a row's time.

A row is news, a repeat, late, or from the future. A run of rows that are out of time, but tick on at the
pace at which they arrive, shows that the device's clock was set. All that is remembered then moves to the new
clock, so that gaps and ages stay true.
"""

import math
from typing import NamedTuple

from tuyere.kernels import F64, Array, Record, inline
from tuyere.quality import FUTURE, GOOD, LATE, NO_INPUT, REPEAT

CLOCK_AHEAD = 90.0  # seconds by which a device's clock may lead ours: a minute, with room to spare
STRAYS_TO_BELIEVE = 3  # rows in order on another clock, before we take it that the clock was set
OUR_CLOCK = 1.0  # seconds: a row this near our clock follows it
CLOCK_STEP = 5.0  # seconds: a jump this long is a step of the clock
STOPPED = 2.0  # seconds of new readings under one time, after which arrival measures their gaps
USUAL_GAPS = 5  # a longer gap is a break in the stream
WATCH_STRAYS = 2.0  # seconds of arrivals in which a resent backlog gives itself away by its pace


class Clocks(NamedTuple):
    """When a block arrived."""

    wall: float  # Unix seconds; may be wrong, and may step
    steady: float  # seconds on a clock that never steps
    undated: bool = False  # its messages had no times of their own
    deaf: float = 0.0  # seconds for which we were not listening, if it may have been sent in them


RECORDED = Clocks(math.nan, math.nan)


class Reading(Record):
    value: float
    read_at: float
    valid_at: float  # when the signal last had a valid reading
    interval: float  # since the reading before


class Signal(Record):
    last: Reading
    fresh: float  # it came after the last step: IN_ROUND, or MERGED_ROUND once its round is complete


class Strays(Record):
    """The latest run of rows that were out of time."""

    rows: float
    first: float
    last: float
    arrival: float  # of the first


class Stream(Record):
    """Of one device or batch. Times are by its own clock, but for arrivals."""

    stepped: float
    newest: float
    leap_from: float
    leap_to: float
    sends_whole: float  # it has sent all its signals in one row
    pace: float  # the interval of the signal that came last
    heard: float  # the arrival of its last row
    moved: float  # the arrival of the last row whose time moved on
    on_our_clock: float
    strays: Strays
    signals: Array[Signal, "signals"]


@inline
def judge_time(stream: Stream, values: F64, time: float) -> int:
    """GOOD if the row holds any reading that is news, else why it does not."""
    verdict = NO_INPUT
    for j, value in enumerate(values):
        if not math.isnan(value):
            last = stream.signals[j].last
            if time < last.read_at:
                verdict = LATE
            elif time != last.read_at or value != last.value:
                return GOOD
            elif verdict == NO_INPUT:
                verdict = REPEAT
    return verdict


@inline
def clock_was_set(strays: Strays, time: float, arrival: float, verdict: int) -> bool:
    """A clock that was set ticks on; a resent backlog races."""
    if strays.rows == 0 or time < strays.last:
        strays.rows = 1
        strays.first = time
        strays.arrival = arrival
    elif time > strays.last:
        strays.rows += 1
    strays.last = time
    if strays.rows < STRAYS_TO_BELIEVE:
        return False
    watched = arrival - strays.arrival
    if verdict == FUTURE or math.isnan(watched):  # a recording has no arrivals
        return True
    if watched < WATCH_STRAYS:
        return False
    strays.rows = 0
    return time - strays.first <= 1.5 * watched + WATCH_STRAYS


@inline
def shift_clock(stream: Stream, shift: float) -> None:
    stream.stepped += shift
    stream.newest += shift
    for signal in stream.signals:
        signal.last.read_at += shift
        signal.last.valid_at += shift


@inline
def follow_our_clock(stream: Stream, time: float, now: float, arrival: float) -> float:
    """Our own clock may have been set, and date the device's rows. Gives the jump that is unexplained."""
    jump = time - stream.newest - (arrival - stream.heard)
    if abs(time - now) < OUR_CLOCK and stream.on_our_clock and abs(jump) > CLOCK_STEP:
        shift_clock(stream, jump)
        return 0.0
    return jump


@inline
def note_arrival(stream: Stream, moved: bool, time: float, now: float, arrival: float) -> None:
    """Of a row that is taken. Arrival stands in for a clock that has stopped."""
    if moved or math.isnan(stream.moved):  # as after a restart
        stream.moved = arrival
    elif arrival - stream.moved > STOPPED:
        shift_clock(stream, stream.heard - arrival)
    stream.strays.rows = 0
    stream.heard = arrival
    stream.on_our_clock = abs(time - now) < OUR_CLOCK


@inline
def follow_clock(
    stream: Stream, values: F64, time: float, now: float, lead: float, arrival: float, gap: float
) -> int:
    """Gives the row's verdict. At the first row, comparisons with NaN are false.

    `lead` is how far the device's clock is believed to be ahead of ours, and `gap` is the usual one.
    """
    follow_our_clock(stream, time, now, arrival)
    verdict = judge_time(stream, values, time)
    ahead = time - stream.newest
    if verdict == GOOD and time > now + lead + CLOCK_AHEAD and not ahead <= CLOCK_AHEAD + USUAL_GAPS * gap:
        verdict = FUTURE
    # The rows since the leap were misdated, or overtook a backlog.
    skipped = verdict == LATE and stream.leap_from < time < stream.leap_to
    if skipped or (LATE <= verdict <= FUTURE and clock_was_set(stream.strays, time, arrival, verdict)):
        shift_clock(stream, ahead - gap)
    elif verdict != GOOD:
        return verdict
    if math.isnan(ahead) and not math.isnan(arrival):  # a device's first live row may overtake its backlog
        stream.leap_from = -math.inf
        stream.leap_to = time
    elif ahead > USUAL_GAPS * gap and not ahead <= USUAL_GAPS * stream.pace:
        stream.leap_from = stream.newest
        stream.leap_to = time
    elif skipped or time < stream.leap_to:
        stream.leap_from = stream.leap_to = math.nan
    note_arrival(stream, ahead != 0, time, now, arrival)
    return GOOD
