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
from tuyere.model import Model
from tuyere.mqtt import topics
from tuyere.sinks.sink import Sink, SinkContext, SinkSettings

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


def _sensor_details(model: Model) -> dict[str, Any]:
    details: dict[str, Any] = {"value_template": "{{ value_json.value }}", "state_class": "measurement"}
    if model.unit:
        details["unit_of_measurement"] = model.unit
    if model.unit == "s":
        details["device_class"] = "duration"
    if model.timing.silence and (model.timing.period or model.timing.firm_silence):
        details["expire_after"] = math.ceil(model.timing.silence)  # 0 would mean never
    return details


class HomeAssistantSink(Sink):
    """Each device gets a problem sensor, which is on while any alarm is, and a sensor for each prediction."""

    Settings = HomeAssistantSettings

    def __init__(self, name: str, settings: Any, context: SinkContext) -> None:
        super().__init__(name, settings, context)
        assert context.link
        self._link = context.link
        self._connections = 0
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
        # A flag for each device. Stray messages and the hosts of a flow log are not worth an entity each.
        senders = {monitor: monitor.silence.regular.tobytes() for monitor in self.context.monitors.values()}
        if self._link.connections != self._connections or senders.keys() != self._senders.keys():
            self._connections = self._link.connections
            self._senders = {}
            self._to_update.update(device for device, _ in self._known)  # their last news may be lost
            self._known.clear()
            self._to_describe.clear()
            for key in self.context.book.standing:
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
            self._senders = senders
            self._watched = watched

    def send(self) -> None:
        book = self.context.book
        while self._to_describe and self._link.spare > 0:
            self._describe(*self._to_describe.popleft())
        while self._to_update and self._link.room > 0:
            device = self._to_update.pop()
            standing = (book.standing[key] for key in book.of_device(device))
            alarms = [f"{it.key.name}: {it.message}" for it in standing if it.state in ANNOUNCED]
            without_alarms = None if device in self._forgotten else "OFF"
            body = encode({"problem": "ON" if alarms else without_alarms, "alarms": alarms[:LISTED]})
            self._link.publish(topics.of_gateway(self.context.gateway, "device", device), body, True)

    def _describe(self, device: str, monitor: Monitor | None) -> None:
        """A template renders null as `None`, which Home Assistant takes for unknown."""
        gateway = self.context.gateway
        if monitor is None:
            component, name = "binary_sensor", "Alarm"
            topic = topics.of_gateway(gateway, "device", device)
            details = {"value_template": "{{ value_json.problem }}", "device_class": "problem"}
            self._to_update.add(device)
        else:
            component, name = "sensor", monitor.model.target or "value"
            topic = topics.of_gateway(gateway, "value", device, name)
            details = _sensor_details(monitor.model)
        identifier = _identifier(gateway, device, component, name)
        config = {
            "name": name,
            "unique_id": identifier,
            "state_topic": topic,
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
