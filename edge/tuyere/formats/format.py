"""What every format is, and what it is told of its source."""

import logging
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any, Self

from tuyere.block import Block, Devices
from tuyere.delivery import Delivery, DeviceRecord
from tuyere.errors import PayloadError
from tuyere.formats.settings import FormatSettings
from tuyere.formats.timestamps import read_stamp
from tuyere.formats.topics import Topic
from tuyere.formats.unread import ADVICE
from tuyere.model import Input

log = logging.getLogger(__name__)

MAX_PAYLOAD = 2**20  # bytes
MAX_FIELDS = 10_000  # of a record
MAX_RECORDS = 10_000  # of a message

TIME_FIELDS = ("time", "timestamp", "ts", "datetime", "Time", "Timestamp", "DateTime", "last_seen")
DEVICE_FIELDS = ("device", "device_id", "deviceId", "Device")
LOOSE_DEVICE_FIELDS = ("node", "node_id", "mote", "mote_id", "sensor_id", "id", "ID")

Reading = tuple[float | None, str, object]  # time, signal, value


@dataclass
class Context:
    source: str
    filters: Sequence[str] = ()  # of MQTT topics; empty for lines
    devices: Devices = field(default_factory=Devices)
    drops: Counter[str] = field(default_factory=Counter)
    zone: tzinfo | None = None  # of times without an offset; None is the machine's
    publish: Callable[[str, bytes], None] | None = None
    to_log: set[str] = field(default_factory=set)  # the reasons for a drop that the log has yet to explain

    def count(self, reason: str) -> None:
        self.drops[reason] += 1
        if reason in self.to_log:
            self.to_log.remove(reason)
            log.warning("source %s: %s", self.source, ADVICE[reason])


class DevicePayloadError(PayloadError):
    """Of a message that could be read as far as its device's name."""

    def __init__(self, reason: str, device: str | None) -> None:
        super().__init__(reason)
        self.device = device


class ChangeRecord(DeviceRecord):
    """A record from a sender of changes only. Its readings stand until it says otherwise."""

    __slots__ = ()
    lasts = math.inf  # seconds of silence after which the sender no longer counts as alive


def changes(device: str | None, readings: list[Reading]) -> list[DeviceRecord]:
    """What was reported together is one change, dated by its newest part, unless a signal comes twice."""
    records: list[DeviceRecord] = []
    fields: dict[str, object] = {}
    newest = None
    for time, name, value in sorted(readings, key=lambda reading: reading[0] or 0):
        if name in fields:
            records.append(ChangeRecord(device, newest, fields))
            fields = {}
        fields[name] = value
        newest = time
    return [*records, ChangeRecord(device, newest, fields)]


class Format(ABC):
    """Made anew whenever its source connects. Without `inputs`, every field is wanted."""

    def __init__(self, settings: FormatSettings, inputs: Sequence[Input], context: Context) -> None:
        self.settings = settings
        self.inputs = inputs
        self.context = context
        self.name = settings.format  # of what was read last
        self.headers: dict[str, Sequence[str]] = {}  # of CSV, by topic
        self.wanted = {signal.name for signal in inputs}
        if settings.gather or settings.layout:  # these put names in front of a payload's own
            self.wanted |= {name[i + 1 :] for name in self.wanted for i, c in enumerate(name) if c == "/"}
        usual = DEVICE_FIELDS if context.filters else DEVICE_FIELDS + LOOSE_DEVICE_FIELDS
        by_topic = any("+" in pattern or "#" in pattern for pattern in context.filters)
        self.device_fields = self._fields(settings.device_field, () if by_topic else usual)
        self.time_fields = self._fields(settings.time_field, TIME_FIELDS)
        self.prepare()

    def prepare(self) -> None:  # noqa: B027
        """Set up whatever else the format needs."""

    @abstractmethod
    def read(self, topic: Topic, payload: bytes, now: float) -> list[DeviceRecord]:
        """One message's records; none for a header. Raises PayloadError, and nothing else."""

    def read_all(self, delivery: Delivery, now: float) -> Block | None:
        """Override to decode a whole delivery at once, counting drops. A time of NaN means arrival."""
        return None

    def inherit(self, old: Self) -> None:
        """The inputs have changed. Take over what the format that we replace had learnt."""
        self.headers.update(old.headers)

    def tick(self, now: float) -> list[DeviceRecord]:
        """Called once a second while the source is up."""
        return []

    def dialect_of(self, topic: Topic, document: dict[str, Any]) -> str | None:
        """The preset, or "json", by which this object is read, if that depends on no other message."""
        return None

    def time_of(self, stamp: object) -> float | None:
        """A wrong clock loses no reading: arrival dates it."""
        try:
            return read_stamp(stamp, self.context.zone)
        except PayloadError as error:
            self.context.count(error.reason)
            return None

    def record(self, fields: dict[str, object]) -> DeviceRecord:
        """Takes the device and the time out of `fields`."""
        device = time = None
        for name in self.time_fields:
            if name in fields and (stamp := fields.pop(name)) is not None:
                time = self.time_of(stamp)
                break
        for name in self.device_fields:
            if name in fields and (label := fields.pop(name)) is not None:
                device = str(label)
                break
        return DeviceRecord(device, time, fields)

    def _fields(self, chosen: str | None, usual: tuple[str, ...]) -> tuple[str, ...]:
        if chosen is None:
            return tuple(name for name in usual if name not in self.wanted)
        return (chosen,) if chosen else ()
