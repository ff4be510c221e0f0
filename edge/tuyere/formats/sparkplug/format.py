"""Follows each edge node through its births, data and deaths. A device is `GROUP/NODE[/DEVICE]`."""

import logging
import re
from collections.abc import Sequence, Sized
from typing import Any, Self

from paho.mqtt.client import topic_matches_sub

from tuyere.delivery import Record
from tuyere.errors import PayloadError
from tuyere.formats.clock import read_time
from tuyere.formats.format import Change, Context, Format, Reading, changes
from tuyere.formats.settings import FormatSettings
from tuyere.formats.sparkplug import wire
from tuyere.formats.sparkplug.node import REORDER_SECONDS, Metric, Node
from tuyere.formats.topics import Topic
from tuyere.model import Input

log = logging.getLogger(__name__)

MAX_NODES = 5000
MAX_METRICS = 200_000  # of all nodes together
ASK_EVERY = 30.0  # seconds between two requests to one node
ASKS_AT_ONCE = 5  # in a second, to all nodes together
TOPIC = re.compile(r"spBv1\.0/([^/+#]+)/(?:N|(D))(BIRTH|DATA|DEATH)/([^/+#]+)(?(2)/([^/]+))")
ONE_NODE = re.compile(r"spBv1\.0/([^/+#]+)/[^/#]+/([^/+#]+)(?:/.+)?")
HOUSEKEEPING = ("bdSeq", "Node Control/", "Device Control/", "Properties/", "Node Info/")


class Sparkplug(Format):
    def __init__(self, settings: FormatSettings, inputs: Sequence[Input], context: Context) -> None:
        super().__init__(settings, inputs, context)
        self._nodes: dict[str, Node] = {}
        self._unsure: dict[str, Node] = {}  # nodes whose births we need
        self._room = MAX_METRICS
        self._told = False
        for match in filter(None, map(ONE_NODE.fullmatch, context.filters)):
            node = self._node(match[1], match[2])
            if settings.rebirth:  # a node at rest might never speak by itself
                self._unsure[node.name] = node

    def read(self, topic: Topic, payload: bytes, now: float) -> list[Record]:
        if not (match := TOPIC.fullmatch(topic.name)):
            raise PayloadError("not-readings")
        group, _, event, edge, below = match.groups()
        message = wire.parse(payload)
        node = self._nodes.get(f"{group}/{edge}") or self._node(group, edge)
        device = f"{node.name}/{below}" if below else node.name
        if event == "DATA":
            return self._data(node, device, message, node.order_of(message.seq, payload, now), now)
        time = self._time(message.timestamp, now) if event == "BIRTH" else None
        if below:
            order = node.order_of(message.seq, payload, now)
            ended = self._bury(node, [device])
        else:
            if event == "DEATH" and node.session not in (None, _session_of(message)):
                raise PayloadError("old-death")  # the will of an earlier connection
            ended = self._bury(node, list(node.devices))
            node.start_over()
            self._unsure.pop(node.name, None)
            if event == "BIRTH":
                node.session = _session_of(message)
                order = node.order_of(message.seq, payload, now)
        return ended if event == "DEATH" else self._birth(node, device, message, order, time, ended)

    def inherit(self, old: Self) -> None:
        self._nodes, self._unsure, self._room, self._told = old._nodes, old._unsure, old._room, old._told

    def tick(self, now: float) -> list[Record]:
        records = []
        for node in self._nodes.values():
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

        def heard(*topics: str) -> bool:
            return all(any(topic_matches_sub(it, topic) for it in self.context.filters) for topic in topics)

        of_devices = [_topic(name, event) + "/\0" for event in ("DBIRTH", "DDATA", "DDEATH")]
        node = Node(name, heard(_topic(name, "NDEATH")), heard(_topic(name, "NDATA"), *of_devices))
        return self._nodes.setdefault(name, node)

    def _birth(
        self, node: Node, device: str, message: Any, order: int, time: float | None, ended: list[Record]
    ) -> list[Record]:
        metrics, aliases, fields = {}, {}, {}
        for outer in message.metrics:
            if outer.HasField("alias"):
                aliases[outer.alias] = wire.name_of(outer)
            for name, metric in wire.members_of(outer, wire.name_of(outer)):
                value = wire.value_of(metric, metric.datatype)
                if value is not wire.UNREAD and not name.startswith(HOUSEKEEPING):
                    metrics[name] = Metric(metric.datatype, order)
                    fields[name] = None if metric.is_historical else value
        if _size(metrics, aliases) > self._room:
            self.context.drops["too-many-fields"] += 1
            return ended
        self._room -= _size(metrics, aliases)
        node.devices[device], node.aliases[device] = metrics, aliases
        # What the device had before and has no more is ended by the same record, with no gap between.
        before = next((record.fields for record in ended if record.device == device), {})
        others = [record for record in ended if record.device != device]
        kind = Change if node.deaths_heard else Record
        born = kind(device, time, {**before, **fields})
        return [*others, born] if born.fields else others

    def _data(self, node: Node, device: str, message: Any, order: int, now: float) -> list[Record]:
        known, aliases = node.devices.get(device), node.aliases.get(device, {})
        readings: list[Reading] = []
        times: dict[int, float | None] = {}
        reason, unknown = "not-readings", known is None
        for outer in message.metrics:
            title = wire.name_of(outer) or (aliases.get(outer.alias) if outer.HasField("alias") else None)
            if outer.is_historical:
                reason = "historical"
                continue
            if not title:
                reason, unknown = "unknown-alias", True
                continue
            stamp = outer.timestamp or message.timestamp
            if stamp not in times:
                times[stamp] = self._time(stamp, now)
            for name, metric in wire.members_of(outer, title):
                if born := known.get(name) if known else None:
                    if born.order > order:
                        reason = "late"
                        continue
                    born.order = order
                value = wire.value_of(metric, born.datatype if born else metric.datatype)
                if value is wire.UNREAD or (not born and name.startswith(HOUSEKEEPING)):
                    continue
                if born or known is None:
                    readings.append((times[stamp], name, value))
                else:
                    reason, unknown = "not-in-birth", True
        if unknown:
            self._need_births(node)
        if not readings:
            raise PayloadError("no-birth" if known is None else reason)
        records = changes(device, readings)
        return records if known and node.deaths_heard else [Record(*record) for record in records]

    def _time(self, stamp: int, now: float) -> float | None:
        """A wrong clock is no reason to lose a change: what it replaces would stand for good."""
        try:
            return read_time(stamp / 1000, None, now) if stamp and self.time_fields else None
        except PayloadError:
            return None

    def _bury(self, node: Node, devices: list[str]) -> list[Record]:
        ended: list[Record] = []
        for device in filter(node.devices.__contains__, devices):
            metrics = node.devices.pop(device)
            self._room += _size(metrics, node.aliases.pop(device))
            ended += [Change(device, None, dict.fromkeys(metrics))] if metrics else []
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


def _size(metrics: Sized, aliases: Sized) -> int:
    return 1 + max(len(metrics), len(aliases))


def _topic(node: str, event: str) -> str:
    return "spBv1.0/" + node.replace("/", f"/{event}/")


def _session_of(message: Any) -> int | None:
    return next((it.long_value or it.int_value for it in message.metrics if it.name == b"bdSeq"), None)
