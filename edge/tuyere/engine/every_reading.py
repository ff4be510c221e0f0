"""The aligner of limits and plant states, for which every reading is a step, whatever its time.

A reading that is no older than its signal's last is the present. An older one is LATE, and its caller gives
it to a second pipeline, which takes any order. So a backlog is judged, but cannot undo the present.

Each step also has a `clock`, by which delays run. It follows the readings' own times, less the steps of the
clock that dated them. Undated readings that were held up arrive in a bunch, and for those it runs at the pace
at which their signal usually comes.
"""

import math
from typing import Any

import numpy as np

from tuyere.block import Floats, Indices
from tuyere.engine.aligner import (
    BUNCHED,
    UNPACED_GAP,
    StreamAligner,
    advance,
    blank_stream,
    holds_of,
    take_readings,
    write_inputs,
)
from tuyere.engine.clocks import (
    CLOCK_AHEAD,
    CLOCK_STEP,
    OUR_CLOCK,
    STOPPED,
    USUAL_GAPS,
    WATCH_STRAYS,
    Clocks,
    Stream,
    clock_was_set,
    follow_our_clock,
    judge_time,
    note_arrival,
    shift_clock,
)
from tuyere.kernels import F64, I8, I32, Array, BoundKernel, Record, inline, kernel
from tuyere.model import Model
from tuyere.quality import GOOD, LATE, MERGED, MISSING, NO_INPUT
from tuyere.stages.steps import Step

CALENDAR = 1e9  # seconds: an earlier time is counted from the device's start, and begins again at each
LEAST_BREAK = 1.0  # seconds; shorter gaps are blurred by the way that messages are read
LEARNING_ROWS = 8  # the span of a pace's averages
ROWS_TO_KNOW_PACE = 3
LONGEST_WAIT = 30.0  # seconds, for the rest of a round of messages


class Pace(Record):
    """Of one signal's readings."""

    usual: float  # interval
    spread: float  # the mean departure from that
    rows: float
    regular: float  # it comes at a steady pace, as against when it changes
    heard: float  # the arrival of its last reading
    unlearnt: float  # the last interval, until the next reading shows that it was no hold-up; NaN if it was
    backlog_clock: float  # of the last reading, if the last break was a hold-up
    backlog_ends: float
    before: float  # the value before the last


class Timeline(Record):
    stream: Stream
    clock: float  # of the newest reading
    stepped_clock: float
    in_step: float  # its last reading came as long after the one before as its time says
    stopped: float  # its clock has, so its readings are as good as undated
    wait: float  # for the rest of the round that has begun
    news: float  # a signal that is judged with others has reported, and may not do so again
    paces: Array[Pace, "signals"]


class Rules(Record):
    longest_gap: float  # beyond which a break in the whole stream adds nothing to a signal's age
    joint: int  # its signals are judged together, so a step waits for the rest of a round
    any_order: int


@inline
def is_late(stream: Stream, values: F64, time: float) -> bool:
    late = False
    for j, value in enumerate(values):
        late = late or (time < stream.signals[j].last.read_at and not math.isnan(value))
    return late


@inline
def date_row(
    own: Timeline,
    any_order: int,
    values: F64,
    time: float,
    now: float,
    arrival: float,
    undated: int,
    deaf: float,
) -> int:
    """Gives the row's verdict, having moved what is remembered to any new clock."""
    stream = own.stream
    jump = follow_our_clock(stream, time, now, arrival)
    ahead = time - stream.newest
    verdict = LATE if is_late(stream, values, time) else judge_time(stream, values, time)
    backwards = stream.strays.rows
    if verdict == LATE and any_order:  # the start of another backlog, unless this one comes newest first
        shift_clock(stream, 2 * ahead if backwards else ahead)
    elif verdict == LATE:
        resending = backwards and arrival - stream.strays.arrival < WATCH_STRAYS
        timely = now - deaf - CLOCK_STEP < time < now + CLOCK_STEP
        put_right = stream.newest > now + CLOCK_AHEAD and timely and not resending
        if not (undated or time < CALENDAR or put_right or clock_was_set(stream.strays, time, arrival, LATE)):
            return LATE
        shift_clock(stream, ahead if math.isnan(jump) else jump)
    elif verdict != GOOD:
        return verdict
    elif (own.in_step and jump > CLOCK_STEP) or (stream.on_our_clock and jump > CLOCK_AHEAD):
        shift_clock(stream, jump)  # nothing comes sooner than a live reading, so its clock has leapt ahead
    own.stopped = ahead == 0 and (own.stopped != 0 or arrival - stream.moved > STOPPED)
    if ahead != 0:
        own.in_step = abs(jump) < min(ahead / 4, OUR_CLOCK) and not any_order
    note_arrival(stream, ahead != 0, time, now, arrival)
    stream.strays.rows = any_order and verdict == LATE
    return GOOD


