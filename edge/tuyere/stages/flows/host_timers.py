"""Calls that a host makes on a timer, as a beacon does.

A peer is a destination and port. Each host has a few places for peers that are not `known`, and a new one
displaces the least regular. A call on time lengthens its peer's run, and the host's longest run is written.
"""

import math
from typing import Annotated

from msgspec import Meta

from tuyere.block import Floats
from tuyere.kernels import F64, I32, Array, Record, inline, kernel
from tuyere.model import StageSpec
from tuyere.stages import Stage, StageSettings, Step, stage_spec
from tuyere.stages.binary_search import index_of

SAME_CALL = 1.0  # seconds; flows closer together are one call
LONGEST_GAP = 3600.0
JITTER = 0.3  # of the usual gap. One in five random calls falls within it...
MISS = 2.0  # ...so one that does not takes more from the run than those add
OVERDUE = 4.0  # usual gaps, after which a run is over
LATE = 75.0  # seconds; a shorter gap counts as this for that purpose, since logs are out of order by minutes
WEIGHT = 0.25  # of the newest gap in the usual one


class PeerColumns(Record):
    destination: I32
    port: I32


class RunOfCalls(Record):
    calls: float
    gap: float  # the usual one, an EWMA
    port: float


class Timer(Record):
    run: RunOfCalls
    peer: float
    last: float  # when it was called


@inline
def peer_of(destination: F64, port: F64) -> F64:
    return destination + 2.0**32 * port


@inline
def restart(run: RunOfCalls) -> None:
    run.calls = 1.0
    run.gap = 0.0


@inline
def add_call(timer: Timer, time: float) -> None:
    run = timer.run
    gap = time - timer.last
    if abs(gap) > LONGEST_GAP:
        restart(run)
    elif gap >= SAME_CALL:
        on_time = abs(gap - run.gap) <= JITTER * run.gap
        run.calls = run.calls + 1 if on_time else max(run.calls - MISS, 2.0)
        run.gap = run.gap + WEIGHT * (min(gap, 2 * run.gap) - run.gap) if run.calls > 2 else gap
    elif gap < 0:  # logged late
        return
    timer.last = time


@kernel
def time_calls(
    columns: PeerColumns,
    known: Array[F64, "known"],  # sorted
    state: Array[Timer, "slots peers"],
    steps: Array[Step, "rows"],
    values: Array[F64, "rows width"],
    out: Array[RunOfCalls, "rows"],
) -> None:
    for row, step in enumerate(steps):
        timers = state[step.slot]
        now = step.time
        peer = peer_of(values[row, columns.destination], values[row, columns.port])
        own = weakest = longest = timers[0]
        for timer in timers:
            if timer.run.calls > 1 and abs(now - timer.last) > OVERDUE * max(timer.run.gap, LATE):
                restart(timer.run)
            if timer.peer == peer:
                own = timer
            if (timer.run.calls, timer.last) < (weakest.run.calls, weakest.last):
                weakest = timer
            if timer.run.calls > longest.run.calls:
                longest = timer
        if own.peer == peer:
            add_call(own, now)
        elif math.isfinite(peer) and index_of(peer, known, 0, len(known)) < 0:
            own = weakest
            restart(own.run)
            own.run.port = values[row, columns.port]
            own.peer = peer
            own.last = now
        out[row] = own.run if own.run.calls > longest.run.calls else longest.run


class HostTimersSettings(StageSettings):
    peers: Annotated[int, Meta(ge=1, le=256)]  # that are followed for each host


class HostTimers(Stage):
    settings: HostTimersSettings

    def load(self) -> None:
        self.bind(time_calls, {"peers": self.settings.peers})
        self.indices("columns", None, below=self.in_width)


def host_timers_spec(destination: int, port: int, known: Floats, peers: int) -> StageSpec:
    columns = PeerColumns.pack(destination=destination, port=port)
    return stage_spec("host_timers", HostTimersSettings(peers), columns=columns, known=known)
