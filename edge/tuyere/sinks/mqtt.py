"""Publishes the outbox to the gateway's broker."""

import logging
import time
from collections import Counter, deque
from functools import partial

from tuyere.alarms import Key
from tuyere.mqtt import topics
from tuyere.mqtt.link import Link
from tuyere.mqtt.outbound import NEVER_TAKEN
from tuyere.sinks.sink import Sink, SinkContext, alarm_message
from tuyere.store.outbox import Reader

log = logging.getLogger(__name__)

RETRY_SECONDS = 5.0


class MqttSink(Sink):
    def __init__(self, link: Link, context: SinkContext) -> None:
        super().__init__("broker", None, context)
        self._link = link
        self._root = topics.of_gateway(context.gateway) + "/"
        self._alarms = context.outbox.reader(self.name, "alarms")
        self._values = context.outbox.reader(self.name, "values")
        self._connections = 0
        self._refused_at: dict[Reader, float] = {}
        self._refusals: Counter[Reader] = Counter()
        self._to_repeat: deque[Key] = deque()

    def send(self) -> None:
        link = self._link
        if link.connections != self._connections:
            self._connections = link.connections
            self._alarms.rewind()
            self._values.rewind()
            # The broker may have lost what it retained. Those with messages waiting will be told of anyway.
            waiting = {message.topic for message in self._alarms.waiting()}
            standing = self.context.book.standing
            self._to_repeat = deque(key for key in standing if topics.join("alarm", *key) not in waiting)
        if self._alarms.pending:
            self._send(self._alarms, link.room)
            link.write()  # before any slower sink has its turn
        while self._to_repeat and not self._alarms.pending and link.room > 0:
            if alarm := self.context.book.standing.get(self._to_repeat.popleft()):
                topic, payload, retain = alarm_message(alarm)
                link.publish(self._root + topic, payload, retain)
        if self._values.pending:
            self._send(self._values, link.spare)

    def _send(self, reader: Reader, room: int) -> None:
        publish = self._link.publish
        acknowledged = partial(self._acknowledged, reader, self._refusals[reader])
        while reader not in self._refused_at and (messages := reader.take(room)):
            room -= len(messages)
            for number, (topic, payload, retain) in messages:
                if retain or reader is self._values:
                    publish(self._root + topic, payload, retain, partial(acknowledged, number))
                else:  # back to normal: say so, then free the topic
                    publish(self._root + topic, payload, False, partial(acknowledged, number - 1))
                    publish(self._root + topic, b"", True, partial(acknowledged, number))

    def _acknowledged(self, reader: Reader, refusals: int, number: int, refusal: str | None) -> None:
        if refusals != self._refusals[reader]:  # it followed a refused message, which must not be skipped
            return
        if refusal and refusal not in NEVER_TAKEN:
            if not self.problem:
                log.warning(
                    "the broker refuses what we publish under %s: %s; trying again", self._root, refusal
                )
            self.problem = f"the broker refuses our {reader.lane.kind}: {refusal}"
            self._refused_at[reader] = time.monotonic()
            self._refusals[reader] += 1
        else:
            if refusal:  # it must not hold up the rest
                self.context.drops["broker-refused"] += 1
            if number > reader.delivered and not self._refused_at:
                self.problem = None
            reader.done(number)

    def tick(self) -> None:
        for reader, refused_at in list(self._refused_at.items()):
            if time.monotonic() > refused_at + RETRY_SECONDS:
                del self._refused_at[reader]
                reader.rewind()
