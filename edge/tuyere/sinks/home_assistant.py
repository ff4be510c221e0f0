"""Announces each device's alarm and predictions to Home Assistant, by MQTT discovery."""

from collections import deque
from hashlib import blake2b
from typing import Any

from msgspec.json import encode

from tuyere import __version__
from tuyere.alarms import Alarm, State
from tuyere.delivery import Delivery
from tuyere.mqtt import topics
from tuyere.sinks.sink import Sink, SinkSettings, Wiring

ANNOUNCED = (State.ACTIVE, State.ACKNOWLEDGED)


class HomeAssistantSettings(SinkSettings, kw_only=True):
    prefix: str = "homeassistant"

    def __post_init__(self) -> None:
        if not self.prefix or set(self.prefix) & set("+#\0"):
            raise ValueError("prefix: it is a topic, with no wildcard")


def _identifier(*names: str) -> str:
    """Discovery topics allow only letters, digits, _ and -, which names may not keep to."""
    return "tuyere_" + blake2b(encode(names), digest_size=8).hexdigest()


class HomeAssistantSink(Sink):
    """Each device gets a problem sensor, which is on while any alarm is, and a sensor for each prediction."""

    Settings = HomeAssistantSettings

    def __init__(self, name: str, settings: Any, wiring: Wiring) -> None:
        super().__init__(name, settings, wiring)
        assert wiring.link
        self._link, self._connections = wiring.link, 0
        self._known: set[str] = set()
        self._to_describe: deque[str] = deque()
        self._to_update: set[str] = set()

    def start(self) -> None:
        self._link.subscribe(f"{self.settings.prefix}/status", self._hear_birth)

    def _hear_birth(self, delivery: Delivery) -> None:
        if b"online" in delivery.payloads and not delivery.retained:
            self._known.clear()

    def hear_alarm(self, alarm: Alarm) -> None:
        self._to_update.add(alarm.key.device)

    def tick(self) -> None:
        if self._link.connections != self._connections:
            self._connections = self._link.connections
            self._known.clear()
        present = {key.device for key in self.wiring.book.standing}
        for monitor in self.wiring.monitors.values():
            present.update(name for name, device in monitor.index.items() if monitor.expected[device])
        if not self._to_describe:
            self._to_describe.extend(present - self._known)
            self._known |= present

    def send(self) -> None:
        while self._to_describe and self._link.room > 10:
            self._describe(device := self._to_describe.popleft())
            self._to_update.add(device)
        if self._to_update and self._link.room > 0:
            messages: dict[str, list[str]] = {}
            for key, alarm in self.wiring.book.standing.items():
                if alarm.state in ANNOUNCED:
                    messages.setdefault(key.device, []).append(f"{key.name}: {alarm.message}")
            while self._to_update and self._link.room > 0:
                alarms = messages.get(device := self._to_update.pop(), [])
                body = {"problem": "ON" if alarms else "OFF", "alarms": alarms[:20]}
                self._link.publish(
                    topics.of_gateway(self.wiring.gateway, "device", device), encode(body), True
                )

    def _describe(self, device: str) -> None:
        gateway = self.wiring.gateway
        summary = topics.of_gateway(gateway, "device", device)
        self._publish(
            "binary_sensor", device, "Alarm", summary, "{{ value_json.problem }}", device_class="problem"
        )
        for monitor in self.wiring.monitors.values():
            model = monitor.model
            if device in monitor.index and "value" in model.outputs:
                output = model.target or "value"
                details: dict[str, Any] = {"state_class": "measurement"}
                details |= {"unit_of_measurement": model.unit} if model.unit else {}
                details |= {"device_class": "duration"} if model.unit == "s" else {}
                details |= {"expire_after": round(model.timing.silence or 0)} if model.timing.period else {}
                topic = topics.of_gateway(gateway, "value", device, output)
                # A null is rendered as `None`, which Home Assistant takes for unknown.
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
