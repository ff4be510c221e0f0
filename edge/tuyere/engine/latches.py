"""Delay and deadband: turns levels into conditions that are on or off.

A model's own rule switches at a row that bears it out. A *timed* rule, such as a limit, takes a level to
stand until the next, so its delay also runs out before a row that says otherwise, or with no row at all.
"""

import math

from tuyere.kernels import F64, I8, I32, Array, Record, inline, kernel
from tuyere.quality import NOT_RUNNING
from tuyere.stages import Step


class Threshold(Record):
    sign: float  # levels are multiplied by it, so that higher is always worse
    limit: float
    clear: float
    on_delay: float
    off_delay: float
    on_rows: float
    off_rows: float
    needs_level: int
    column: int
    timer: int  # its place among the timers, or -1
    edition: int  # the column that changes when there is news, or -1
    counts: int  # 1 if it puts its device in alarm, else 0


class Latch(Record):
    on: float
    rows: float  # for which the level has said otherwise
    seconds: float
    peak: float  # its worst level
    edition: float  # that was last told; NaN after a restart


class Timer(Record):
    """Of a timed condition. It means something only while the latch counts `rows`."""

    began: float  # by the steps' clock
    due: float  # by the steady clock; infinite if no delay is running
    level: float  # the last
    time: float  # at which the delay runs out, by the readings' own times


class Switching(Record):
    step: float
    condition: float  # -1 if none switched, but a timer started or stopped
    time: float
    level: float
    is_news: float  # it did not switch
    latch: Latch


@inline
def says_otherwise(threshold: Threshold, held: Latch, level: float) -> bool:
    return level <= threshold.clear if held.on else level > threshold.limit


@inline
def delay_of(threshold: Threshold, held: Latch) -> float:
    return threshold.off_delay if held.on else threshold.on_delay


@inline
def is_due(threshold: Threshold, held: Latch, level: float, step: Step, longest_gap: float) -> bool:
    """Take in a level. True if the condition should now switch."""
    on = held.on != 0
    delay = delay_of(threshold, held)
    # A break in the stream shows little about how long a level lasted.
    passed = step.gap if step.gap <= longest_gap else min(step.gap, delay / 2)
    if math.isnan(level):
        if step.quality == NOT_RUNNING or threshold.needs_level:
            held.rows = 0
            return on
        if held.rows:  # no reading is no evidence either way, but time passes
            held.seconds += passed
        return False
    if on and level > held.peak:
        held.peak = level
    if not says_otherwise(threshold, held, level):
        held.rows = 0
        return False
    held.seconds = held.seconds + passed if held.rows else 0.0
    held.rows += 1
    return held.rows >= (threshold.off_rows if on else threshold.on_rows) and held.seconds >= delay - 1e-4


@inline
def ran_out_before(threshold: Threshold, held: Latch, timer: Timer, level: float, step: Step) -> bool:
    """Count the time up to a step. True if the delay ran out in it, and the step would end the count."""
    if not held.rows:
        return False
    if math.isnan(step.clock):
        held.seconds += step.gap
    elif not math.isnan(level):  # else the step may be another signal's, with another clock
        timer.began = min(timer.began, step.clock)
        held.seconds = step.clock - timer.began
    ends = not (math.isnan(level) or says_otherwise(threshold, held, level))
    return ends and held.seconds > delay_of(threshold, held) + 1e-4


@inline
def is_due_in_time(
    threshold: Threshold, held: Latch, timer: Timer, level: float, step: Step, arrival: float
) -> bool:
    if math.isnan(level):
        if step.quality == NOT_RUNNING or threshold.needs_level:
            held.rows = 0
            return held.on != 0
        return False
    if not says_otherwise(threshold, held, level):
        held.rows = 0
        return False
    if not held.rows:
        held.seconds = 0.0
        timer.began = step.clock
        timer.due = math.inf
    held.rows += 1
    left = delay_of(threshold, held) - held.seconds
    timer.level = level
    timer.time = step.time + left
    if arrival + left < timer.due:
        timer.due = arrival + left
    return left <= 1e-4


@inline
def note(held: Latch, time: float, level: float, row: int, condition: int, found: Switching) -> None:
    found.step = row
    found.condition = condition
    found.time = time
    found.level = level
    found.is_news = True
    found.latch = held


@inline
def switch(held: Latch, time: float, level: float, row: int, condition: int, found: Switching) -> int:
    """Gives the change in the number of conditions that are on."""
    held.on = not held.on
    held.rows = 0
    if held.on:
        held.peak = level
    note(held, time, level, row, condition, found)
    found.is_news = False
    return 1 if held.on else -1


@kernel
def latch(
    thresholds: Array[Threshold, "conditions"],
    longest_gap: float,
    arrival: float,
    state: Array[Latch, "devices conditions"],
    timers: Array[Timer, "devices timed"],
    standing: Array[I32, "devices"],
    steps: Array[Step, "rows"],
    table: Array[F64, "rows width"],
    alarm: Array[I8, "rows"],
    switchings: Array[Switching, "room"],
) -> int:
    """Gives the number of switchings. `standing` counts each device's conditions that are on."""
    count = 0
    for row, step in enumerate(steps):
        device = step.device
        retimed = False
        for condition, threshold in enumerate(thresholds):
            held = state[device, condition]
            level = table[row, threshold.column] * threshold.sign
            counted = held.rows != 0
            if not (counted or held.on or level > threshold.limit):
                continue
            if threshold.timer < 0:
                due = is_due(threshold, held, level, step, longest_gap)
            else:
                timer = timers[device, threshold.timer]
                if ran_out_before(threshold, held, timer, level, step):
                    held.seconds = delay_of(threshold, held)
                    time = min(timer.time, step.time)
                    turn = switch(held, time, timer.level, row, condition, switchings[count])
                    standing[device] += threshold.counts * turn
                    count += 1
                    retimed = True
                due = is_due_in_time(threshold, held, timer, level, step, arrival)
            if due:
                turn = switch(held, step.time, level, row, condition, switchings[count])
                standing[device] += threshold.counts * turn
                count += 1
            if held.on and threshold.edition >= 0:
                edition = table[row, threshold.edition]
                if not due and abs(edition - held.edition) > 0:
                    note(held, step.time, level, row, condition, switchings[count])
                    count += 1
                held.edition = edition
            if threshold.timer >= 0:
                retimed = retimed or counted != (held.rows != 0)
                if not held.rows:
                    timers[device, threshold.timer].due = math.inf
        if retimed:
            switchings[count].step = row
            switchings[count].condition = -1
            count += 1
        if standing[device]:
            alarm[row] = 1
    return count
