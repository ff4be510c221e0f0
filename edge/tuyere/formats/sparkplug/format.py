"""Follows each edge node through its births, data and deaths. A device is `GROUP/NODE[/DEVICE]`."""

import logging
import math
import re
from contextlib import suppress
from typing import Any, Self

from tuyere.delivery import Delivery, DeviceRecord
from tuyere.errors import PayloadError
from tuyere.formats.format import ChangeRecord, Format, changes
from tuyere.formats.sparkplug import wire
from tuyere.formats.sparkplug.session import MAX_METRICS, REORDER_SECONDS, Device, MessageState, Node
from tuyere.formats.timestamps import read_time
from tuyere.formats.topics import Topic
from tuyere.mqtt.topics import pattern_of

log = logging.getLogger(__name__)

MAX_NODES = 5000
ASK_EVERY = 30.0  # seconds between two requests to one node
ASKS_AT_ONCE = 5  # in a second, to all nodes together
LATE_WILL_SECONDS = 90.0  # a broker misses a client after one and a half keep-alives, of usually 60 s
DOUBT_SECONDS = 10.0  # in which a node may show that a death was not its own
TOPIC = re.compile(r"spBv1\.0/([^/+#]+)/(?:N|(D))(BIRTH|DATA|DEATH)/([^/+#]+)(?(2)/([^/]+))")
ONE_NODE = re.compile(r"spBv1\.0/([^/+#]+)/[^/#]+/([^/+#]+)(?:/.+)?")


