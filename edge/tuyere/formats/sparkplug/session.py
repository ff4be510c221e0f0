"""What is known of an edge node since its birth: its messages' order, and its devices' metrics."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from tuyere.block import MAX_NAME_LENGTH
from tuyere.delivery import DeviceRecord
from tuyere.errors import PayloadError
from tuyere.formats.format import ChangeRecord, Reading
from tuyere.formats.sparkplug import wire

MAX_METRICS = 200_000  # of all nodes together, counting each part of an array or data set
HOUSEKEEPING = ("bdSeq", "Node Control/", "Device Control/", "Properties/", "Node Info/")
SEQUENCE = 256  # `seq` counts up to this and starts again
REORDER_SECONDS = 2.0  # how long a skipped message may take to come


@dataclass(slots=True)
class Metric:
    name: str
    datatype: int
    order: int  # of the message that set it last
    ignored: bool
    signals: tuple[str, ...] = ()  # that it last gave
    plain: bool = False  # that was one value, under its own name
    members: list["Metric"] | None = None  # of a template


@dataclass(slots=True)
class MessageState:
    """What one message has given so far."""

    order: int
    room: int  # for more signals
    time: float | None = None
    readings: list[Reading] = field(default_factory=list)
    history: list[Reading] = field(default_factory=list)  # stored by the node while it was cut off
    reason: str = "not-readings"  # why there may be none
    unknown: bool = False  # it has a metric that the birth had not


class Device:
    def __init__(self, metrics: Iterable[Any], order: int) -> None:
        self.metrics: dict[str, Metric] = {}
        self.aliases: dict[int, Metric] = {}
        for metric in metrics:
            if name := wire.name_of(metric):
                declared = self._declare(metric, name, order)
                if metric.HasField("alias"):
                    self.aliases[metric.alias] = declared
        self.size = 1 + max(len(self.metrics), len(self.aliases))

    def _declare(self, metric: Any, name: str, order: int) -> Metric:
        template = metric.template_value
        ignored = name.startswith(HOUSEKEEPING) or template.is_definition
        declared = self.metrics[name] = Metric(name, metric.datatype, order, ignored)
        if metric.HasField("template_value") and not ignored:
            members = template.metrics if len(name) < MAX_NAME_LENGTH else ()
            declared.members = [self._declare(it, f"{name}/{wire.name_of(it)}", order) for it in members]
        return declared

    def signals(self, before: float) -> list[str]:
        """Of the metrics that were last set before this order."""
        return [name for metric in self.metrics.values() if metric.order < before for name in metric.signals]

    def read(self, metric: Any, found: MessageState, prefix: str = "") -> None:
        if metric.is_historical:
            self._recall(metric, found, prefix)
        elif metric.name:
            if born := self.metrics.get(name := prefix + wire.name_of(metric)):
                self._set(born, wire.value_of(metric, born.datatype), found)
            elif not name.startswith(HOUSEKEEPING):
                found.reason = "not-in-birth"
                found.unknown = True
        elif (born := self.aliases.get(metric.alias)) and (metric.alias or metric.HasField("alias")):
            self._set(born, wire.value_of(metric, born.datatype), found)
        else:
            found.reason = "unknown-alias"
            found.unknown = True

    def _recall(self, metric: Any, found: MessageState, prefix: str) -> None:
        """A limit must see it, but it replaces no value that stands."""
        found.reason = "historical"
        name = prefix + wire.name_of(metric)
        born = self.metrics.get(name) if metric.name else self.aliases.get(metric.alias)
        if born and not born.ignored and found.time is not None:
            value = wire.value_of(metric, born.datatype)
            if value is not None and type(value) in wire.PLAIN:
                found.history.append((found.time, born.name, value))

    def _set(self, born: Metric, value: Any, found: MessageState) -> None:
        if born.plain and born.order <= found.order and type(value) in wire.PLAIN:
            born.order = found.order
            found.readings.append((found.time, born.name, value))
        elif len(found.readings) > MAX_METRICS:
            raise PayloadError("too-many-fields")
        elif born.members is not None:  # each member has an order of its own
            for member in born.members if value is None else ():
                self._set(member, None, found)
            for member in value if type(value) is list and born.members else ():
                self.read(member, found, f"{born.name}/")
        elif born.order > found.order:
            found.reason = "late"
        elif not born.ignored:
            if type(value) is dict:
                self._replace(born, {born.name + ending: part for ending, part in value.items()}, found)
            else:
                self._replace(born, {born.name: value} if type(value) in wire.PLAIN else {}, found)

    def _replace(self, born: Metric, fields: dict[str, object], found: MessageState) -> None:
        """What it gave before and gives no more has ended."""
        if (growth := max(len(fields), 1) - max(len(born.signals), 1)) > max(found.room, 0):
            found.reason = "too-many-fields"
            fields = dict.fromkeys(born.signals)
            growth = 0
        self.size += growth
        found.room -= growth
        found.readings += [(found.time, *it) for it in (dict.fromkeys(born.signals) | fields).items()]
        born.order = found.order
        born.signals = tuple(fields)
        born.plain = born.signals == (born.name,)


@dataclass(slots=True)
class Node:
    name: str
    deaths_heard: bool  # else silence proves nothing, and no value is held
    births_heard: bool  # its own, as well as its devices'
    all_heard: bool  # else messages that we did not subscribe to would look like gaps
    session: int | None = None  # `bdSeq` of its birth
    replaced: int | None = None  # that of the birth before, if no death came between
    born_at: float = -math.inf
    doubted_at: float | None = None  # when a death of no known session came, if nothing has come since
    devices: dict[str, Device] = field(default_factory=dict)  # the node itself is one of them
    newest: int = -1  # the order of its messages: `seq`, counted on past each wrap
    skipped: dict[int, int] = field(default_factory=dict)  # their order, by `seq`
    skipped_at: float = 0.0  # since when there have been any
    recent: dict[int, int] = field(default_factory=dict)  # payloads' hashes, by `seq`
    asked_at: float = -math.inf

    def order_of(self, message: Any, payload: bytes, now: float) -> int:
        self.doubted_at = None
        seq: int = message.seq % SEQUENCE
        if not seq and not message.HasField("seq"):  # against the specification
            return self.newest
        if self.recent.get(seq) == hash(payload):
            raise PayloadError("repeat")
        self.recent[seq] = hash(payload)
        self.recent.pop((seq - 16) % SEQUENCE, None)
        if seq in self.skipped and self.newest - self.skipped[seq] < SEQUENCE // 2:
            return self.skipped.pop(seq)
        order = self.newest + 1 + (seq - self.newest - 1) % SEQUENCE
        if order > self.newest + 1 and self.all_heard and self.newest >= 0:
            self.skipped_at = min(self.skipped_at, now) if self.skipped else now
            self.skipped.update({lost % SEQUENCE: lost for lost in range(self.newest + 1, order)})
        self.newest = order
        return order

    def give_up_on_skipped(self) -> list[DeviceRecord]:
        """A lost message may have changed any metric that has not been set since."""
        last = max(self.skipped.values())
        self.skipped.clear()
        return [
            ChangeRecord(name, None, dict.fromkeys(unsure))
            for name, device in self.devices.items()
            if (unsure := device.signals(before=last))
        ]

    def start_over(self) -> None:
        self.session = self.replaced = self.doubted_at = None
        self.newest = -1
        self.skipped.clear()
        self.recent.clear()
