"""What every sink is, and the messages that sinks send. Its methods run on the loop, so none may block."""

from collections import Counter, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.json import encode

from tuyere.alarms import Alarm, AlarmBook, State
from tuyere.engine.monitor import Monitor
from tuyere.mqtt import topics
from tuyere.mqtt.link import Link
from tuyere.store.outbox import Message, Outbox, Reader
from tuyere.times import format_time


class Value(Struct, frozen=True):
    """A prediction. None, never 0, stands for no number."""

    device: str
    model: str
    output: str
    time: float
    value: float | None
    low: float | None
    high: float | None
    quality: str


@dataclass(frozen=True)
class SinkContext:
    """What a sink may use of the gateway."""

    gateway: str  # its name
    outbox: Outbox
    link: Link | None
    book: AlarmBook
    monitors: Mapping[str, Monitor]  # by plan: a model's name, or one for limits
    drops: Counter[str]
    wake: Callable[[], None]


class SinkSettings(Struct, kw_only=True, forbid_unknown_fields=True):
    """A table under `[sinks]`. A subclass checks itself in `__post_init__`, raising ValueError."""

    type: str


class Sink:
    """One that must lose nothing reads the outbox in `send`. One that shows the present just listens."""

    Settings: ClassVar[type[SinkSettings]] = SinkSettings
    problem: str | None = None  # why it is not getting through
    on_broker = False  # it sends through the gateway's broker

    def __init__(self, name: str, settings: Any, context: SinkContext) -> None:
        """Opens nothing."""
        self.name = name
        self.settings = settings
        self.context = context
        self.losses: deque[str] = deque(maxlen=100)  # of each alarm given up; the loop raises `alarm-lost`

    def start(self) -> None:
        """Raises TuyereError for what trying again cannot mend."""

    def stop(self) -> None:
        pass

    def hear_alarm(self, alarm: Alarm) -> None:
        pass

    def hear_values(self, values: list[Value]) -> None:
        pass

    def send(self) -> None:
        """Called after every commit, and every time that the loop wakes."""

    def tick(self) -> None:
        """Called once a second."""


def take_up_to(reader: Reader, most: int) -> list[tuple[int, Message]]:
    """The next messages, from however many chunks."""
    found: list[tuple[int, Message]] = []
    while messages := reader.take(most - len(found)):
        found += messages
    return found


def alarm_message(alarm: Alarm) -> Message:
    return Message(topics.join("alarm", *alarm.key), encode(alarm.public()), alarm.state != State.NORMAL)


def value_message(value: Value) -> Message:
    body = {
        "time": format_time(value.time),
        "device": value.device,
        "model": value.model,
        "output": value.output,
        "value": value.value,
        "low": value.low,
        "high": value.high,
        "quality": value.quality,
    }
    return Message(topics.join("value", value.device, value.output), encode(body))