class Sparkplug(Format):
    def prepare(self) -> None:
        self._nodes: dict[str, Node] = {}
        self._unsure: dict[str, Node] = {}  # nodes whose births we need
        self._room = MAX_METRICS
        self._told = False
        self._heard = pattern_of(self.context.filters).fullmatch
        for match in filter(None, map(ONE_NODE.fullmatch, self.context.filters)):
            node = self._node(match[1], match[2])
            if self.settings.rebirth:  # a node at rest might never speak by itself
                self._unsure[node.name] = node

    def read(self, topic: Topic, payload: bytes, now: float) -> list[DeviceRecord]:
        if not (match := TOPIC.fullmatch(topic.name)):
            raise PayloadError("not-readings")
        group, _, event, edge, below = match.groups()
        message = wire.parse(payload)
        node = self._nodes.get(f"{group}/{edge}") or self._node(group, edge)
        device = f"{node.name}/{below}" if below else node.name
        if event == "DATA":
            return self._data(node, device, message, node.order_of(message, payload, now), now)
        time = self._time(message.timestamp, now) if event == "BIRTH" else None
        if below:
            order = node.order_of(message, payload, now)
            ended = self._end_devices(node, [device])
            if not node.births_heard:  # else we would wait for one, and ask again, for ever
                self._unsure.pop(node.name, None)
        else:
            if event == "DEATH" and len({node.session, _session_of(message)} - {None}) > 1:
                self._doubt(node, _session_of(message), now)
                raise PayloadError("old-death")
            earlier = node.session
            ended = self._end_node(node)
            if event == "BIRTH":
                node.session = _session_of(message)
                node.replaced = earlier
                node.born_at = now
                order = node.order_of(message, payload, now)
        return ended if event == "DEATH" else self._birth(node, device, message, order, time, ended)

    def read_all(self, delivery: Delivery, now: float) -> None:
        if delivery.resumed and self.settings.rebirth:  # a node now at rest would never show a gap
            self._unsure |= {name: node for name, node in self._nodes.items() if node.devices}

    def inherit(self, old: Self) -> None:
        self._nodes = old._nodes
        self._unsure = old._unsure
        self._room = old._room
        self._told = old._told

    def tick(self, now: float) -> list[DeviceRecord]:
        records = []
        for node in self._nodes.values():
            if node.doubted_at is not None and abs(now - node.doubted_at) >= DOUBT_SECONDS:
                records += self._end_node(node)
            if node.skipped and abs(now - node.skipped_at) >= REORDER_SECONDS:
                self.context.drops["sequence-gap"] += len(node.skipped)
                records += node.give_up_on_skipped()
                self._need_births(node)
        if self.settings.rebirth and self.context.publish:
            due = [node for node in self._unsure.values() if abs(now - node.asked_at) >= ASK_EVERY]
            for node in sorted(due, key=lambda node: node.asked_at)[:ASKS_AT_ONCE]:
                node.asked_at = now
                self.context.publish(_topic(node.name, "NCMD"), wire.rebirth_request(now))
        return records

    def _node(self, group: str, edge: str) -> Node:
        if len(self._nodes) >= MAX_NODES:
            strangers = [name for name, node in self._nodes.items() if not node.devices]
            if not strangers:
                raise PayloadError("too-many-devices")
            for name in strangers:
                del self._nodes[name]
                self._unsure.pop(name, None)
        name = f"{group}/{edge}"
        deaths, births, data = (bool(self._heard(_topic(name, it))) for it in ("NDEATH", "NBIRTH", "NDATA"))
        below = all(self._heard(_topic(name, event) + "/\0") for event in ("DBIRTH", "DDATA", "DDEATH"))
        return self._nodes.setdefault(name, Node(name, deaths, births, data and below))

    def _birth(
        self, node: Node, name: str, message: Any, order: int, time: float | None, ended: list[DeviceRecord]
    ) -> list[DeviceRecord]:
        device = Device(message.metrics, order)
        found = MessageState(order, self._room - device.size)
        with suppress(PayloadError):  # there is no room
            for metric in message.metrics if found.room >= 0 else ():
                device.read(metric, found)
        if found.room < 0 or found.reason == "too-many-fields" or len(found.readings) > MAX_METRICS:
            self.context.drops["too-many-fields"] += 1
            return ended
        node.devices[name] = device
        self._room = found.room
        # What the device had before and has no more is ended by the same record, with no gap between.
        before = next((record.fields for record in ended if record.device == name), {})
        others = [record for record in ended if record.device != name]
        kind = ChangeRecord if node.deaths_heard else DeviceRecord
        born = kind(name, time, {**before, **{signal: value for _, signal, value in found.readings}})
        return [*others, born] if born.fields else others

    def _data(self, node: Node, name: str, message: Any, order: int, now: float) -> list[DeviceRecord]:
        born = node.devices.get(name)
        device = born or Device(message.metrics, order)
        found = MessageState(order, self._room)
        dated = None
        try:
            for metric in message.metrics:
                if (stamp := metric.timestamp or message.timestamp) != dated:
                    found.time = self._time(stamp, now)
                    dated = stamp
                device.read(metric, found)
        finally:
            self._room = found.room if born else self._room
        if found.unknown or not born:
            self._need_births(node)
        if not (found.readings or found.history):
            raise PayloadError(found.reason if born else "no-birth")
        records = changes(name, found.readings) if found.readings else []
        if not (born and node.deaths_heard):
            records = _unheld(records)
        return _unheld(changes(name, found.history)) + records if found.history else records

    def _time(self, stamp: int, now: float) -> float | None:
        """A wrong clock is no reason to lose a change: what it replaces would stand for good."""
        try:
            return read_time(stamp / 1000, None, now) if stamp and self.time_fields else None
        except PayloadError:
            return None

    def _doubt(self, node: Node, session: int | None, now: float) -> None:
        """A death with another `bdSeq` may be an earlier connection's will, or just misnumbered.

        Older versions of Eclipse Tahu number every death one below its birth, as a late will would be.
        """
        if session != node.replaced or abs(now - node.born_at) > LATE_WILL_SECONDS:
            node.doubted_at = node.doubted_at or now
            if self.settings.rebirth:
                self._unsure[node.name] = node

    def _end_node(self, node: Node) -> list[DeviceRecord]:
        ended = self._end_devices(node, list(node.devices))
        node.start_over()
        self._unsure.pop(node.name, None)
        return ended

    def _end_devices(self, node: Node, names: list[str]) -> list[DeviceRecord]:
        ended: list[DeviceRecord] = []
        for name in filter(node.devices.__contains__, names):
            device = node.devices.pop(name)
            self._room += device.size
            if signals := device.signals(before=math.inf):
                ended.append(ChangeRecord(name, None, dict.fromkeys(signals)))
        return ended

    def _need_births(self, node: Node) -> None:
        self._unsure[node.name] = node
        if not self.settings.rebirth and not self._told:
            self._told = True
            log.warning(
                "source %s has missed the birth or a message of Sparkplug node %r, so some of its metrics"
                " are unknown until it reconnects; rebirth = true lets us ask it for them",
                self.context.source, node.name,
            )  # fmt: skip


def _unheld(records: list[DeviceRecord]) -> list[DeviceRecord]:
    return [DeviceRecord(*record) for record in records]


def _topic(node: str, event: str) -> str:
    return "spBv1.0/" + node.replace("/", f"/{event}/")


def _session_of(message: Any) -> int | None:
    return next((it.long_value or it.int_value for it in message.metrics if it.name == b"bdSeq"), None)
