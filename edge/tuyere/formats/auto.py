"""Tells formats apart by a message's topic and shape."""

from functools import cached_property
from typing import Any, Self, TypeVar

from tuyere.block import Block
from tuyere.delivery import Delivery, DeviceRecord
from tuyere.errors import PayloadError
from tuyere.formats.flows import are_flow_features
from tuyere.formats.flows.format import FlowLog
from tuyere.formats.format import Format
from tuyere.formats.influx import Influx
from tuyere.formats.numbers import WRITTEN
from tuyere.formats.objects import Objects
from tuyere.formats.settings import FORMATS
from tuyere.formats.text import READING, BareValue, Csv, Lines, Pairs, split_cells
from tuyere.formats.topics import Topic
from tuyere.registry import look_up

SomeFormat = TypeVar("SomeFormat", bound=Format)

SPARKPLUG = "spBv1.0/"


class Auto(Lines):
    def prepare(self) -> None:
        self._objects = self._make(Objects)
        self._influx = self._make(Influx)
        self._value = self._make(BareValue)
        self._flows = self._make(FlowLog) if are_flow_features(self.wanted) else None
        self._csv = self._make(Csv)
        self.headers = self._csv.headers

    def _make(self, kind: type[SomeFormat]) -> SomeFormat:
        return kind(self.settings, self.inputs, self.context)

    @cached_property
    def _pairs(self) -> Pairs:
        return self._make(Pairs)

    @cached_property
    def _sparkplug(self) -> Format:
        made: Format = self._make(look_up(FORMATS, "sparkplug"))
        return made

    def inherit(self, old: Self) -> None:
        self._csv.inherit(old._csv)
        self._objects.inherit(old._objects)
        if "_sparkplug" in vars(old):
            self._sparkplug.inherit(old._sparkplug)
        if self._flows and old._flows:
            self._flows.inherit(old._flows)

    def dialect_of(self, topic: Topic, document: dict[str, Any]) -> str | None:
        return None if topic.name.startswith(SPARKPLUG) else self._objects.dialect_of(topic, document)

    def read_all(self, delivery: Delivery, now: float) -> Block | None:
        if self._flows and self._flows.recognises(delivery.payloads):
            return self._flows.read_all(delivery, now)
        return self._sparkplug.read_all(delivery, now) if "_sparkplug" in vars(self) else None

    def tick(self, now: float) -> list[DeviceRecord]:
        named = any(pattern.startswith(SPARKPLUG) for pattern in self.context.filters)
        return self._sparkplug.tick(now) if named or "_sparkplug" in vars(self) else []

    def read(self, topic: Topic, payload: bytes, now: float) -> list[DeviceRecord]:
        if topic.name.startswith(SPARKPLUG):
            self.name = "sparkplug"
            return self._sparkplug.read(topic, payload, now)
        if payload.lstrip(b" \t\r\n\xef\xbb\xbf")[:1] in (b"{", b"["):
            records = self._objects.read(topic, payload, now)
            self.name = self._objects.name
            return records
        if topic.will_of:  # on another make of device, it is a signal
            return Lines.read(self, topic, payload, now) + self._objects.shellies.will(topic.will_of, payload)
        return Lines.read(self, topic, payload, now)

    def read_line(self, topic: Topic, line: str, now: float) -> DeviceRecord | None:
        if line.startswith("#"):
            if topic.name:
                return None
            raise PayloadError("unreadable")
        if "=" in line and (record := self._influx.read_if_influx(line)):
            self.name = "influx"
            return record
        if (":" in line or "=" in line) and (record := self._pairs.read_if_pairs(line)):
            self.name = "pairs"
            return record
        if self._is_table(topic, line):
            self.name = "csv"
            return self._csv.read_line(topic, line, now)
        self.name = "value"
        return self._value.read_line(topic, line, now)

    def _is_table(self, topic: Topic, line: str) -> bool:
        if self.settings.columns or topic.name in self.headers:
            return True
        named = topic.signal or topic.value_of[1] in self.wanted
        if (named and topic.name) or READING.fullmatch(line):
            return False
        if WRITTEN.fullmatch(line) and line not in self.wanted:
            return "," in line and not named and self._is_two_numbers(topic)
        if not topic.name:
            return True
        cells = split_cells(line)
        if len(cells) == 1:
            return self._csv.names_inputs(line)
        # Words such as `hand, local` are more likely a state than a header.
        return ", " not in line or any(cell in self.wanted or READING.fullmatch(cell) for cell in cells)

    def _is_two_numbers(self, topic: Topic) -> bool:
        """`20,5` is one if its topic names it. With no inputs to go by, a port's line could be either."""
        if self.wanted or topic.name in self._csv.headless:
            return True
        if not topic.name:
            raise PayloadError("ambiguous-comma")
        return False
