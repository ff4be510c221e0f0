"""Messages wait here until every sink has them: at least once, and in order."""

from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

import msgspec

from tuyere.store.database import ALL_LOST, Database

Kind = Literal["alarms", "values"]

CHUNK = 256  # values are written together, which spares an SD card
MEMORY_LIMIT = 8 * 2**20  # of messages, while they cannot be written
ALARM_LOST = "alarm-lost"  # its own loss is no further one, or it could never be acknowledged


class Message(NamedTuple):
    topic: str  # under `tuyere/NAME/`
    payload: bytes  # JSON
    retain: bool = False

    @property
    def tells_of_loss(self) -> bool:
        return self.topic.split("/")[2:4] == ["gateway", ALARM_LOST]

    @property
    def change(self) -> str:
        """Which change of which alarm it is, in words."""
        try:
            body = msgspec.json.decode(self.payload, type=dict)
            signal = " {signal}" if body.get("signal") else ""
            return ("{name}" + signal + " of {device} ({state} at {time})").format_map(body)
        except (msgspec.DecodeError, KeyError):
            return self.topic

    def given_up(self, why: str) -> str:
        """A line for `losses`."""
        return f"{self.change} was given up: {why}"


class Chunk(NamedTuple):
    last: int  # the number of its last message, which is its key
    size: int


_decode = msgspec.msgpack.Decoder(list[Message]).decode


class Lane:
    """Messages of one kind, numbered from 1. The newest are loose in memory; older ones are in chunks."""

    def __init__(self, database: Database, kind: Kind, unreadable: Callable[["Lane"], None]) -> None:
        self.kind = kind
        self._unreadable = unreadable
        self._database = database
        self._chunks = deque(Chunk(*row) for row in database.sizes(kind))
        self._loose: list[Message] = []
        self.size = sum(chunk.size for chunk in self._chunks)
        self.written = self.size  # how much of that is on disk, whatever becomes of further commits
        self.last = self._chunks[-1].last if self._chunks else 0
        self.readers: dict[str, Reader] = {}  # by the key that its place is stored under
        self._open: tuple[int, list[Message]] = (0, [])

    def add(self, message: Message) -> None:
        self._loose.append(message)
        self.last += 1
        if self.kind == "alarms" or len(self._loose) >= 8 * CHUNK:
            self.spill()

    def spill(self) -> None:
        """Write the loose messages that some sink still lacks."""
        self.discard_delivered()
        while self._loose:
            content = msgspec.msgpack.encode(self._loose[:CHUNK])
            del self._loose[:CHUNK]
            last = self.last - len(self._loose)
            self._database.put(self.kind, last, content, urgent=self.kind == "alarms")
            self._chunks.append(Chunk(last, len(content)))
            self.size += len(content)

    def after(self, number: int, limit: int) -> list[tuple[int, Message]]:
        """The next messages there are. Some may have been dropped, so their numbers can jump."""
        last = self.last
        messages = self._loose
        if self._chunks and number < self._chunks[-1].last:
            chunk = self._chunks[bisect_right(self._chunks, number, key=lambda chunk: chunk.last)]
            last = chunk.last
            messages = self._read(last)
            if not messages:
                self._forget(chunk)
                self._unreadable(self)
                return self.after(number, limit)
        skip = max(0, number - (last - len(messages)))
        return list(enumerate(messages[skip : skip + limit], last - len(messages) + skip + 1))

    def _read(self, last: int) -> list[Message]:
        if self._open[0] != last:
            try:
                self._open = last, _decode(self._database.get(self.kind, last) or b"")
            except msgspec.DecodeError:
                return []
        return self._open[1]

    @property
    def delivered(self) -> int:
        return min((reader.delivered for reader in self.readers.values()), default=self.last)

    @property
    def waiting(self) -> int:
        return self.last - self.delivered

    def discard_delivered(self) -> None:
        delivered = self.delivered
        while self._chunks and self._chunks[0].last <= delivered:
            self._discard_oldest()
        del self._loose[: max(0, delivered - (self.last - len(self._loose)))]

    def drop_oldest(self) -> list[Message]:
        """Gives the messages that some sink will now never get."""
        last = self._chunks[0].last
        lacking = last - self.delivered
        lost = self._read(last)[-lacking:] if lacking > 0 else []
        self._discard_oldest()
        for reader in self.readers.values():
            reader.done(last)
        return lost

    def _discard_oldest(self) -> None:
        self._database.delete(self.kind, self._chunks[0].last, urgent=self.kind == "alarms")
        self._forget(self._chunks[0])

    def _forget(self, chunk: Chunk) -> None:
        self._chunks.remove(chunk)
        self.size -= chunk.size
        self.written = max(0, self.written - chunk.size)


