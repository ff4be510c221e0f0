"""From messages to records whose device and fields have their final names."""

from collections.abc import Sequence

from tuyere.block import MAX_NAME_LENGTH
from tuyere.delivery import Record
from tuyere.errors import PayloadError
from tuyere.formats.format import MAX_PAYLOAD, Change, Context, Format
from tuyere.formats.held import Held
from tuyere.formats.settings import FORMATS, FormatSettings
from tuyere.formats.topics import Topic, Topics
from tuyere.model import Input
from tuyere.registry import look_up


class Reader:
    """Without `inputs`, every field is wanted."""

    def __init__(self, settings: FormatSettings, inputs: Sequence[Input], context: Context) -> None:
        self._settings, self._inputs, self._context = settings, inputs, context
        self._wanted = frozenset(signal.name for signal in inputs)
        self._topics = Topics(settings, context.filters)
        self.restart()

    def restart(self) -> None:
        """Headers, births and held values may all have changed while the source was down."""
        self.format: Format = look_up(FORMATS, self._settings.format)(
            self._settings, self._inputs, self._context
        )
        self._held = Held()

    def read(self, raw_topic: bytes, payload: bytes, now: float, retained: bool = False) -> list[Record]:
        """One message's records that hold a wanted field; none for a header. Raises PayloadError."""
        if not payload or len(payload) > MAX_PAYLOAD:
            raise PayloadError("too-large" if payload else "empty")
        known = self._topics.known.get(raw_topic)
        topic = known or self._topics.parse(raw_topic)
        if topic.chatter:
            raise PayloadError("not-readings")
        records = self.format.read(topic, payload, now)
        if retained and records:
            # A retained change is no proof that its sender lives, so it is not held.
            records = [Record(*record) for record in records if record.time is not None]
            if not records:
                raise PayloadError("retained")
        records = self.finish(records, topic, now, retained)
        if records and not known:
            self._topics.remember(raw_topic, topic)
        return records

    def finish(self, records: list[Record], topic: Topic, now: float, retained: bool = False) -> list[Record]:
        """Also for the records of a source that needs no format."""
        settings, finished = self._settings, []
        for record in records:
            device, time, fields = record
            device = device or topic.device
            if signal := topic.signal:
                fields = {signal if k == "value" else f"{signal}/{k}": v for k, v in fields.items()}
            if settings.gather and device:
                fields = {f"{device[:MAX_NAME_LENGTH]}/{name}": value for name, value in fields.items()}
            if self._wanted.isdisjoint(fields) if self._wanted else not fields:
                continue
            device = device or settings.device or topic.name or self._context.source
            if not device.isprintable():
                raise PayloadError("bad-device-name")
            lasts = settings.unchanged_for or (record.lasts if isinstance(record, Change) else 0)
            if lasts and not retained:
                if self._wanted:
                    fields = {name: value for name, value in fields.items() if name in self._wanted}
                _, time, fields = self._held.complete(Record(device, time, fields), lasts, now)
            finished.append(Record(settings.gather or device, time, fields))
        if records and not finished:
            raise PayloadError("no-inputs")
        return finished

    def tick(self, now: float) -> list[Record]:
        gather = self._settings.gather
        return [Record(gather or device, time, fields) for device, time, fields in self._held.repeat(now)]

    def takes_flat_json(self, raw_topic: bytes) -> bool:
        topic = self._topics.known.get(raw_topic)
        renamed = self._settings.gather or self._settings.unchanged_for
        return bool(topic and not topic.signal and not renamed and self.format.takes_flat_json(topic))
