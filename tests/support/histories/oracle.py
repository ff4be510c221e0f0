"""Which alarms a history calls for, and by when. It knows the manual and the plant, but not the agent."""

import math
from itertools import groupby, pairwise
from typing import NamedTuple

from support.histories.allowances import (
    CATCH_UP,
    DETECTOR_MEMORY,
    DETECTOR_ROWS,
    GRACE,
    HELD,
    MARGIN,
    NEW_CLOCK_ROWS,
    NEW_CLOCK_SECONDS,
    PACE_ERROR,
    PACE_ROWS,
    POISON,
    RETRY,
    ROUND,
    SLOW_UPLOAD,
    TICK,
    TOGETHER,
    UPLOAD,
    WARM_UP,
)  # fmt: skip
from support.histories.history import KINDS, TRAINED, TRAINED_PACE

# What the manual gives as defaults.
LIMIT_PATIENCE = 900.0
SLOW_GAPS = 5
DETECTOR_PATIENCE = 30.0
FULL_TABLE = 600.0

NEVER = math.inf


class Fault(NamedTuple):
    kind: str
    alarms: list[tuple[str, str]]  # the device and name of each that would tell of it
    begins: float  # no alarm can come before
    due: float  # one must have come by then; NEVER, if it is too marginal to demand
    ends: float = NEVER  # it must stand until then
    over: float = NEVER  # and must have cleared by then
    times: int = 1  # that it may be announced
    happened: float = NEVER  # an alarm that stood at that time has told of it


def faults_of(history, poisoned_at):
    for device in history.devices:
        for inside, after in excursions(device):
            yield (of_detector if device.kind == "pump" else of_limit)(history, device, inside, after)
        if device.pace:
            yield from silences(history, device)
    yield from unwatched(history)
    yield from outages(history, poisoned_at)


# Deadlines


def undisturbed(time, seconds, troubles):
    """The first moment from `time` on, before which there have been this many seconds without a trouble."""
    time = max(time, seconds)
    for trouble in sorted(troubles, key=lambda it: it.start):
        if trouble.start <= time < trouble.end + seconds:
            time = trouble.end + seconds
    return time


def soon(history, time):
    """By when the agent has acted on what was so at this time."""
    return undisturbed(time + TICK, CATCH_UP, history.of("stop", "kill", "broker outage"))


def after_listening(history, time, seconds):
    troubles = history.of("stop", "kill", "broker outage", "push", "rollback")
    return undisturbed(time + seconds + 2 * TICK, seconds + CATCH_UP, troubles)


# What a device's readings can show


def first_heard(readings):
    return min((it.heard[0] for it in readings), default=NEVER)


def is_live(reading):
    return bool(reading.heard) and reading.heard[-1] < reading.taken + TICK


def clock_steps(readings):
    """Each reading whose clock was set, or had stopped, since the one before; and by how much."""
    dated = [(a, b) for a, b in pairwise(readings) if a.stamp is not None]
    steps = [(b, b.stamp - a.stamp - (b.taken - a.taken), a.stamp == b.stamp) for a, b in dated]
    return [
        (reading, 0 if stopped else step) for reading, step, stopped in steps if stopped or abs(step) > MARGIN
    ]


def believed(device, reading):
    """When it is known for the present, and not for an old one: later, if its clock has been set back."""
    backwards = [
        it.taken for it, step in clock_steps(device.readings) if it.taken <= reading.taken and step < 0
    ]
    if not backwards:
        return reading.heard[-1]
    rows = NEW_CLOCK_ROWS + int(NEW_CLOCK_SECONDS / (device.pace or NEVER))
    since = [it for it in device.readings if it.taken >= backwards[-1] and is_live(it) and not it.garbled]
    return max(reading.heard[-1], since[rows - 1].taken if len(since) >= rows else NEVER)


def first_believed(device, readings):
    return next((it.heard[-1] for it in readings if believed(device, it) == it.heard[-1]), NEVER)


def duration(history, device, inside, after):
    """The least and the most for which an excursion may fairly be taken to have lasted."""
    if not after:
        return NEVER, NEVER
    first = inside[0]
    span = [*inside, after[0]]
    lasted = after[0].taken - first.taken
    by_arrival = max(it.taken if is_live(it) else 0 for it in span) - first.heard[-1]
    most = max(lasted, first_believed(device, after) - first_heard(inside))
    before = [it for it in device.readings if it.taken < first.taken and it.is_valid]
    lately = [*before[-NEW_CLOCK_ROWS:], *inside]
    steps = [step for _, step in clock_steps(span)]
    if first.stamp is not None and 0 not in steps:
        told_from_a_gap = device.pace and all(map(is_live, lately + span)) and not clock_steps(lately)
        if max(steps, default=0) > 0 and not told_from_a_gap:
            most = NEVER
        return by_arrival if steps else lasted, most
    if all(map(is_live, span)) and soon(history, first.taken) <= first.taken + TICK:
        return lasted, most
    # It was held up, and has no times or only that of a stopped clock.
    known = [it for it in before if is_live(it) and it.stamp == after[0].stamp]
    if len(known) < (PACE_ROWS if device.pace else 2 * bool(steps)) or first.taken < 0:
        return by_arrival, NEVER
    if not device.pace:  # only the broker's outage shows how long a change may have been held up
        return lasted if all(it.published == it.taken for it in span) else by_arrival, NEVER
    by_pace = min(lasted, (len(inside) - 1) * device.pace)
    return by_pace * (1 - PACE_ERROR), max(most, (lasted + device.pace) * (1 + PACE_ERROR))


