"""A broker's queue for one persistent session, and the link to it, in memory."""

from collections import deque
from dataclasses import dataclass, field
from itertools import islice

from tuyere.delivery import Delivery

IN_FLIGHT = 100  # messages that are sent ahead of their acknowledgements


@dataclass(eq=False)
class Message:
    topic: bytes
    payload: bytes
    delivered: list[float] = field(default_factory=list)  # each time that an agent was given it


class Broker:
    def __init__(self, clock):
        self.clock = clock
        self.reachable = True
        self.queue = deque()  # a message stays until it is acknowledged
        self.retained = {}

    def publish(self, topic, payload, retain=False):
        message = Message(topic, payload)
        self.queue.append(message)
        if retain:
            self.retained[topic] = message
        return message


class Link:
    """Stands in for `tuyere.mqtt.link.Link`. What the agent publishes goes nowhere."""

    settings = "mqtt://simulated"
    resumed = True

    def __init__(self, broker):
        self.online = False
        self.problem = None
        self.admissions = self.connections = 0
        self.losses = deque()
        self.forgotten = set()
        self.refused = set()
        self._broker = broker
        self._in_flight = 0
        self._retained = []  # the broker sends them at each subscription, behind what it had queued

    def subscribe(self, topic_filter, handler):
        self._handler = handler

    @property
    def behind(self):
        return self.online and len(self._broker.queue) > self._in_flight

    def read(self):
        broker = self._broker
        if not broker.reachable:
            self.online = False
            self.problem = "the connection was lost"
            return False
        if not self.online:
            self.online = True
            self.problem = None
            self.admissions += 1
            self.connections += 1
            self._retained = list(broker.retained.values())
        messages = list(islice(broker.queue, IN_FLIGHT))
        self._in_flight = len(messages)
        self._hand_on(messages)
        if not self.behind:
            self._hand_on(self._retained, retained=True)
            self._retained = []
        return bool(messages)

    def _hand_on(self, messages, retained=False):
        for message in messages:
            if not (retained and message.delivered):
                message.delivered.append(self._broker.clock.now)
        if messages:
            topics = [message.topic for message in messages]
            self._handler(Delivery(topics, [message.payload for message in messages], retained=retained))

    def write(self, acknowledge=False):
        if acknowledge:
            for _ in range(self._in_flight):
                self._broker.queue.popleft()
            self._in_flight = 0

    def _nothing(self, *_, **__):
        pass

    recall = publish_once = tick = close = _nothing
    settled = True
