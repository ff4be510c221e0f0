"""Rows as JSON messages, each of which the broker must acknowledge."""

import logging
import threading
from queue import Empty, SimpleQueue

import msgspec
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from tuyere.errors import TuyereError
from tuyere.mqtt import topics
from tuyere.mqtt.settings import BrokerSettings, Credentials
from tuyere_sim.outlets.outlet import Outlet, OutletOptions
from tuyere_sim.simulation import Simulated

log = logging.getLogger(__name__)

WINDOW = 200  # messages not yet acknowledged
TIMEOUT = 30.0  # seconds


class Publisher:
    """After a lost connection it reconnects, and sends again what was not acknowledged."""

    def __init__(self, url: str) -> None:
        try:
            self.broker = BrokerSettings(url=url)
        except ValueError as error:
            raise TuyereError(str(error)) from None
        self._room = threading.Semaphore(WINDOW)
        verdicts: SimpleQueue[ReasonCode] = SimpleQueue()
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        Credentials(self.broker).give_to(client)
        client.max_inflight_messages_set(WINDOW)
        client.reconnect_delay_set(1, 2)
        client.on_publish = lambda *_: self._room.release()
        client.on_connect = lambda _, __, ___, verdict, ____: verdicts.put(verdict)
        try:
            client.connect(*self.broker.address)
        except OSError as error:
            why = error.strerror or error
            raise TuyereError(f"cannot reach the broker at {self.broker}: {why}; is it running?") from None
        client.loop_start()
        try:
            verdict = verdicts.get(timeout=TIMEOUT)
            refusal = f"says: {verdict}; check the login" if verdict.is_failure else None
        except Empty:
            refusal = "does not answer in MQTT; check the URL"
        if refusal:
            self.close()
            raise TuyereError(f"the broker at {self.broker} {refusal}")

    def publish(self, topic: str, payload: bytes) -> None:
        self._take_room()
        self._client.publish(topic, payload, 1)

    def flush(self) -> None:
        for _ in range(WINDOW):
            self._take_room()
        self._room.release(WINDOW)

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def _take_room(self) -> None:
        if not self._room.acquire(timeout=TIMEOUT):
            raise TuyereError(f"the broker at {self.broker} has not answered for {TIMEOUT:.0f} s")


class MqttOutlet(Outlet):
    def __init__(self, simulated: Simulated, options: OutletOptions) -> None:
        super().__init__(simulated, options)
        topic = options.topic
        self._topics = [topic.replace("+", topics.escape(name)) for name in self.devices]
        self._named = ["+" not in topic or topics.escape(name) != name for name in self.devices]
        self._publisher = Publisher(options.broker or "")
        self.callback(self._publisher.close)
        log.info("Publishing to %s on %s.", topic, self._publisher.broker)

    def send(self, row: int) -> None:
        device = self.recording.device[row]
        message = self.message(row)
        if self._named[device]:  # where the topic cannot say it
            message["device"] = self.devices[device]
        self._publisher.publish(self._topics[device], msgspec.json.encode(message))

    def finish(self) -> None:
        self._publisher.flush()
