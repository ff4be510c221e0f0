"""Holds what a gateway announced against what the oracle calls for."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from support.histories.oracle import delivered, faults_of, noticed


@dataclass
class Occurrence:
    alarm: tuple[str, str]
    raised: float
    message: str
    cleared: float = math.inf


class Failure(NamedTuple):
    what: str
    alarm: tuple[str, str]
    detail: object


def judge(history, plant):
    """Gives the faults that had to be announced, and the failures."""
    poison = plant.witness.taken.get(plant.pager.poisonous)
    faults = list(faults_of(history, poison and poison.at))
    demanded = [fault for fault in faults if fault.due < history.length]
    occurrences = occurrences_in(plant.announced)
    return demanded, [
        *untold(demanded, occurrences),
        *uncalled_for(faults, occurrences, history.length),
        *undelivered(history, plant, occurrences),
    ]


def occurrences_in(changes):
    found = {}
    for change in changes:
        if change.state == "active":
            found.setdefault(
                change.occurrence, Occurrence((change.device, change.name), change.at, change.message)
            )
        else:
            found[change.occurrence].cleared = min(found[change.occurrence].cleared, change.at)
    return list(found.values())


def stands(occurrences, start, end):
    """Whether one or another of them stood all that time."""
    for it in occurrences:
        if it.raised <= start < it.cleared:
            start = it.cleared
            if start >= end:
                return True
    return False


def untold(faults, occurrences):
    """Each fault needs an occurrence of its own, unless it came while the alarm stood."""
    unused = list(occurrences)
    for fault in sorted(faults, key=lambda it: it.due):
        own = [it for it in occurrences if it.alarm in fault.alarms]
        fresh = [it for it in own if it in unused and fault.begins <= it.raised <= fault.due]
        if fresh:
            unused.remove(fresh[0])
        elif not any(stands(own, time, time) for time in (fault.happened, fault.begins, fault.due)):
            yield Failure("not announced in time", fault.alarms[0], fault)
            continue
        if fault.due < fault.ends and not stands(own, fault.due, fault.ends):
            yield Failure("cleared while its fault stood", fault.alarms[0], fault)


def uncalled_for(faults, occurrences, length):
    """Each occurrence needs a fault of its own, and may not outlast all that call for it."""
    left = defaultdict(int, {n: fault.times for n, fault in enumerate(faults)})
    for it in occurrences:
        own = [n for n, fault in enumerate(faults) if it.alarm in fault.alarms]
        causes = [n for n in own if faults[n].begins <= it.raised <= faults[n].over]
        unused = [n for n in causes if left[n]]
        if not unused:
            yield Failure(
                "announced twice" if any(faults[n].times for n in causes) else "false alarm", it.alarm, it
            )
            continue
        left[min(unused, key=lambda n: (faults[n].alarms[0] != it.alarm, faults[n].over))] -= 1
        end = min(it.cleared, length)
        if not any(faults[n].begins <= end <= faults[n].over for n in own):
            yield Failure("outlasted its fault", it.alarm, it)


def undelivered(history, plant, occurrences):
    """The pager gets all that the witness does, and `sink-down` stands while it is kept waiting."""
    sink_down = [it for it in occurrences if it.alarm == ("pager", "sink-down")]
    for change in plant.announced:
        if change.id == plant.pager.poisonous:
            continue
        came = plant.pager.taken[change.id].at if change.id in plant.pager.taken else history.length
        if came > delivered(history, change.at):
            yield Failure("not delivered", (change.device, change.name), change.at)
        due = noticed(history, change.at)
        if came > due and not stands(sink_down, due, due):
            yield Failure("held up in silence", (change.device, change.name), change.at)