def clock_lost(history, start, end):
    """The end of any downtime between these, in which the gateway's clock was set."""
    down = [it for it in history.of("stop", "kill") if start <= it.end and it.start <= end]
    return max(
        (
            it.end
            for it in down
            for step in history.of("clock step")
            if it.start - TICK <= step.start <= it.end
        ),
        default=0,
    )


# Faults


def excursions(device):
    """Each run of readings that break the device's rule, and all those after it that say either way."""
    kind = KINDS[device.kind]
    levels = dict(kind.sound[0])
    judged = []
    for reading in device.readings:
        if reading.heard and not reading.garbled:
            levels |= reading.values
            known = {signal: level for signal, level in levels.items() if level is not None}
            possible = {bool(kind.is_broken(guess | known)) for guess in (*kind.sound, kind.faulty)}
            if len(possible) == 1:
                judged.append((reading, *possible))
    runs = [(broken, [it for it, _ in run]) for broken, run in groupby(judged, lambda it: it[1])]
    for n, (broken, inside) in enumerate(runs):
        if broken:
            yield inside, [reading for _, run in runs[n + 1 :] for reading in run]


def of_limit(history, device, inside, after):
    delay = history.on_delay[device.kind]
    first = inside[0]
    span = inside + after[:1]
    least, most = duration(history, device, inside, after)
    if restarted := clock_lost(history, first.taken, first.heard[-1] + delay):
        least, most = min(least, first_heard(after) - restarted) * all(map(is_live, after[:1])), NEVER
    at_once = not delay and not (device.kind == "oven" and after and after[0].taken - first.taken <= TOGETHER)
    owed = at_once or least > delay + MARGIN
    overtaken = any(first_heard(span[n:] + after) < it.heard[0] for n, it in enumerate(span))
    judged = max(first.heard[-1], restarted)
    wait = 0
    if device.split and device.kind != "tank":
        wait = min(max((device.pace or 0) / 2, TOGETHER), ROUND)
        judged = soon(history, judged + wait)
    upload = overtaken * (
        SLOW_UPLOAD if device.retains or any(it.resent for it in device.readings) else UPLOAD
    )
    wait += TICK * bool(wait) + upload
    last = NEVER
    if after:
        last = max(first_believed(device, after), *(it.heard[-1] for it in span))
        last = max(last, 0 if owed else first.resent or 0)
    repeated = first.stamp is None and any(it.heard[1:] for it in inside)
    return Fault(
        f"{device.kind} excursion",
        [(device.name, KINDS[device.kind].alarm)],
        begins=first_heard(inside),
        due=soon(history, judged + delay + upload) if owed else NEVER,
        ends=first_heard(after) if is_live(first) or believed(device, first) == first.heard[-1] else 0,
        over=soon(history, last + history.off_delay[device.kind] + wait),
        times=0 if most < delay - MARGIN else 1 + repeated + overtaken,
        happened=first.taken + delay,
    )


def of_detector(history, device, inside, after):
    first = inside[0]
    around = [it for it in device.readings if abs(it.taken - first.taken) < NEW_CLOCK_ROWS * TRAINED_PACE]
    enough = DETECTOR_ROWS + int(2 * NEW_CLOCK_SECONDS / device.pace) * bool(clock_steps(around))
    blind = [it for it in device.readings if it.taken >= first.taken and not it.is_valid]
    ends = first_heard(after + blind)
    owed = (
        len(inside) >= enough
        and inside[enough - 1].heard[0] <= ends
        and all(it.is_valid for it in inside[:enough])
    )
    lately = [it for it in device.readings if 0 < first.taken - it.taken < DETECTOR_MEMORY]
    if not is_live(first) and any(KINDS["pump"].is_broken(it.values) for it in lately if it.is_valid):
        owed = False  # the last one's alarm may have stood, and cleared, within one backlog
    memory = after[: int(DETECTOR_MEMORY / device.pace)]
    over = soon(history, max(it.heard[-1] for it in memory)) if after[len(memory) :] else NEVER
    over = undisturbed(over, HELD, history.of("push", "rollback", "stop", "kill"))
    killed = any(first.taken <= it.end and it.start <= over for it in history.of("kill"))
    return Fault(
        "pump excursion",
        [(device.name, "anomaly")],
        begins=first_heard(inside),
        due=soon(history, inside[enough - 1].heard[-1] + TRAINED_PACE) if owed else NEVER,
        ends=ends,
        over=over,
        times=1 + (killed or first_heard(blind) < over),
    )