@inline
def learn_pace(pace: Pace, interval: float) -> None:
    if pace.rows:
        interval = min(interval, max(USUAL_GAPS * pace.usual, LEAST_BREAK))
        pace.spread += (abs(interval - pace.usual) - pace.spread) / pace.rows
    pace.rows = min(pace.rows + 1, LEARNING_ROWS)
    pace.usual += (interval - pace.usual) / pace.rows
    pace.regular = pace.rows >= ROWS_TO_KNOW_PACE and (
        pace.spread < pace.usual / 2 or pace.usual < LEAST_BREAK
    )


@inline
def held_up_clock(pace: Pace, interval: float, clock: float, undated: int, deaf: float) -> float:
    """The clock of a reading that was held up, else minus infinity. `clock` is by its time."""
    if undated and interval < (min(BUNCHED, pace.usual / 2) if pace.regular else BUNCHED):
        if pace.regular and (deaf or pace.backlog_clock < pace.backlog_ends):
            pace.unlearnt = math.nan
            pace.backlog_clock += pace.usual
            return pace.backlog_clock
        if deaf:
            pace.unlearnt = math.nan
            return -math.inf
    if pace.unlearnt >= 0:
        learn_pace(pace, pace.unlearnt)
    pace.unlearnt = -1.0 if deaf else interval  # a break that was ours says nothing of its pace
    pace.backlog_clock = clock - interval + pace.usual
    pace.backlog_ends = clock + interval if interval > max(2 * pace.usual, LEAST_BREAK) else -math.inf
    return -math.inf


@inline
def clock_of(own: Timeline, joint: int, values: F64, time: float, undated: int, deaf: float) -> float:
    ahead = time - own.stream.newest
    if math.isnan(own.clock + ahead):
        own.clock = time
        return time
    clock = own.clock + (max(ahead, 0.0) if joint else ahead)
    held_up = -math.inf
    for j, pace in enumerate(own.paces):
        interval = time - own.stream.signals[j].last.read_at
        if not math.isnan(values[j] + interval):
            if pace.regular and math.isnan(pace.unlearnt) and interval >= min(BUNCHED, pace.usual / 2):
                # A backlog has ended. What it leaves of the break before it was a gap, and no level's.
                own.clock = clock = min(clock, pace.backlog_clock + interval)
            held_up = max(held_up, held_up_clock(pace, interval, clock, undated, deaf))
    own.clock = max(own.clock, clock, held_up)
    return clock if held_up == -math.inf else held_up


@inline
def note_readings(own: Timeline, joint: int, values: F64, arrival: float) -> None:
    for j, pace in enumerate(own.paces):
        if not math.isnan(values[j]):
            pace.heard = arrival
            pace.before = own.stream.signals[j].last.value
            if joint and not pace.regular:
                own.news = 1


@inline
def keeps_pace(own: Timeline, values: F64) -> bool:
    regular = False
    for j, pace in enumerate(own.paces):
        regular = regular or (pace.regular != 0 and not math.isnan(values[j]))
    return regular


@inline
def ends_round(own: Timeline, time: float, undated: int, none_is_due: bool) -> bool:
    """Whether the signals that have not come since the last step are none that come with this reading."""
    stream = own.stream
    bunched = undated and stream.pace < BUNCHED  # then their times say nothing
    for j, signal in enumerate(stream.signals):
        apart = abs(signal.last.read_at - (time - stream.pace))  # from this one, the last time
        companion = own.paces[j].regular != 0 if bunched else apart < min(stream.pace / 2, LEAST_BREAK)
        if companion and not (signal.fresh or stream.sends_whole):
            return False
    return bunched or none_is_due


@inline
def wait_for_round(own: Timeline) -> float:
    """Only signals that keep a pace are waited for long. Changes are, as if they were sent together."""
    come = to_come = math.inf
    for j, pace in enumerate(own.paces):
        if pace.regular and pace.spread < pace.usual / 4:
            if own.stream.signals[j].fresh:
                come = min(come, pace.usual)
            else:
                to_come = pace.usual
    return min(come / 2, LONGEST_WAIT) if come + to_come < math.inf else LEAST_BREAK


@inline
def is_waiting(stream: Stream, values: F64, for_any: bool) -> bool:
    """Whether a reading has made no step yet: any, or one that these values would replace."""
    waiting = False
    for j, signal in enumerate(stream.signals):
        waiting = waiting or (signal.fresh != 0 and (for_any or not math.isnan(values[j])))
    return waiting


@inline
def write_step(
    own: Timeline, hold: F64, time: float, clock: float, step: Step, inputs: F64, ages: F64
) -> None:
    quality = write_inputs(own.stream, hold, False, True, inputs, ages)
    step.quality = MISSING  # which optional signals alone would never make it
    for signal in own.stream.signals:
        if math.isfinite(signal.last.value):
            step.quality = quality
    step.time = time
    step.clock = clock
    gap = clock - own.stepped_clock
    step.gap = gap if gap >= 0 else 0.0
    own.stepped_clock = clock
    own.stream.stepped = own.stream.newest


