"""Past alarms: each change, and the readings around the time that it was raised."""

import zlib
from collections import OrderedDict, defaultdict

import msgspec

from tuyere.alarms import Alarm, Key
from tuyere.engine.history import Readings
from tuyere.store.database import Database

MAX_OCCURRENCES = 10_000
MAX_READINGS_BYTES = 20 * 2**20
MAX_CHANGES = 100  # of one occurrence: the first, and the latest
SAME_TIME = 1e-3  # seconds

_decode = msgspec.msgpack.Decoder(list[Alarm]).decode


class Journal:
    """Occurrences are numbered in order. The oldest lose their readings first, then their place."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._numbers = OrderedDict((name.decode(), int(key)) for key, name in database.items("occurrences"))
        self._next = next(reversed(self._numbers.values()), 0) + 1
        self._readings = OrderedDict(database.sizes("readings"))
        self._bytes = sum(self._readings.values())
        self._spans: dict[Key, dict[str, tuple[float, float]]] | None = None  # by occurrence, once asked for

    def __contains__(self, occurrence: object) -> bool:
        return occurrence in self._numbers

    def add(self, alarm: Alarm) -> None:
        if alarm.occurrence not in self._numbers:
            self._numbers[alarm.occurrence] = self._next
            self._database.put("occurrences", self._next, alarm.occurrence.encode())
            self._next += 1
        first, *later = [*self.changes(alarm.occurrence), alarm]
        changes = msgspec.msgpack.encode([first, *later[1 - MAX_CHANGES :]])
        self._database.put("journal", self._numbers[alarm.occurrence], changes)
        self._note_span([first, *later])
        if len(self._numbers) > MAX_OCCURRENCES:
            if self._spans is not None:
                for change in self.changes(next(iter(self._numbers)))[:1]:
                    self._spans[change.key].pop(change.occurrence, None)
            _, oldest = self._numbers.popitem(last=False)
            self._bytes -= self._readings.pop(oldest, 0)
            for shelf in ("occurrences", "journal", "readings"):
                self._database.delete(shelf, oldest)

    def covers(self, key: Key, time: float) -> bool:
        """Whether the alarm is known to have stood at that time."""
        if self._spans is None:
            self._spans = defaultdict(dict)
            for occurrence in self._numbers:
                self._note_span(self.changes(occurrence))
        return any(start - SAME_TIME <= time <= end + SAME_TIME for start, end in self._spans[key].values())

    def _note_span(self, changes: list[Alarm]) -> None:
        if self._spans is not None and changes:
            first = changes[0]
            end = next((change.time for change in changes if not change.on), first.raised)
            self._spans[first.key][first.occurrence] = first.raised, max(end, first.raised)

    def add_readings(self, occurrence: str, readings: Readings) -> None:
        if number := self._numbers.get(occurrence):
            content = zlib.compress(msgspec.json.encode(readings), 1)
            self._bytes += len(content) - self._readings.get(number, 0)
            self._readings[number] = len(content)
            self._database.put("readings", number, content)
        while self._bytes > MAX_READINGS_BYTES:
            oldest, size = self._readings.popitem(last=False)
            self._bytes -= size
            self._database.delete("readings", oldest)

    def changes(self, occurrence: str) -> list[Alarm]:
        content = self._database.get("journal", self._numbers.get(occurrence, 0))
        return _decode(content) if content else []

    def readings(self, occurrence: str) -> Readings | None:
        content = self._database.get("readings", self._numbers.get(occurrence, 0))
        return msgspec.json.decode(zlib.decompress(content), type=Readings) if content else None

    def latest(self, count: int, skip: int) -> list[Alarm]:
        """The last change of each occurrence, newest first."""
        names = list(reversed(self._numbers))[skip : skip + count]
        return [changes[-1] for name in names if (changes := self.changes(name))]
