import time
from collections import Counter
from contextlib import ExitStack

import pytest

from support.models import START
from tuyere.alarms import AlarmBook
from tuyere.backoff import Backoff
from tuyere.engine import Change
from tuyere.mqtt.settings import BrokerSettings
from tuyere.sinks.home_assistant import HomeAssistantSettings, HomeAssistantSink
from tuyere.sinks.mqtt import MqttSink
from tuyere.sinks.sink import SinkContext, alarm_message
from tuyere.sources.intake import Intake
from tuyere.sources.mqtt import MqttSettings
from tuyere.store.database import Database
from tuyere.store.outbox import Outbox

STATUS = "tuyere/gw/status"
TICK = 0.02
HURRIED = {
    "mqtt.link.RETRY": Backoff(0.01, 0.05),
    "mqtt.quarantine.IDLE_SECONDS": 0.05,
    "mqtt.proof.ECHO_SECONDS": 0.3,
    "mqtt.proof.ASK_EVERY": 0.1,
    "sinks.mqtt.RETRY_SECONDS": 0.1,
    "sinks.home_assistant.PROVE_EVERY": 0.5,
}


class Rig(ExitStack):
    """A gateway's link, alarms and broker sinks, turned as its loop turns them, but with shorter waits."""

    def __init__(self, folder, url, topic="plant/+", home=False, **broker):
        super().__init__()
        self.drops, self.deliveries, self.problems = Counter(), [], set()
        sources = {"plant": MqttSettings(type="mqtt", topic=topic)} if topic else {}
        self.intake = Intake(sources, BrokerSettings(url=url, **broker), self.drops, "gw")
        self.link = self.intake.link
        self.link.will = STATUS, b'{"state": "offline"}'
        database = Database(folder)
        self.callback(database.close)
        self.outbox = Outbox(database, 10**8, self.drops)
        self.book = AlarmBook("gw", lambda alarm: None, self._announce)
        context = SinkContext("gw", self.outbox, self.link, self.book, {}, self.drops, self.intake.wake)
        self.sink = MqttSink(self.link, context)
        self.home = HomeAssistantSink("home", HomeAssistantSettings(type="home-assistant"), context)
        self._sinks = [self.sink, self.home] if home else [self.sink]
        for sink in self._sinks:
            sink.start()
            self.callback(sink.stop)
        self.enter_context(self.intake)
        self._ticked_at, self._ticks, self._connections = 0, 0, 0

    def _announce(self, alarm):
        self.outbox.add("alarms", [alarm_message(alarm)])
        for sink in self._sinks:
            sink.hear_alarm(alarm)

    def trip(self, *devices, name="hot", message=""):
        for device in devices:
            self.book.report("limits", Change(device, name, None, True, START, message=message))

    def turn(self):
        self.deliveries += [delivery for _, delivery in self.intake.take()]
        if ticking := time.monotonic() > self._ticked_at + TICK:
            self._ticked_at = time.monotonic()
            self._ticks += 1
            self.intake.tick()
            for sink in self._sinks:
                sink.tick()
        for sink in self._sinks:
            sink.send()
        self.intake.acknowledge()
        if self.link.connections != self._connections or (ticking and self._ticks % 15 == 0):
            self._connections = self.link.connections
            self.link.publish(STATUS, b'{"state": "online", "tick": %d}' % self._ticks, True)
        if self.link.online:
            self.problems |= {sink.problem for sink in self._sinks} - {None}
        self.intake.wait(TICK / 2)

    def until(self, condition):
        deadline = time.monotonic() + 20
        while not (found := condition()):
            assert time.monotonic() < deadline, (self.link.problem, self.problems)
            self.turn()
        return found

    def run_for(self, ticks):
        end = self._ticks + ticks
        self.until(lambda: self._ticks >= end)

    def online(self):
        self.until(lambda: self.link.online)
        return self

    def deliver(self):
        self.until(lambda: not self.outbox.alarms.waiting)


@pytest.fixture
def rig(tmp_path, monkeypatch):
    for name, value in HURRIED.items():
        monkeypatch.setattr(f"tuyere.{name}", value)
    return lambda server, **how: Rig(tmp_path, server.url, **how)
