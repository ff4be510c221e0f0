"""For senders of changes only, silence means that nothing has changed. This says so in their place."""

from dataclasses import dataclass, field

from tuyere.block import MAX_DEVICES
from tuyere.delivery import Record
from tuyere.errors import PayloadError

MAX_HELD = 200_000  # readings
QUIET = 0.9  # seconds of silence before a tick repeats a device's readings
INSTANT = 1e-6


@dataclass(slots=True)
class Standing:
    fields: dict[str, object] = field(default_factory=dict)
    time: float = -1.0  # of its last record, which may be on the sender's clock
    given: float = 0.0  # when we gave that record
    until: float = 0.0


class Held:
    def __init__(self) -> None:
        self._devices: dict[str | None, Standing] = {}
        self._room = MAX_HELD

    def complete(self, change: Record, lasts: float, now: float) -> Record:
        """The change, with all that stands beside it, dated after the last record of its device."""
        standing = self._devices.get(change.device) or Standing()
        new = len(change.fields.keys() - standing.fields.keys()) if len(change.fields) > self._room else 0
        if new > self._room or (not standing.fields and len(self._devices) >= MAX_DEVICES):
            raise PayloadError("too-many-devices")
        self._devices[change.device] = standing
        self._room += len(standing.fields)
        if now > standing.until:
            standing.fields.clear()
        standing.fields.update(change.fields)
        self._room -= len(standing.fields)
        time = change.time
        if time is None or time <= standing.time:
            time = max(now, standing.time + INSTANT) if standing.time < now + 90 else now
        standing.time, standing.given, standing.until = time, now, now + lasts
        return Record(change.device, time, standing.fields.copy())

    def repeat(self, now: float) -> list[Record]:
        records = []
        for device, standing in list(self._devices.items()):
            if now > standing.until or all(value is None for value in standing.fields.values()):
                self._room += len(self._devices.pop(device).fields)
            elif abs(now - standing.given) >= QUIET:
                standing.time, standing.given = max(now, standing.time + now - standing.given), now
                records.append(Record(device, standing.time, standing.fields.copy()))
        return records
