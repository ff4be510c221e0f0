"""One connection to the broker, kept up for as long as we run. It is driven by the caller's loop."""

import logging
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from tuyere.mqtt.framing import BulkClient
from tuyere.mqtt.routes import Handler, Routes
from tuyere.mqtt.settings import BrokerSettings, Credentials

log = logging.getLogger(__name__)

KEEP_ALIVE = 30
RECEIVE_MAXIMUM = 4096  # messages that the broker may send ahead of our acknowledgements
SESSION_SECONDS = 7 * 86_400
FIRST_RETRY, LAST_RETRY = 0.25, 5.0
ANSWER_SECONDS = 10.0
MAX_IN_FLIGHT = 200
SMALLEST_WINDOW = 10

Receipt = Callable[[str | None], None]  # called with None once the broker has a message, or with its refusal


class Link:
    """With a `client_id` the session persists, so the broker keeps messages for us while we are away."""

    def __init__(
        self, settings: BrokerSettings, client_id: str | None, drops: Counter[str], wake: Callable[[], None]
    ) -> None:
        self.settings = settings
        self.will: tuple[str, bytes] | None = None
        self.online = False  # connected and subscribed
        self.problem: str | None = None
        self.refused: set[str] = set()  # filters that the broker will not let us subscribe to
        self.connections = 0
        self.behind = False  # the broker probably has more for us at once
        self._credentials = Credentials(settings)
        self._client_id, self._drops, self._wake = client_id, drops, wake
        self._routes = Routes(drops)
        self._version_5 = settings.protocol != "3.1.1"
        self._client: BulkClient | None = None
        self._dialling: Future[BulkClient] | None = None
        self._next_try, self._pause = 0.0, FIRST_RETRY
        self._begin_connection()

    def _begin_connection(self) -> None:
        self._unacknowledged: list[bytes] = []
        self._receipts: dict[int, Receipt | None] = {}
        self._asked: dict[int, list[str]] = {}
        self._window, self._widest = MAX_IN_FLIGHT, SMALLEST_WINDOW
        self._answered, self._ending = False, ""
        self._deadline = time.monotonic() + ANSWER_SECONDS

    def subscribe(self, topic_filter: str, handler: Handler) -> None:
        self._routes.add(topic_filter, handler)
        if self._client and self._client.is_connected():
            self._ask_for([topic_filter])

    def unsubscribe(self, topic_filter: str) -> None:
        self._routes.remove(topic_filter)
        if self._client and self._client.is_connected():
            self._client.unsubscribe(topic_filter)

    @property
    def room(self) -> int:
        """How many more messages may be published before some are receipted."""
        return self._window - len(self._receipts) if self.online else 0

    def publish(
        self, topic: str, payload: bytes, retain: bool = False, receipt: Receipt | None = None
    ) -> bool:
        """At QoS 1. Nothing is kept across connections: what must arrive belongs in the outbox."""
        if not (self.online and self._client) or len(self._receipts) >= 10 * MAX_IN_FLIGHT:
            return False
        self._receipts[self._client.publish(topic, payload, 1, retain).mid] = receipt
        return True

    def publish_once(self, topic: str, payload: bytes) -> None:
        """At QoS 0, which Sparkplug requires of its commands."""
        if self._client and self.room > 0:
            self._client.publish(topic, payload)

    def read(self) -> bool:
        """Take what has arrived to its handlers. True if there were messages."""
        client = self._client
        if client is None:
            self._dial()
            return False
        inbound = client.read()
        self._unacknowledged += inbound.packet_ids
        # A broker that waits for acknowledgements sends the same, largest, number each time.
        count = len(inbound.packet_ids)
        self.behind, self._widest = client.more_to_read or count >= self._widest, max(count, self._widest)
        if inbound.oversized:
            self._drops["too-large"] += inbound.oversized
        if inbound.topics:
            self._routes.dispatch(inbound)
        if client.socket() is None:
            self._hang_up()
        return bool(inbound.topics)

    def acknowledge(self) -> None:
        """Call once all that the messages caused is safe."""
        if self._client:
            if self._unacknowledged:
                self._client.acknowledge(self._unacknowledged)
                self._unacknowledged = []
            elif self._client.want_write():
                self._client.loop_write()

    def tick(self) -> None:
        if self._client:
            self._client.loop_misc()
            if not self.online and time.monotonic() > self._deadline:
                self._ending, self._answered = "it does not answer", True
                self._hang_up()

    def waiting_for(self) -> tuple[list[Any], list[Any], float]:
        """The sockets to watch for reading and for writing, and the longest to wait."""
        if self._client is None:
            return [], [], 60.0 if self._dialling else max(0.0, self._next_try - time.monotonic())
        connection = self._client.socket()
        if connection is None or self._client.more_to_read:
            return [], [], 0.0
        return [connection], [connection] if self._client.want_write() else [], 60.0

    def read_receipts(self) -> None:
        """For when we are stopping: messages are left unacknowledged, for the broker to send again."""
        if self._client:
            self._client.loop_write()
            self._client.read()
            if self._client.socket() is None:
                self.close()

    @property
    def settled(self) -> bool:
        return not self.online or not self._receipts

    def close(self) -> None:
        if self._client:
            self._client.disconnect()
        self._client, self.online = None, False

    def _dial(self) -> None:
        """Name look-up, TCP and TLS can each block for seconds, so they get a thread."""
        if self._dialling is None:
            if time.monotonic() >= self._next_try:
                self._dialling = Future()
                threading.Thread(target=self._connect, args=(self._dialling,), daemon=True).start()
        elif self._dialling.done():
            dialled, self._dialling = self._dialling, None
            try:
                self._client = dialled.result()
            except (OSError, UnicodeError) as error:
                self._retry_later(getattr(error, "strerror", None) or str(error))
            self._begin_connection()

    def _connect(self, dialled: "Future[BulkClient]") -> None:
        try:
            client = BulkClient(self._client_id or "", self._version_5, bool(self._client_id))
            self._credentials.give_to(client)
            client.max_inflight_messages_set(MAX_IN_FLIGHT)
            client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
            client.on_publish, client.on_disconnect = self._on_publish, self._on_disconnect
            if self.will:
                client.will_set(*self.will, qos=1, retain=True)
            session: dict[str, Any] = {}
            if self._version_5:
                properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
                properties.ReceiveMaximum = RECEIVE_MAXIMUM
                properties.SessionExpiryInterval = SESSION_SECONDS if self._client_id else 0
                session = {"clean_start": not self._client_id, "properties": properties}
            client.connect(*self.settings.address, KEEP_ALIVE, **session)
            if isinstance(connection := client.socket(), socket.socket):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            dialled.set_result(client)
        except BaseException as error:
            dialled.set_exception(error)
        self._wake()

    def _hang_up(self) -> None:
        if self._client and (connection := self._client.socket()):
            connection.close()
        why = self._ending or ("the connection was lost" if self._answered else "it closed the connection")
        self._client, self.online, self.behind = None, False, False
        if self._version_5 and not self._answered and self.settings.protocol == "auto":
            self._version_5 = False  # perhaps an older broker, which is no cause for a warning yet
        else:
            self._retry_later(why)

    def _retry_later(self, why: str) -> None:
        if why != self.problem:
            log.warning("cannot reach the broker at %s: %s; check its address, TLS and login. Trying again.",
                        self.settings, why)  # fmt: skip
        self.problem, self._version_5 = why, self.settings.protocol != "3.1.1"
        self._next_try = time.monotonic() + self._pause
        self._pause = min(2 * self._pause, LAST_RETRY)

    def _on_connect(self, client: Any, _data: Any, _flags: Any, reason: Any, properties: Any) -> None:
        self._answered = reason != "Unsupported protocol version"
        if reason.is_failure:
            self._ending = f"it refused us ({reason})"
            return
        self._window = min(MAX_IN_FLIGHT, getattr(properties, "ReceiveMaximum", MAX_IN_FLIGHT))
        client.limit_in_flight(self._window)
        if self._routes.filters:
            self._ask_for(self._routes.filters)
        else:
            self._go_online()

    def _ask_for(self, filters: list[str]) -> None:
        if self._client and (request := self._client.subscribe([(each, 1) for each in filters])[1]):
            self._asked[request] = list(filters)

    def _on_subscribe(self, _client: Any, _data: Any, request: int, reasons: Any, _properties: Any) -> None:
        for topic_filter, reason in zip(self._asked.pop(request, ()), reasons, strict=False):
            self.refused.discard(topic_filter)
            if reason.is_failure:
                log.warning('the broker refused the subscription to "%s": %s', topic_filter, reason)
                self.refused.add(topic_filter)
        if not self.online:
            self._go_online()

    def _go_online(self) -> None:
        log.info(
            "connected to the broker at %s (MQTT %s)", self.settings, "5" if self._version_5 else "3.1.1"
        )
        self.online, self.problem, self._pause = True, None, FIRST_RETRY
        self.connections += 1

    def _on_publish(self, _client: Any, _data: Any, message: int, reason: Any, _properties: Any) -> None:
        if receipt := self._receipts.pop(message, None):
            receipt(str(reason) if reason.is_failure else None)

    def _on_disconnect(self, _client: Any, _data: Any, flags: Any, reason: Any, _properties: Any) -> None:
        if flags.is_disconnect_packet_from_server:
            self._ending = f"it sent us away ({reason})"