@kernel
def take_every_reading(
    rules: Rules,
    hold: Array[F64, "signals"],
    state: Array[Timeline, "slots"],
    now: float,
    arrival: float,
    undated: int,
    deaf: float,
    device: Array[I32, "given"],
    slot: Array[I32, "given"],
    time: Array[F64, "given"],
    values: Array[F64, "given signals"],
    verdicts: Array[I8, "given"],
    steps: Array[Step, "rows"],
    inputs: Array[F64, "rows signals"],
    ages: Array[F64, "rows signals"],
) -> int:
    """Gives the number of steps. A blank row ends the wait for the rest of a round."""
    count = 0
    for row, when in enumerate(time):
        own = state[slot[row]]
        stream = own.stream
        first = count
        resumed = math.isnan(stream.heard)  # from a checkpoint, after which valid readings may have come
        verdict = date_row(own, rules.any_order, values[row], when, now, arrival, undated, deaf)
        blank = verdict == NO_INPUT
        # News of its own signal, but another has newer: it is both late and part of the present.
        overtaken = (
            rules.joint and not rules.any_order and verdict == GOOD and when < stream.newest - LEAST_BREAK
        )
        if overtaken or verdict == LATE:  # the present is judged first
            ends_wait = stream.stepped < stream.newest and is_waiting(stream, values[row], True)
        else:
            round_is_over = blank or when - stream.newest > own.wait
            ends_wait = (blank or verdict == GOOD) and is_waiting(stream, values[row], round_is_over)
        if rules.joint and ends_wait:
            write_step(own, hold, stream.newest, own.clock, steps[count], inputs[count], ages[count])
            count += 1
        if verdict == GOOD:
            untimed = int(undated or own.stopped)
            clock = clock_of(own, rules.joint, values[row], when, untimed, deaf)
            note_readings(own, rules.joint, values[row], arrival)
            advance(stream, when, 0.0 if resumed else rules.longest_gap)
            complete = take_readings(stream, hold, -1, values[row], when)
            if rules.joint:
                complete = ends_round(own, when, untimed, complete)
            # In a backlog, changes that were hours apart look like one round.
            kept_change = untimed and deaf and not keeps_pace(own, values[row])
            if (complete or kept_change) and not overtaken:
                write_step(own, hold, when, clock, steps[count], inputs[count], ages[count])
                count += 1
            else:
                verdict = LATE if overtaken else MERGED
                own.wait = wait_for_round(own)
            if kept_change:  # nothing shows that it did not stand for the whole outage
                own.clock += deaf
        verdicts[row] = GOOD if count > first and verdict != LATE else verdict
        for made in range(first, count):
            steps[made].row = row
            steps[made].device = device[row]
            steps[made].slot = slot[row]
    return count


class EveryReading(StreamAligner):
    any_order = False

    def _bind(self, model: Model) -> BoundKernel:
        hold = holds_of(model)
        self.joint = np.count_nonzero(hold) > 1
        self.steps_per_row = 2 if self.joint else 1
        self.initial_state = np.zeros(Timeline.layout.cells({"signals": self._signals}))
        own = Timeline.view(self.initial_state, signals=self._signals)
        own.stream = Stream.view(blank_stream(self._signals), signals=self._signals)
        own.clock = own.stepped_clock = own.paces.unlearnt = own.paces.heard = own.paces.before = np.nan
        self._news = Timeline.layout.offset("news", {"signals": self._signals})
        timing = model.timing
        patience = (timing.silence or 0.0) / (1 if timing.firm_silence else USUAL_GAPS)
        rules = Rules.pack(longest_gap=max(UNPACED_GAP, patience), joint=self.joint, any_order=self.any_order)
        return take_every_reading.bind(rules=rules, hold=hold)

    def _memory(self, clocks: Clocks) -> tuple[Any, ...]:
        return self.state.rows, *clocks

    @property
    def timelines(self) -> Any:
        return Timeline.view(self.state.rows[: self._opened], signals=self._signals)

    def resume(self, device: int, slot: int) -> None:
        super().resume(device, slot)
        self.timelines[slot].paces.heard = np.nan

    def take_news(self) -> list[int]:
        """The devices that have had `news` since the last call."""
        news = self.state.rows[:, self._news]
        devices: list[int] = np.flatnonzero(news).tolist()
        news[devices] = 0
        return devices

    def overdue(self, steady: float) -> Indices:
        """The devices that have waited long enough for the rest of a round."""
        streams = self.streams
        waited = ~(steady - streams.heard < self.timelines.wait)
        return np.flatnonzero(waited & streams.signals.fresh.any(axis=1)).astype(np.int32)

    def widened(self, checkpoint: Floats) -> Floats:
        """It had the batch and the stream, and then at once the stages' states."""
        stream = Stream.layout.cells({"signals": self._signals})
        return np.insert(checkpoint, min(1 + stream, len(checkpoint)), self.initial_state[stream:])


class AnyOrder(EveryReading):
    any_order = True