class Reader:
    """One sink's place in a lane."""

    def __init__(self, lane: Lane, delivered: int) -> None:
        self.lane = lane
        self.delivered = self.taken = self.kept = delivered

    @property
    def pending(self) -> bool:
        return self.taken < self.lane.last

    def take(self, limit: int) -> list[tuple[int, Message]]:
        messages = self.lane.after(self.taken, limit) if self.pending and limit > 0 else []
        if messages:
            self.taken = messages[-1][0]
        elif limit > 0 and self.delivered == self.taken:
            self.done(self.lane.last)  # what was left is unreadable
        return messages

    def waiting(self) -> Iterator[Message]:
        number = self.delivered
        while messages := self.lane.after(number, 10_000):
            number = messages[-1][0]
            yield from (message for _, message in messages)

    def done(self, number: int) -> None:
        """All up to this message has arrived."""
        self.delivered = max(self.delivered, number)
        self.taken = max(self.taken, number)

    def rewind(self) -> None:
        self.taken = self.delivered


class Outbox:
    """Alarms are written at once. Values are written only if a sink is still without them after a while."""

    def __init__(self, database: Database, limit: int, drops: Counter[str]) -> None:
        self.alarms = Lane(database, "alarms", self._unreadable)
        self.values = Lane(database, "values", self._unreadable)
        self._lanes = {"alarms": self.alarms, "values": self.values}
        self._database = database
        self._limit = limit
        self._drops = drops
        self._values_due = 0
        self.losses: deque[str] = deque(maxlen=100)  # of alarms given up; the loop raises `alarm-lost`
        if database.loss == ALL_LOST:
            self.losses.append(ALL_LOST)

    @property
    def waiting(self) -> dict[str, int]:
        return {kind: lane.waiting for kind, lane in self._lanes.items()}

    def reader(self, sink: str, kind: Kind) -> Reader:
        lane = self._lanes[kind]
        key = f"{kind}/{sink}"
        delivered = int(self._database.get("delivered", key) or 0)
        # Numbers go on from where they were, even if the lane has been empty since.
        lane.last = max(lane.last, delivered)
        first = lane.after(delivered, 1)
        lane.readers[key] = Reader(lane, first[0][0] - 1 if first else lane.last)
        return lane.readers[key]

    def add(self, kind: Kind, messages: Iterable[Message]) -> None:
        """Past the limit, the oldest values are given up before any alarm."""
        lane = self._lanes[kind]
        for message in messages:
            lane.add(message)
        if not self._database.problem:
            lane.written = lane.size
        while why := self._overflow():
            lane = self.values if self.values.size else self.alarms
            if lost := lane.drop_oldest():
                self._drops[f"outbox-full-{lane.kind}"] += len(lost)
                if lane is self.alarms and not lost[-1].tells_of_loss:
                    count = self._drops["outbox-full-alarms"]
                    self.losses.append(f"{lost[-1].given_up(why)}; {count:,} lost since the start")

    def _overflow(self) -> str | None:
        size = self.alarms.size + self.values.size
        if size > self._limit:
            return "the outbox is full"
        if size - self.alarms.written - self.values.written > MEMORY_LIMIT and self._database.problem:
            return "the outbox cannot be written, and memory holds no more"
        return None

    def _unreadable(self, lane: Lane) -> None:
        self._drops[f"outbox-unreadable-{lane.kind}"] += 1
        if lane.kind == "alarms":
            self.losses.append("an undelivered alarm was given up: the state file does not give it back")

    def tidy(self, spill: bool) -> None:
        """Forget what has arrived. With `spill`, write the values that have waited since the last spill."""
        on_disk = [lane for lane in self._lanes.values() if lane.size]
        if spill:
            if self.values.delivered < self._values_due:
                self.values.spill()
            self._values_due = self.values.last
        for lane in on_disk:
            for key, reader in lane.readers.items():
                if reader.kept != reader.delivered:
                    reader.kept = reader.delivered
                    self._database.put("delivered", key, b"%d" % reader.delivered, lane.kind == "alarms")
        self.alarms.discard_delivered()
        self.values.discard_delivered()
