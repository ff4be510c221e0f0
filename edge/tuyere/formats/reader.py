"""From messages to rows whose device and fields have their final names."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from tuyere.block import MAX_NAME_LENGTH
from tuyere.delivery import DeviceRecord
from tuyere.errors import PayloadError
from tuyere.formats.format import MAX_PAYLOAD, ChangeRecord, Context, Format
from tuyere.formats.last_values import LastValues
from tuyere.formats.settings import FORMATS, FormatSettings
from tuyere.formats.timestamps import LocalTime, RepeatedHour
from tuyere.formats.topics import NO_TOPIC, Topic, Topics
from tuyere.model import Input
from tuyere.registry import look_up

Row = tuple[str, float | None, Mapping[str, object]]  # device, time, fields

OLDEST_RETAINED = 900.0  # seconds; an older message says nothing of the present
SPARKPLUG_DEVICE = re.compile(r"spBv1\.0/([^/]+)/[^/]+(/.+)")


class MessageReader:
    """Without `inputs`, every field is wanted."""

    def __init__(self, settings: FormatSettings, inputs: Sequence[Input], context: Context) -> None:
        self._settings = settings
        self._context = context
        self._wanted = frozenset(signal.name for signal in inputs)
        self._topics = Topics(settings, context.filters)
        self.format: Format = look_up(FORMATS, settings.format)(settings, inputs, context)
        self._held = LastValues()
        self.repeated_hour = RepeatedHour()

    def want(self, inputs: Sequence[Input]) -> None:
        """Keeps headers, births and held values."""
        old = self.format
        self._wanted = frozenset(signal.name for signal in inputs)
        self.format = type(old)(self._settings, inputs, self._context)
        self.format.inherit(old)
        self._held.want(self._wanted)

    def restart(self) -> None:
        """Headers, births and held values may all have changed while the source was down."""
        self.format = type(self.format)(self._settings, self.format.inputs, self._context)
        self._held = LastValues()

    def read(self, raw_topic: bytes, payload: bytes, now: float, retained: bool = False) -> list[Row]:
        """One message's rows that hold a wanted field; none for a header. Raises PayloadError."""
        if not payload or len(payload) > MAX_PAYLOAD:
            raise PayloadError("too-large" if payload else "empty")
        known = self._topics.known.get(raw_topic)
        topic = known or self._topics.parse(raw_topic)
        if topic.chatter:
            raise PayloadError("not-readings")
        records = self.format.read(topic, payload, now)
        rows = self.finish(records, topic, now, retained)
        if not known and rows:
            self._topics.remember(raw_topic, topic)
        return rows

    def finish(
        self, records: list[DeviceRecord], topic: Topic, now: float, retained: bool = False
    ) -> list[Row]:
        """Also for the records of a source that needs no format."""
        settings = self._settings
        wanted = self._wanted
        rows = []
        reason = "no-inputs"
        for record in records:
            device, time, fields = record
            device = device or topic.device
            if topic.signal or settings.gather:
                fields = _renamed(fields, device if settings.gather else None, topic.signal)
            device = device or settings.device or topic.name or self._context.source
            if type(time) is LocalTime:
                time = self.repeated_hour.place(device, time, now)
            if type(record) is ChangeRecord and wanted and not retained and not wanted.issuperset(fields):
                self._held.set_aside(device, fields, wanted)
            if not fields or (wanted and wanted.isdisjoint(fields)):
                if (lasts := self._lasts(record)) == 0 or not retained:
                    self._held.heard_from(device, lasts, now)
                continue
            if not device.isprintable():
                reason = "bad-device-name"
                continue
            # A retained change is no proof that its sender lives.
            if (settings.unchanged_for or type(record) is not DeviceRecord) and not retained:
                time, fields = self._hold(device, time, fields, self._lasts(record) or 0.0, now)
            rows.append((settings.gather or device, time, fields))
        if records and not rows:
            raise PayloadError(reason)
        return rows

    def tick(self, now: float) -> list[Row]:
        try:
            ended = self.finish(self.format.tick(now), NO_TOPIC, now)
        except PayloadError:  # nothing that is wanted has ended
            ended = []
        gather = self._settings.gather
        return ended + [(gather or device, time, fields) for device, time, fields in self._held.repeat(now)]

    def twin(self) -> "MessageReader":
        """A reader of every field, which shares nothing with this one, and sends and logs nothing."""
        context = Context(self._context.source, self._context.filters, zone=self._context.zone)
        twin = MessageReader(replace(self._settings, rebirth=True), [], context)  # else it advises that
        twin.format.headers.update(self.format.headers)
        return twin

    def names_held(self) -> tuple[set[str], set[str]]:
        """The signals and the devices of senders of changes only, which may not come again for long."""
        held = list(self._held.names())
        return {name for _, name in held}, {self._settings.gather or device for device, _ in held}

    def sender_of(self, raw_topic: bytes, text: str, device: str | None) -> tuple[str, str]:
        """Of a message that cannot be read: its likely device, and the names in its topic or header."""
        settings = self._settings
        try:
            topic = self._topics.known.get(raw_topic) or self._topics.parse(raw_topic)
        except PayloadError:
            topic = Topic(raw_topic[:MAX_NAME_LENGTH].decode(errors="replace"))
        signal = topic.signal or ""
        if sparkplug := SPARKPLUG_DEVICE.fullmatch(topic.name):
            device = sparkplug[1] + sparkplug[2]
        elif topic.name and not signal and topic.value_of[1] in self.format.wanted:
            device, signal = topic.value_of
        elif columns := self.format.headers.get(topic.name, settings.columns):
            signal = " ".join([signal, *columns])
        for name in self.format.device_fields:
            if not device and (field := re.search(rf'\b{re.escape(name)}"? *[:=] *"?([^",;}}]+)', text)):
                device = field[1].strip()
        device = device or topic.device or settings.device or topic.name or self._context.source
        return (settings.gather, f"{device}/{signal}") if settings.gather else (device, signal)

    def device_of_topic(self, raw_topic: bytes) -> str | None:
        """If the topic is like those on which devices send their readings, and differs only in the device."""
        return self._topics.device_among_known(raw_topic, self._context.devices.known)

    def dialect_of(self, raw_topic: bytes, document: dict[str, Any]) -> str | None:
        topic = self._topics.known.get(raw_topic)
        if not topic or topic.signal or self._settings.gather or self._settings.unchanged_for:
            return None
        return self.format.dialect_of(topic, document)

    def _lasts(self, record: DeviceRecord) -> float | None:
        own = record.lasts if isinstance(record, ChangeRecord) else None
        return own if own == 0 else self._settings.unchanged_for or own  # no setting outlasts a will

    def _hold(
        self, device: str, time: float | None, fields: Mapping[str, object], lasts: float, now: float
    ) -> tuple[float | None, Mapping[str, object]]:
        devices = self._context.devices
        full = len(devices.known) >= devices.limit and (self._settings.gather or device) not in devices.known
        if full or len(device) > MAX_NAME_LENGTH:  # it is refused later, and alone
            return time, fields
        if self._wanted and not self._wanted.issuperset(fields):
            fields = {name: value for name, value in fields.items() if name in self._wanted}
        return self._held.complete(device, time, fields, lasts, now)


def _renamed(fields: Mapping[str, object], device: str | None, signal: str | None) -> dict[str, object]:
    start = f"{device[:MAX_NAME_LENGTH]}/" if device else ""
    if not signal:
        return {start + name: value for name, value in fields.items()}
    return {start + signal + ("" if name == "value" else f"/{name}"): it for name, it in fields.items()}
