"""For senders of changes only, silence means that nothing has changed. This says so in their place."""

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass, field

from tuyere.engine.clocks import CLOCK_AHEAD
from tuyere.errors import PayloadError
from tuyere.formats.clock import INSTANT

MAX_HELD = 200_000  # readings
MAX_ASIDE = 50_000
QUIET = 0.9  # seconds of silence before a tick repeats a device's readings


@dataclass(slots=True)
class Standing:
    fields: dict[str, object] = field(default_factory=dict)
    time: float = -1.0  # of its last row, which may be on the sender's clock
    given: float = 0.0  # when we gave that row
    heard: float = 0.0
    lasts: float = 0.0


class Held:
    def __init__(self) -> None:
        self._devices: dict[str, Standing] = {}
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
        for device, standing in self._devices.items():
            unwanted = {
                name: standing.fields.pop(name) for name in list(standing.fields) if name not in wanted
            }
            if standing.lasts == math.inf:
                self.set_aside(device, unwanted, wanted)
        for device, name in [key for key in self._aside if key[1] in wanted]:
            standing = self._devices.setdefault(device, Standing(lasts=math.inf))
            standing.fields[name] = self._aside.pop((device, name))
        self._room = MAX_HELD - sum(len(standing.fields) for standing in self._devices.values())

    def complete(
        self, device: str, time: float | None, fields: Mapping[str, object], lasts: float, now: float
    ) -> tuple[float, dict[str, object]]:
        """A change, with all that stands beside it, dated after the last row of its device."""
        standing = self._devices.get(device) or Standing()
        if len(fields) > self._room and len(fields.keys() - standing.fields.keys()) > self._room:
            raise PayloadError("too-many-fields")
        self._devices[device] = standing
        self._room += len(standing.fields)
        if now - standing.heard > standing.lasts:
            standing.fields.clear()
        standing.fields.update(fields)
        self._room -= len(standing.fields)
        if time is None or not standing.time < time < now + CLOCK_AHEAD:
            time = max(now, standing.time + INSTANT) if standing.time < now + CLOCK_AHEAD else now
        standing.time, standing.given, standing.heard, standing.lasts = time, now, now, lasts
        return time, standing.fields.copy()

    def heard_from(self, device: str, now: float) -> None:
        if (standing := self._devices.get(device)) and now - standing.heard <= standing.lasts:
            standing.heard = now

    def repeat(self, now: float) -> list[tuple[str, float, dict[str, object]]]:
        rows = []
        for device, standing in list(self._devices.items()):
            ended = all(value is None for value in standing.fields.values())
            if ended or now - standing.heard > standing.lasts:
                self._room += len(self._devices.pop(device).fields)
            elif abs(now - standing.given) >= QUIET:
                standing.time, standing.given = max(now, standing.time + now - standing.given), now
                rows.append((device, standing.time, standing.fields.copy()))
        return rows
