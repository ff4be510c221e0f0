"""The last readings of devices that report by exception, whose silence means that nothing has changed.

Each change is completed with the readings that stand beside it, and a quiet device's row is repeated.
"""

import math
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field

from tuyere.engine.clocks import CLOCK_AHEAD
from tuyere.formats.timestamps import INSTANT

MAX_HELD = 200_000  # readings
MAX_ASIDE = 50_000
QUIET = 0.9  # seconds of silence before a tick repeats a device's readings


@dataclass(slots=True)
class LastRow:
    fields: dict[str, object] = field(default_factory=dict)
    time: float = -1.0  # of its last row, which may be on the sender's clock
    given: float = 0.0  # when we gave that row
    heard: float = 0.0
    lasts: float = 0.0


class LastValues:
    def __init__(self) -> None:
        self._devices: dict[str, LastRow] = {}
        self._room = MAX_HELD
        self._aside: dict[tuple[str, str], object] = {}  # by device and name

    def set_aside(self, device: str, fields: Mapping[str, object], wanted: Container[str]) -> None:
        """Keep the readings that no model wants: a later one may, and their sender will not repeat them."""
        for name, value in fields.items():
            if value is None:
                self._aside.pop((device, name), None)
            elif name not in wanted and (len(self._aside) < MAX_ASIDE or (device, name) in self._aside):
                self._aside[device, name] = value

    def want(self, wanted: Container[str]) -> None:
        for device, last in self._devices.items():
            if last.lasts == math.inf:
                self.set_aside(device, last.fields, wanted)
            last.fields = {name: value for name, value in last.fields.items() if name in wanted}
        for device, name in [key for key in self._aside if key[1] in wanted]:
            last = self._devices.setdefault(device, LastRow(lasts=math.inf))
            last.fields[name] = self._aside.pop((device, name))
        self._room = MAX_HELD - sum(len(last.fields) for last in self._devices.values())

    def complete(
        self, device: str, time: float | None, fields: Mapping[str, object], lasts: float, now: float
    ) -> tuple[float, dict[str, object]]:
        """A change, with all that stands beside it, dated after the last row of its device."""
        last = self._devices.get(device) or LastRow()
        self._room += len(last.fields)
        row = {**last.fields, **fields} if now - last.heard <= last.lasts else dict(fields)
        # With no room, the new readings are still given, though they are not repeated.
        last.fields = (
            row if len(row) <= self._room else {name: row[name] for name in last.fields if name in row}
        )
        self._room -= len(last.fields)
        if last.fields:
            self._devices[device] = last
        if time is None or not last.time < time < now + CLOCK_AHEAD:
            time = max(now, last.time + INSTANT) if last.time < now + CLOCK_AHEAD else now
        last.time = time
        last.given = last.heard = now
        last.lasts = lasts
        return time, row

    def names(self) -> Iterator[tuple[str, str]]:
        """The device and the signal of each reading that is held or set aside."""
        yield from self._aside
        yield from ((device, name) for device, last in self._devices.items() for name in last.fields)

    def heard_from(self, device: str, lasts: float | None, now: float) -> None:
        """It sent nothing that is wanted, but may have said anew how long its readings last."""
        if (last := self._devices.get(device)) and now - last.heard <= last.lasts:
            last.heard = now
            last.lasts = last.lasts if lasts is None else lasts

    def repeat(self, now: float) -> list[tuple[str, float, dict[str, object]]]:
        rows = []
        for device, last in list(self._devices.items()):
            ended = all(value is None for value in last.fields.values())
            if ended or now - last.heard >= last.lasts:
                self._room += len(self._devices.pop(device).fields)
            elif abs(now - last.given) >= QUIET:
                last.time = max(now, last.time + now - last.given)
                last.given = now
                rows.append((device, last.time, last.fields.copy()))
        return rows