def silences(history, device):
    """Each stretch in which no whole, valid reading was heard."""
    least = most = DETECTOR_PATIENCE if device.kind == "pump" else history.stale_after or LIMIT_PATIENCE
    if not history.stale_after:
        most = max(most, SLOW_GAPS * device.pace * (1 + PACE_ERROR))
    heard = [it for it in device.readings if it.heard]
    known = first_heard(
        third
        for first, third in zip(heard, heard[2:], strict=False)
        if not any(
            first.heard[0] <= it.start <= third.heard[-1] + CATCH_UP for it in history.of("stop", "kill")
        )
    )
    alarms = [] if device.twins else [(device.name, "stale")]
    if any(it.twins for it in history.devices):
        alarms.append(("gw", "many-stale"))
    valid = sorted((it for it in heard if it.is_valid), key=lambda it: it.heard[0])
    for before, after in pairwise([None, *valid, None]):
        start, again, taken = (before.heard[0], before.heard[-1], before.taken) if before else (0, 0, 0)
        end, next_taken = (after.heard[0], after.taken) if after else (NEVER, NEVER)
        deaf = max(overlap(history.of(*it), start, end) for it in (["stop", "kill"], ["broker outage"]))
        bad = [it for it in heard if taken < it.taken < next_taken and not it.is_valid]
        seemed = max(next_taken - taken, end - start) if bad else end - start - deaf
        seemed += deaf * bool(clock_steps(bad))
        if seemed > least - MARGIN:
            rows = (
                3 * max(device.pace, TRAINED_PACE) if bad else 0
            )  # a signal is missed at its device's next rows
            repeats = [b for a, b in pairwise(bad) if a.stamp is not None and a.stamp == b.stamp]
            due = after_listening(
                history, max(again, known, first_heard(repeats) if repeats else 0), most + rows
            )
            unheard = [("gw", "unheard-devices")] if device.name in TRAINED and not start else []
            kind = "flood" if device.twins else "invalid readings" if bad else "silence"
            yield Fault(
                kind,
                alarms + unheard,
                start,
                due if due < end else NEVER,
                end,
                soon(history, believed(device, after) + rows) if after else NEVER,
            )


def overlap(troubles, start, end):
    return sum(max(0, min(it.end, end) - max(it.start, start)) for it in troubles)


def unwatched(history):
    def never_heard(kind, name, patience):
        first = first_heard(it for it in history.devices[0].readings if it.heard)
        return Fault(kind, [("gw", name)], patience, after_listening(history, first, patience))

    names = {device.name for device in history.devices}
    if history.of("misspelt rule"):
        yield never_heard("misspelt rule", "unheard-signals", history.stale_after or LIMIT_PATIENCE)
    if history.of("absent device"):
        yield never_heard("absent device", "unheard-devices", history.stale_after or LIMIT_PATIENCE)
    if history.has("pump") and TRAINED.keys() - names:
        yield never_heard("absent device", "unheard-devices", DETECTOR_PATIENCE)
    if "pump-far" in names:
        yield Fault("unlike newcomer", [("pump-far", "suspect-baseline")], 0, WARM_UP)
    for it in history.of("strays"):
        came = undisturbed(it.start, 0, history.of("stop", "kill", "broker outage"))
        due = after_listening(history, came, GRACE + TICK)
        if due > came + GRACE + 3 * TICK and history.of("stop", "kill"):
            due = NEVER  # a restart forgets strays, and has room again
        yield Fault("full table", [("gw", "too-many-devices")], it.start, due, it.start + FULL_TABLE)


def outages(history, poisoned_at):
    down = history.of("stop", "kill")
    for it in history.of("broker outage"):
        if it.end - it.start > GRACE - TICK:
            due = noticed(history, it.start)
            due = due if due < it.end else NEVER
            yield Fault(it.kind, [("broker", "source-down")], it.start, due, it.end, soon(history, it.end))
    # A webhook is known to be down only once there is something to post, so `verdict.py` demands that.
    for it in history.of("pager outage"):
        over = undisturbed(it.end + RETRY + 2 * TICK, RETRY + 2 * TICK, down)
        yield Fault(it.kind, [("pager", "sink-down")], it.start, NEVER, it.end, over)
    if poisoned_at is not None:
        due = delivered(history, poisoned_at)
        yield Fault("poisonous message", [("pager", "alarm-lost")], poisoned_at, due)
        yield Fault("poisonous message", [("pager", "sink-down")], poisoned_at, NEVER, poisoned_at, due)


def noticed(history, time):
    """By when trouble with the broker or a webhook is an alarm."""
    return undisturbed(time + GRACE + 2 * TICK, GRACE + 2 * TICK, history.of("stop", "kill"))


def delivered(history, time):
    """By when the pager has a change, or it has been given up."""
    outages = history.of("pager outage")
    patience = TICK + RETRY * len(outages) + sum(POISON[it.detail] for it in history.of("poison"))
    return undisturbed(time + patience, patience, history.of("stop", "kill") + outages)
