"""Announces each device's alarm and predictions to Home Assistant, by MQTT discovery."""

import math
from collections import deque
from hashlib import blake2b
from typing import Any

from msgspec.json import encode

from tuyere import __version__
from tuyere.alarms import Alarm, State
from tuyere.delivery import Delivery
from tuyere.engine.monitor import Monitor
from tuyere.mqtt import topics
from tuyere.sinks.sink import Sink, SinkSettings, Wiring

ANNOUNCED = (State.ACTIVE, State.ACKNOWLEDGED)
LISTED = 20  # alarms of one device

Entity = tuple[str, Monitor | None]  # a device, and the model whose prediction it shows, if any


class HomeAssistantSettings(SinkSettings, kw_only=True):
    prefix: str = "homeassistant"

    def __post_init__(self) -> None:
        if not self.prefix or set(self.prefix) & set("+#\0"):
            raise ValueError("prefix: it is a topic, with no wildcard")


def _identifier(*names: str) -> str:
    """Discovery topics allow only letters, digits, _ and -, which names may not keep to."""
    return "tuyere_" + blake2b(encode(names), digest_size=8).hexdigest()


def _senders(monitor: Monitor) -> bytes:
    """A flag for each device. Stray messages and the hosts of a flow log are not worth an entity each."""
    return monitor.silence.regular.tobytes()


class HomeAssistantSink(Sink):
    """Each device gets a problem sensor, which is on while any alarm is, and a sensor for each prediction."""

    Settings = HomeAssistantSettings

    def __init__(self, name: str, settings: Any, wiring: Wiring) -> None:
        super().__init__(name, settings, wiring)
        assert wiring.link
        self._link, self._connections = wiring.link, 0
        self._known: set[Entity] = set()
        self._to_describe: deque[Entity] = deque()
        self._to_update: set[str] = set()
        self._senders: dict[Monitor, bytes] = {}  # which of its devices, when we last looked
        self._watched: set[str] = set()
        self._forgotten: set[str] = set()

    def start(self) -> None:
        self._link.subscribe(f"{self.settings.prefix}/status", self._hear_birth)

    def _hear_birth(self, delivery: Delivery) -> None:
        if b"online" in delivery.payloads and not delivery.retained:
            self._connections = -1

    def hear_alarm(self, alarm: Alarm) -> None:
        self._want((alarm.key.device, None))
        self._to_update.add(alarm.key.device)

    def _want(self, entity: Entity) -> None:
        if entity not in self._known:
            self._known.add(entity)
            self._to_describe.append(entity)

    def tick(self) -> None:
        senders = {monitor: _senders(monitor) for monitor in self.wiring.monitors.values()}
        if self._link.connections != self._connections or senders.keys() != self._senders.keys():
            self._connections, self._senders = self._link.connections, {}
            self._to_update.update(device for device, _ in self._known)  # their last news may be lost
            self._known.clear()
            self._to_describe.clear()
            for key in self.wiring.book.standing:
                self._want((key.device, None))
        if senders != self._senders:
            watched = set()
            for monitor, sending in senders.items():
                for name in (name for name, device in monitor.index.items() if sending[device]):
                    watched.add(name)
                    self._want((name, None))
                    self._want((name, monitor if "value" in monitor.model.outputs else None))
            self._to_update |= watched ^ self._watched
            self._forgotten = (self._forgotten | self._watched) - watched
            self._senders, self._watched = senders, watched

    def send(self) -> None:
        while self._to_describe and self._link.spare > 0:
            self._describe(*self._to_describe.popleft())
        while self._to_update and self._link.room > 0:
            device, book = self._to_update.pop(), self.wiring.book
            standing = map(book.standing.__getitem__, book.of_device(device))
            alarms = [f"{it.key.name}: {it.message}" for it in standing if it.state in ANNOUNCED]
            problem = "ON" if alarms else None if device in self._forgotten else "OFF"
            body = encode({"problem": problem, "alarms": alarms[:LISTED]})
            self._link.publish(topics.of_gateway(self.wiring.gateway, "device", device), body, True)

    def _describe(self, device: str, monitor: Monitor | None) -> None:
        """A template renders null as `None`, which Home Assistant takes for unknown."""
        gateway = self.wiring.gateway
        if monitor is None:
            topic, template = topics.of_gateway(gateway, "device", device), "{{ value_json.problem }}"
            self._publish("binary_sensor", device, "Alarm", topic, template, device_class="problem")
            self._to_update.add(device)
            return
        unit, timing, output = monitor.model.unit, monitor.model.timing, monitor.model.target or "value"
        details: dict[str, Any] = {"state_class": "measurement"}
        details |= {"unit_of_measurement": unit} if unit else {}
        details |= {"device_class": "duration"} if unit == "s" else {}
        if timing.silence and (timing.period or timing.firm_silence):
            details["expire_after"] = math.ceil(timing.silence)  # 0 would mean never
        topic = topics.of_gateway(gateway, "value", device, output)
        self._publish("sensor", device, output, topic, "{{ value_json.value }}", **details)

    def _publish(
        self, component: str, device: str, name: str, topic: str, template: str, **details: Any
    ) -> None:
        gateway = self.wiring.gateway
        identifier = _identifier(gateway, device, component, name)
        config = {
            "name": name,
            "unique_id": identifier,
            "state_topic": topic,
            "value_template": template,
            "json_attributes_topic": topic,
            "availability_topic": topics.of_gateway(gateway, "status"),
            "availability_template": "{{ value_json.state }}",
            "device": {
                "identifiers": [_identifier(gateway, device)],
                "name": device,
                "manufacturer": "tuyere",
            },
            "origin": {"name": "tuyere", "sw_version": __version__},
            **details,
        }
        self._link.publish(f"{self.settings.prefix}/{component}/{identifier}/config", encode(config), True)
