"""What each host did lately, in a sliding window and in fixed memory.

A host has sums for the current window and for the one before, which counts for the share of it that is still
within reach. Different destinations and ports are estimated by linear counting, from bitmaps of hashes.
"""

import math
from typing import Annotated

from msgspec import Meta

from tuyere.kernels import F64, I32, Array, Record, inline, kernel
from tuyere.model import StageSpec
from tuyere.stages import Stage, StageSettings, Step, stage_spec

CLOCK_SET = 3600.0  # seconds; logs are out of order by minutes, so a longer step back is a clock being set
LONGEST_GAP = 3600.0
DESTINATIONS, PORTS = range(2)  # the bitmaps
WORDS = 8
WORD_BITS = 32
BITS = WORDS * WORD_BITS


class FlowColumns(Record):
    """Where each stands in a row, or -1 if the flows lack it."""

    destination: I32
    destination_port: I32
    packets_back: I32
    bytes_out: I32


class WindowSums(Record):
    flows: float
    unanswered: float
    sent: float
    marked: Array[F64, 2]  # how many bits of each bitmap are set
    bitmaps: Array[F64, 2, WORDS]


class Call(Record):
    peer: float  # a destination and port
    time: float


class Host(Record):
    clock: float
    current: WindowSums
    previous: WindowSums
    marked_in_both: Array[F64, 2]
    latest: Array[Call, 8]


class RecentCounts(Record):
    host_flows: float
    host_unanswered: float
    host_bytes: float
    host_destinations: float
    host_ports: float
    repeat_gap: float  # since the host last called this peer


@inline
def advance(clock: float, time: float) -> float:
    """A host's clock after a flow. A flow that is logged late counts as happening now."""
    return clock if clock - CLOCK_SET < time < clock else time


@inline
def hash_of(flow: F64, column: int) -> int:
    """31 well-mixed bits. No product reaches 2**63, so Python and machine code agree."""
    if column < 0:
        return 0
    mixed = int(abs(flow[column]) % 2147483647.0) if math.isfinite(flow[column]) else 0
    mixed = ((mixed ^ (mixed >> 15)) * 0x2C1B3C6D + 1) & 0x7FFFFFFF
    mixed = ((mixed ^ (mixed >> 12)) * 0x297A2D39) & 0x7FFFFFFF
    return mixed ^ (mixed >> 15)


@inline
def count_different(host: Host, which: int, hashed: int, fading: float) -> float:
    """Mark a value in a bitmap, and estimate from the bits that are set how many different ones came."""
    word = hashed % BITS // WORD_BITS
    bit = 1 << (hashed % WORD_BITS)
    if not int(host.current.bitmaps[which, word]) & bit:
        host.current.bitmaps[which, word] += bit
        host.current.marked[which] += 1
        if int(host.previous.bitmaps[which, word]) & bit:
            host.marked_in_both[which] += 1
    marked = host.current.marked[which] + fading * (host.previous.marked[which] - host.marked_in_both[which])
    return -BITS * math.log(1 - min(marked, BITS - 0.5) / BITS)


@inline
def repeat_gap(host: Host, peer: int) -> float:
    oldest = host.latest[0]
    for call in host.latest:
        if call.peer == peer:
            gap = host.clock - call.time
            call.time = host.clock
            return gap if 0 <= gap < LONGEST_GAP else LONGEST_GAP
        if call.time < oldest.time:
            oldest = call
    oldest.peer = peer
    oldest.time = host.clock
    return LONGEST_GAP


@kernel
def count_hosts(
    window: float,
    columns: FlowColumns,
    empty: WindowSums,
    state: Array[Host, "slots"],
    steps: Array[Step, "rows"],
    values: Array[F64, "rows width"],
    out: Array[RecentCounts, "rows"],
) -> None:
    for row, step in enumerate(steps):
        host = state[step.slot]
        flow = values[row]
        clock = advance(host.clock, step.time)
        number = clock // window
        passed = number - host.clock // window
        host.clock = clock
        if passed != 0:
            host.previous = host.current if passed == 1 else empty
            host.current = empty
            host.marked_in_both[DESTINATIONS] = host.marked_in_both[PORTS] = 0.0
        host.current.flows += 1
        if columns.packets_back >= 0 and flow[columns.packets_back] == 0:
            host.current.unanswered += 1
        if columns.bytes_out >= 0 and flow[columns.bytes_out] > 0:
            host.current.sent += flow[columns.bytes_out]
        fading = 1 - (clock / window - number)
        destination = hash_of(flow, columns.destination)
        port = hash_of(flow, columns.destination_port)
        counts = out[row]
        counts.host_flows = host.current.flows + fading * host.previous.flows
        counts.host_unanswered = host.current.unanswered + fading * host.previous.unanswered
        counts.host_bytes = host.current.sent + fading * host.previous.sent
        counts.host_destinations = count_different(host, DESTINATIONS, destination, fading)
        counts.host_ports = count_different(host, PORTS, port, fading)
        counts.repeat_gap = repeat_gap(host, 3 * (destination + 1) + port + 1)


class HostCountsSettings(StageSettings):
    window: Annotated[float, Meta(ge=1, le=86_400)]  # seconds


class HostCounts(Stage):
    settings: HostCountsSettings

    def load(self) -> None:
        self.bind(count_hosts, empty=WindowSums.pack())
        self.indices("columns", None, below=self.in_width, least=-1)


def host_counts_spec(window: float, **columns: int) -> StageSpec:
    """`columns` are those of `FlowColumns`."""
    return stage_spec("host_counts", HostCountsSettings(window), columns=FlowColumns.pack(**columns))
