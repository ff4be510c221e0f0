"""Sorts what arrives into streams, and passes their readings on to the recording.

A stream is one source of the settings that we will write. Topics that are heard under `#` get a stream for
each family, whose filter's wildcards match the device's name. A filter is never changed once chosen, since a
recording may already hold the names that it gave.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace as with_fields
from typing import Any

from msgspec.structs import replace
from paho.mqtt.client import topic_matches_sub

from tuyere.delivery import Delivery, DeviceRecord
from tuyere.errors import PayloadError
from tuyere.formats import Context, MessageReader
from tuyere.formats.flows.lines import FlowLines
from tuyere.formats.format import DEVICE_FIELDS
from tuyere.formats.numbers import WRITTEN
from tuyere.formats.reader import OLDEST_RETAINED, Row
from tuyere.formats.settings import is_name
from tuyere.formats.timestamps import INSTANT, OLDEST_DATE, arrival_after
from tuyere.formats.topics import ESPHOME, MAX_TOPICS, NO_TOPIC
from tuyere.listening.fields import FieldStats
from tuyere.listening.recorder import Recorder
from tuyere.mqtt.topics import MAX_TOPIC_LENGTH
from tuyere.sources.source import SourceSettings

NO_READINGS = re.compile(r"(tuyere|homeassistant|cmnd)/.*|.*/(set|get|cmd|commands?|config|LWT|availability)")
SAYS_NOTHING = re.compile(r"(?i)state|status|data|telemetry|sensors?|values?|readings?|events?|json|senml|up")
SHELLY = "+/events/rpc"
SHELLY_WILL = re.compile(r"shelly[^/]*/online")
VENDORS = ("spBv1.0/#", "zigbee2mqtt/#", SHELLY)
MOST_FIELDS = 5000  # of a stream
SURICATA = re.compile(rb'"event_type": ?"(stats", ?"stats|\w+", ?"src_ip)"')  # it logs much besides flows
EVERYTHING = "everything"  # the source whose topics are sorted into streams of their own
MAX_STREAMS = 200
STRUCTURE = re.compile(rb"[{\[,;=:\t]")


def choose_filter(topic: str, bare: bool, chosen: Collection[str]) -> str:
    """`bare` says that its payload is a single value, whose signal the last level names."""
    if SHELLY_WILL.fullmatch(topic):
        return SHELLY
    for pattern in (*chosen, *VENDORS):
        if topic_matches_sub(pattern, topic):
            return pattern
    *levels, last = topic.split("/")
    if bare and ESPHOME.fullmatch(topic):
        return "/".join([*["+"] * (len(levels) - 2), levels[-2], "+", last])
    if not levels:
        return topic
    if len(levels) == 1:
        return f"+/{last}" if SAYS_NOTHING.fullmatch(last) and not bare else f"{levels[0]}/+"
    start = "/".join([levels[0], *["+"] * (len(levels) - 1), ""])
    taken = any(it.startswith(start) and it.count("/") == len(levels) for it in chosen)
    if SAYS_NOTHING.fullmatch(last) or (taken and bare):
        return start + last
    return topic if taken else start + "+"  # filters that overlapped would give messages twice


class SurveyedStream:
    """If its settings are `open`, its first reading may change them. Names and times are then fixed."""

    def __init__(self, settings: SourceSettings, context: Context, open: bool, guessed: bool = False) -> None:
        self.settings = settings
        self.context = context
        self.learnt: dict[str, Any] = {}  # settings that the user did not give
        self.formats: Counter[str] = Counter()
        self.devices: dict[str, None] = {}
        self.fields: dict[str, FieldStats] = {}
        self._open = open
        self._device_fields = DEVICE_FIELDS if guessed else ()  # which a filter that we chose would overrule
        self._flow_sniffer = FlowLines(Counter()) if settings.format == "auto" else None
        self.reader = MessageReader(settings, [], context)

    def read(self, topic: bytes, payload: bytes, now: float, retained: bool) -> list[Row]:
        sniffer = None if self.devices else self._flow_sniffer
        if sniffer and (SURICATA.search(payload) or sniffer.recognises([payload])):
            self._flow_sniffer = None
            self._open = False
            self._learn(format="flows")
        bad_times = self.context.drops["bad-time"]
        rows = self.reader.read(topic, payload, now, retained)
        if retained and rows:  # a last known state is nothing to train on
            rows = [row for row in rows if row[1] is not None and row[1] > now - OLDEST_RETAINED]
            if not rows:
                raise PayloadError("retained")
        if self._open and rows:
            _, time, fields = rows[0]
            undated = self.context.drops["bad-time"] > bad_times or (time is not None and time < OLDEST_DATE)
            named_by = next((name for name in self._device_fields if name in fields), None)
            if (undated and self._learn(time_field="")) or (named_by and self._learn(device_field=named_by)):
                return self.read(topic, payload, now, retained)
            self._open = False
        if rows:
            self.formats[self.reader.format.name] += 1
            if not topic and (header := self.reader.format.headers.get("")):
                self.learnt["columns"] = header  # the agent may well join after it has been printed
        return rows

    def take(self, record: DeviceRecord, now: float) -> list[Row]:
        self.formats[self.settings.type] += 1
        return self.reader.finish([record], NO_TOPIC, now)

    def note(self, device: str, time: float, fields: Mapping[str, object]) -> list[tuple[str, float | str]]:
        """Gives the readings that belong in a recording."""
        self.context.devices.index(device)
        self.devices[device] = None
        readings = []
        for name, value in fields.items():
            if not (seen := self.fields.get(name)):
                if len(self.fields) >= MOST_FIELDS or not is_name(name):
                    self.context.drops["some-fields-unread"] += 1
                    continue
                seen = self.fields[name] = FieldStats(name)
            reading = seen.add(device, time, value)
            if not seen.left_out:
                readings.append((name, reading))
        return readings

    def _learn(self, **setting: str) -> bool:
        if setting.keys() <= self.learnt.keys() or self.reader.format.name == "sparkplug":
            return False
        self.learnt |= setting
        headers = self.reader.format.headers
        self.reader = MessageReader(replace(self.settings, **self.learnt), [], self.context)
        self.reader.format.headers.update(headers)
        return True


class Survey:
    def __init__(self, sources: Mapping[str, SourceSettings], context: Context, settled: bool) -> None:
        """Each stream gets a copy of `context`. `settled` settings are the user's own, and never change."""
        self.drops = context.drops
        self.messages = 0
        self.recorder: Recorder | None = None
        self._context = context
        self._sorted = None if settled else sources.get(EVERYTHING)
        self.streams = {
            name: SurveyedStream(it, with_fields(context, source=name, filters=it.filters), open=not settled)
            for name, it in sources.items()
            if it is not self._sorted
        }
        self._of_filter: dict[str, SurveyedStream] = {}
        self._of_topic: dict[bytes, SurveyedStream] = {}
        self._arrival = 0.0
        self._flows = 0

    def take(self, source: str, delivery: Delivery, now: float) -> None:
        self.messages += len(delivery.payloads) + len(delivery.records)
        if delivery.restarted:
            for each in self._streams_of(source):
                each.reader.restart()
        for topic, payload in zip(delivery.topics, delivery.payloads, strict=True):
            try:
                stream = self._stream_for(topic, payload) if self._sorted and topic else self.streams[source]
                self._note(stream, stream.read(topic, payload, now, delivery.retained), now)
            except PayloadError as error:
                self.drops[error.reason] += 1
        for record in delivery.records:
            try:
                self._note(self.streams[source], self.streams[source].take(record, now), now)
            except PayloadError as error:
                self.drops[error.reason] += 1

    def tick(self, source: str, now: float) -> None:
        """Call once a second while the source is up."""
        for stream in self._streams_of(source):
            self._note(stream, [row for row in stream.reader.tick(now) if row[0] in stream.devices], now)

    def _streams_of(self, source: str) -> Iterable[SurveyedStream]:
        return [self.streams[source]] if source in self.streams else self._of_filter.values()

    def _note(self, stream: SurveyedStream, rows: list[Row], now: float) -> None:
        for device, time, fields in rows:
            if time is None:
                time = self._arrival = arrival_after(self._arrival, now)
            elif stream.reader.format.name == "flows":  # a recording has one row for a time and a device
                self._flows += 1
                time += self._flows % 1000 * INSTANT
            readings = stream.note(device, time, fields)
            if self.recorder:
                self.recorder.add(time, device, readings)

    def _stream_for(self, raw: bytes, payload: bytes) -> SurveyedStream:
        if stream := self._of_topic.get(raw):
            return stream
        topic = raw.decode(errors="replace")
        usable = len(raw) <= MAX_TOPIC_LENGTH and topic.isprintable() and not {"+", "#"} & set(topic)
        if not usable or NO_READINGS.fullmatch(topic):
            raise PayloadError("not-readings")
        bare = not STRUCTURE.search(payload) or bool(
            WRITTEN.fullmatch(payload.decode(errors="replace").strip())
        )
        pattern = choose_filter(topic, bare, self._of_filter)
        if pattern not in self._of_filter:
            self._add_stream(pattern)
        if len(self._of_topic) < MAX_TOPICS:
            self._of_topic[raw] = self._of_filter[pattern]
        return self._of_filter[pattern]

    def _add_stream(self, pattern: str) -> None:
        if len(self._of_filter) >= MAX_STREAMS or not self._sorted:
            raise PayloadError("too-many-topics")
        name = stem = "-".join(re.findall(r"[A-Za-z0-9_]+", pattern))[:64] or "mqtt"
        number = 1
        while name in (*self.streams, EVERYTHING, "broker"):
            number += 1
            name = f"{stem}-{number}"
        learnt: dict[str, Any] = {"topic": pattern}
        if pattern == SHELLY:
            learnt["format"] = "shelly"
        settings = replace(self._sorted, **learnt)
        context = with_fields(self._context, source=name, filters=settings.filters)
        stream = SurveyedStream(settings, context, open=True, guessed=True)
        stream.learnt |= learnt
        self.streams[name] = self._of_filter[pattern] = stream
