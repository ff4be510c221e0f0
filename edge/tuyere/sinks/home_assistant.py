"""Announces each device's alarm and predictions to Home Assistant, by MQTT discovery."""

import math
import time
from collections import OrderedDict
from collections.abc import Container, Iterable
from functools import partial
from hashlib import blake2b
from itertools import islice
from typing import Any, Generic, TypeVar

from msgspec.json import encode

from tuyere import __version__
from tuyere.alarms import Alarm, State
from tuyere.delivery import Delivery
from tuyere.engine.monitor import Monitor
from tuyere.model import Model
from tuyere.mqtt import topics
from tuyere.mqtt.outbound import HUNG_UP, Receipt
from tuyere.sinks.mqtt import BrokerSink, Flow
from tuyere.sinks.sink import SinkContext, SinkSettings

ANNOUNCED = (State.ACTIVE, State.ACKNOWLEDGED)
LISTED = 20  # alarms of one device
RETRIED = 100  # refused messages at a time
MANY = 3  # if this many make the broker hang up, so would the rest
PROVE_EVERY = 60.0  # seconds, while the broker seems to discard our descriptions

Item = TypeVar("Item")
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


class Backlog(Flow, Generic[Item]):
    """What is yet to be published, in order. What was refused is tried again, and holds up nothing else."""

    def __init__(self, kind: str) -> None:
        super().__init__(kind)
        self._due: OrderedDict[Item, None] = OrderedDict()
        self._refused: dict[Item, str] = {}

    @property
    def ready(self) -> bool:
        return bool(self._due) and not (
            HUNG_UP in self.refusals and len(self._refused) >= MANY and self.paused
        )

    def add(self, items: Iterable[Item]) -> None:
        self._due.update(dict.fromkeys(items))

    def take(self) -> tuple[Item, Receipt]:
        item, _ = self._due.popitem(last=False)
        return item, partial(self._receipted, item)

    def keep_only(self, wanted: Container[Item]) -> None:
        self._due = OrderedDict.fromkeys(item for item in self._due if item in wanted)
        self._refused = {item: why for item, why in self._refused.items() if item in wanted}
        self.problem = self.problem if self._refused else None

    def retry(self) -> None:
        if self._refused and not self.paused:
            self.add(islice(self._refused, RETRIED))

    def _receipted(self, item: Item, refusal: str | None) -> None:
        self._refused.pop(item, None)
        if refusal:
            self._refused[item] = refusal
            self.refused(refusal)
        elif self._refused:
            self.refusals.clear()
        else:
            self.taken()


class HomeAssistantSink(BrokerSink):
    """Each device gets a problem sensor, which is on while any alarm is, and a sensor for each prediction."""

    Settings = HomeAssistantSettings

    def __init__(self, name: str, settings: Any, context: SinkContext) -> None:
        assert context.link
        self._to_describe: Backlog[Entity] = Backlog(f"messages under {settings.prefix}/")
        self._to_update: Backlog[str] = Backlog("devices' states")
        super().__init__(name, settings, context, context.link, self._to_describe, self._to_update)
        self._prove_at = math.inf
        self._known: set[Entity] = set()
        self._senders: dict[Monitor, bytes] = {}  # which of its devices, when we last looked
        self._watched: set[str] = set()
        self._forgotten: set[str] = set()

    def start(self) -> None:
        self._link.subscribe(f"{self.settings.prefix}/status", self._hear_birth)
        super().start()

    def renew(self) -> None:
        self._prove_at = 0.0
        self._take_stock(afresh=True)

    def _hear_birth(self, delivery: Delivery) -> None:
        if b"online" in delivery.payloads and not delivery.retained:
            self.renew()

    def hear_alarm(self, alarm: Alarm) -> None:
        self._want((alarm.key.device, None))
        self._to_update.add([alarm.key.device])

    def _want(self, entity: Entity) -> None:
        if entity not in self._known:
            self._known.add(entity)
            self._to_describe.add([entity])

    def tick(self) -> None:
        super().tick()
        self._to_describe.retry()
        self._to_update.retry()
        if self._proof.problem and time.monotonic() >= self._prove_at:
            self._to_describe.add(islice(self._known, 1))
        self._take_stock()

    def _take_stock(self, afresh: bool = False) -> None:
        # A flag for each device. Stray messages and the hosts of a flow log are not worth an entity each.
        senders = {monitor: monitor.silence.regular.tobytes() for monitor in self.context.monitors.values()}
        afresh |= senders.keys() != self._senders.keys()
        if afresh:
            self._senders = {}
            self._to_update.add(device for device, _ in self._known)  # their last news may be lost
            self._known.clear()
            for key in self.context.book.standing:
                self._want((key.device, None))
        if senders != self._senders:
            watched = set()
            for monitor, sending in senders.items():
                for name in (name for name, device in monitor.index.items() if sending[device]):
                    watched.add(name)
                    self._want((name, None))
                    self._want((name, monitor if "value" in monitor.model.outputs else None))
            self._to_update.add(watched ^ self._watched)
            self._forgotten = (self._forgotten | self._watched) - watched
            self._senders = senders
            self._watched = watched
        if afresh:
            self._to_describe.keep_only(self._known)

    def send(self) -> None:
        book = self.context.book
        while self._to_describe.ready and self._link.spare > 0:
            self._describe(*self._to_describe.take())
        while self._to_update.ready and self._link.room > 0:
            device, receipt = self._to_update.take()
            standing = (book.standing[key] for key in book.of_device(device))
            alarms = [
                f"{it.key.name}: {it.message}" for it in standing if it.state in ANNOUNCED and not it.advisory
            ]
            without_alarms = None if device in self._forgotten else "OFF"
            body = encode({"problem": "ON" if alarms else without_alarms, "alarms": alarms[:LISTED]})
            self._link.publish(topics.of_gateway(self.context.gateway, "device", device), body, True, receipt)

    def _describe(self, entity: Entity, receipt: Receipt) -> None:
        """A template renders null as `None`, which Home Assistant takes for unknown."""
        device, monitor = entity
        gateway = self.context.gateway
        if monitor is None:
            component, name = "binary_sensor", "Alarm"
            topic = topics.of_gateway(gateway, "device", device)
            details = {"value_template": "{{ value_json.problem }}", "device_class": "problem"}
            self._to_update.add([device])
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
        message = f"{self.settings.prefix}/{component}/{identifier}/config", encode(config)
        if time.monotonic() >= self._prove_at:
            self._prove_at = time.monotonic() + PROVE_EVERY
            self._proof.expect(*message)
        self._link.publish(*message, True, receipt)
