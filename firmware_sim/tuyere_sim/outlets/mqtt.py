"""Rows as JSON messages, each of which the broker must acknowledge."""

import logging
import socket
import time
from collections.abc import Callable

import msgspec
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tuyere.errors import TuyereError
from tuyere.mqtt import topics
from tuyere.mqtt.settings import BrokerSettings, Credentials
from tuyere_sim.outlets.outlet import Outlet
from tuyere_trainer.tables import Recording

log = logging.getLogger(__name__)

WINDOW = 20  # messages not yet acknowledged; Mosquitto takes no more by default
PATIENCE = 30.0  # seconds


class Publisher:
    """Runs on the caller's thread. After a lost connection it reconnects, and sends again what is owed."""

    def __init__(self, url: str) -> None:
        try:
            self.broker = BrokerSettings(url=url)
        except ValueError as error:
            raise TuyereError(str(error)) from None
        self._owed = 0
        self._refusal: str | None = None
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        Credentials(self.broker).give_to(client)
        client.on_publish = self._acknowledged
        client.on_connect = lambda _, __, ___, reason, ____: self._connected(reason.is_failure, str(reason))
        client.on_socket_open = lambda _, __, opened: opened.setsockopt(  # type: ignore[attr-defined]
            socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
        )
        try:
            client.connect(*self.broker.address, keepalive=0)  # between readings, nobody is here to ping
        except OSError as error:
            why = error.strerror or error
            raise TuyereError(f"cannot reach the broker at {self.broker}: {why}; is it running?") from None
        self._wait(client.is_connected)

    def publish(self, topic: str, payload: bytes) -> None:
        self._wait(lambda: self._owed < WINDOW)
        self._owed += 1
        self._client.publish(topic, payload, 1)

    def flush(self) -> None:
        self._wait(lambda: not self._owed)

    def close(self) -> None:
        self._client.disconnect()

    def _acknowledged(self, *_: object) -> None:
        self._owed -= 1

    def _connected(self, refused: bool, reason: str) -> None:
        self._refusal = reason if refused else None

    def _wait(self, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not done():
            lost = self._client.loop(0.2)
            if self._refusal:
                raise TuyereError(f"the broker at {self.broker} says: {self._refusal}; check the login")
            if time.monotonic() > deadline:
                raise TuyereError(f"the broker at {self.broker} has not answered for {PATIENCE:.0f} s")
            if lost:
                time.sleep(0.2)
                try:
                    self._client.reconnect()
                except OSError:
                    continue


class MqttOutlet(Outlet):
    def __init__(self, recording: Recording, url: str, topic: str) -> None:
        super().__init__(recording)
        self._topics = [topic.replace("+", topics.escape(name)) for name in self.devices]
        self._named = ["+" not in topic or topics.escape(name) != name for name in self.devices]
        self._publisher = Publisher(url)
        self.callback(self._publisher.close)
        log.info("Publishing to %s on %s.", topic, self._publisher.broker)

    def send(self, row: int) -> None:
        device, message = self.recording.device[row], self.message(row)
        if self._named[device]:  # where the topic cannot say it
            message["device"] = self.devices[device]
        self._publisher.publish(self._topics[device], msgspec.json.encode(message))

    def finish(self) -> None:
        self._publisher.flush()
