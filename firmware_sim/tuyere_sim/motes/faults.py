"""What happens to motes. Each fault changes some rows of a trace in place."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from tuyere.block import Floats
from tuyere_sim.motes.sensors import DAY, HOUR, SENSORS, Trace

AMBIENT = ("temperature", "humidity", "light")
LINKS_CROSSED = 3  # by one walker: those of neighbouring motes, one after another
DEAD_VOLTS = 2.1
BROWNOUT_VOLTS = 2.3


class Event(NamedTuple):
    kind: str
    mote: int
    signal: str | None  # None: the whole mote
    row: int  # counted in the mote's own readings
    rows: int


def spike(trace: Trace, signal: str, rows: slice, random: Generator) -> None:
    sign = 1 if signal == "light" else random.choice([-1, 1])
    trace.readings[signal][rows] += sign * random.uniform(3, 6) * SENSORS[signal].swing


def drift(trace: Trace, signal: str, rows: slice, random: Generator) -> None:
    sign = 1 if signal == "light" else random.choice([-1, 1])
    trace.readings[signal][rows] += sign * random.uniform(2, 4) * SENSORS[signal].swing * _ramp(rows)


def stuck(trace: Trace, signal: str, rows: slice, random: Generator) -> None:
    trace.readings[signal][rows] = trace.readings[signal][rows.start]


def dying_battery(trace: Trace, signal: str, rows: slice, random: Generator) -> None:
    """The voltage sags ever faster and temperatures go wild. Then the mote is silent until a new cell."""
    volts = trace.readings["battery"][rows]
    volts -= (volts[0] - DEAD_VOLTS) * (_ramp(rows) / 0.8) ** 3
    trace.readings["temperature"][rows] += 300 * np.maximum(BROWNOUT_VOLTS - volts, 0)
    trace.heard[rows] &= volts > DEAD_VOLTS


def walker(trace: Trace, signal: str, rows: slice, random: Generator) -> None:
    """A body shadows the link and stirs its echoes."""
    rssi = trace.readings["rssi"][rows]
    rssi += random.normal(-random.uniform(6, 12), 3.5, len(rssi))


def outage(trace: Trace, signal: str, rows: slice, random: Generator) -> None:
    trace.heard[rows] = False


def wrong_clock(trace: Trace, signal: str, rows: slice, random: Generator) -> None:
    trace.clock_error[rows] = random.choice([-HOUR, HOUR, -365 * DAY])


def reboot(trace: Trace, signal: str, rows: slice, random: Generator) -> None:
    """A digital thermometer's first answer after power-up is its reset value."""
    trace.readings["temperature"][rows] = 85.0
    trace.rebooted[rows] = True


def _ramp(rows: slice) -> Floats:
    return np.linspace(0, 1, rows.stop - rows.start + 1)[1:]


class Fault(NamedTuple):
    apply: Callable[[Trace, str, slice, Generator], None]
    signals: Sequence[str | None]
    rows: tuple[int, int]  # the fewest and the most readings that it lasts


FAULTS = {
    "spike": Fault(spike, AMBIENT, (1, 3)),
    "drift": Fault(drift, AMBIENT, (90, 240)),
    "stuck": Fault(stuck, AMBIENT, (60, 180)),
    "battery": Fault(dying_battery, ["battery"], (120, 300)),
    "walker": Fault(walker, ["rssi"], (6, 20)),
    "outage": Fault(outage, [None], (15, 60)),
    "clock": Fault(wrong_clock, [None], (20, 90)),
    "reboot": Fault(reboot, ["temperature"], (1, 1)),
}


def draw_events(count: int, kinds: Sequence[str], motes: int, rows: range, random: Generator) -> list[Event]:
    """Up to `count` faults within `rows`. One that would overlap another of the same mote is left out."""
    events = []
    busy = np.zeros((motes, rows.stop), bool)
    for _ in range(count if rows else 0):
        kind = kinds[int(random.integers(len(kinds)))]
        fault = FAULTS[kind]
        first = int(random.integers(motes))
        signal = fault.signals[int(random.integers(len(fault.signals)))]
        length = min(int(random.integers(*fault.rows, endpoint=True)), len(rows))
        row = int(random.integers(rows.start, rows.stop - length, endpoint=True))
        for mote in range(first, min(first + (LINKS_CROSSED if kind == "walker" else 1), motes)):
            if row + length <= rows.stop and not busy[mote, row : row + length].any():
                busy[mote, row : row + length] = True
                events.append(Event(kind, mote, signal, row, length))
            row += length // 2
    return events
