"""One connection to the broker, kept up for as long as we run. It is driven by the caller's loop."""

import logging
import os
import socket
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Collection
from concurrent.futures import Future
from typing import Any

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from tuyere.backoff import Backoff
from tuyere.mqtt.framing import BulkClient
from tuyere.mqtt.negotiation import Negotiation
from tuyere.mqtt.outbound import MOST_UNRECEIPTED, Limits, Outbound, Receipt
from tuyere.mqtt.quarantine import Quarantine
from tuyere.mqtt.settings import BrokerSettings, Credentials
from tuyere.mqtt.subscriptions import Handler, Subscriptions
from tuyere.times import format_duration

log = logging.getLogger(__name__)

KEEP_ALIVE = 30
RECEIVE_MAXIMUM = 4096  # messages that the broker may send ahead of our acknowledgements
SESSION_SECONDS = 7 * 86_400
RETRY = Backoff(first=0.25, longest=5.0)
ANSWER_SECONDS = 10.0
STEADY_SECONDS = 2 * RETRY.longest  # a connection that ends sooner is no reason to try again at once
SMALLEST_WINDOW = 10
MOST_SILENCES = 3  # deadlines for a PUBACK that may pass in a row, before we try a new connection
SUSPICION_SECONDS = 60.0  # a connection that has lasted so long was not ended by anything that we still send
WILL_LIMITS = NO_QOS, NO_RETAIN = "QoS not supported", "Retain not supported"
UNREACHABLE = "cannot reach the broker at %s: %s; %s. Trying again."
ADVICE = "check its address, TLS and login"
ADVICE_IF_BRIEF = "check that no other agent has the same name or client_id, and read the broker's log"


class Link:
    """With a `client_id` the session persists, so the broker keeps messages for us while we are away."""

    def __init__(
        self, settings: BrokerSettings, client_id: str | None, drops: Counter[str], wake: Callable[[], None]
    ) -> None:
        self.settings = settings
        self.will: tuple[str, bytes] | None = None
        self.quiet = False  # its user tells of its troubles, so it logs none
        self.patience = ANSWER_SECONDS  # for a PUBACK
        self.watchers: list[Callable[[], None]] = []  # called when `online` or `problem` has changed
        self.taps: dict[str, Callable[[str, bytes], Receipt]] = {}  # give receipts to others' messages
        self.online = False  # connected and subscribed
        self.problem: str | None = None
        self.admissions = 0  # times that the broker has let us in; messages may come from then on
        self.connections = 0  # times that we have gone online
        self.resumed = False  # whether the broker still had our session, each time since this was last set
        self.forgotten: set[str] = set()  # the filters of sessions that it had lost, until this is cleared
        self.notices: list[str] = []  # what this broker cannot do for us
        self.losses: deque[str] = deque(maxlen=100)  # of readings; the loop raises `readings-lost`
        self._credentials = Credentials(settings)
        self._client_id = client_id
        self._drops = drops
        self._wake = wake
        self._subscriptions = Subscriptions(drops)
        self.refused = self._subscriptions.refused  # the filters that the broker will not let us have
        self._negotiation = Negotiation(settings.protocol)
        self._quarantine = Quarantine()
        self._will_qos = 1
        self._will_retained = True
        self._client: BulkClient | None = None
        self._connecting: Future[BulkClient] | None = None
        self._next_try = self._online_since = 0.0
        self._failures = self._brief_connections = 0  # in a row
        self._begin_connection()

    def _begin_connection(self) -> None:
        self._unacknowledged: list[bytes] = []
        self._outbound = Outbound(self.version_5, Limits(), int, self._quarantine)
        self._widest = SMALLEST_WINDOW
        self._more_to_read = self._receipts_came = False
        self._admitted = self._leaving = False
        self._refusal: str | None = None  # of our CONNECT
        self._ending = ""  # why, if we know
        self._deadline = time.monotonic() + ANSWER_SECONDS

    def recall(self, kept: bytes | None, keep: Callable[[bytes], None]) -> None:
        """Give what `keep` was last given, so that filters which we no longer want leave the session."""
        self._subscriptions.held = set(filter(None, (kept or b"").decode(errors="replace").split("\0")))
        self._subscriptions.keep = keep

    def subscribe(self, topic_filter: str, handler: Handler, qos: int = 1) -> None:
        self._subscriptions.add(topic_filter, handler)
        if self._client and self._client.is_connected():
            self._subscriptions.ask(self._client, topic_filter, qos)

    def unsubscribe(self, topic_filter: str, handler: Handler | None = None) -> None:
        if self._subscriptions.remove(topic_filter, handler) and self._client and self._client.is_connected():
            self._subscriptions.drop(self._client, topic_filter)

    def notice(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)
            self._log(logging.WARNING, "%s", text)

    @property
    def version_5(self) -> bool:
        return self._negotiation.terms.version_5

    @property
    def unanswered(self) -> Collection[str]:
        """The filters that we have asked for, with no answer yet."""
        return self._subscriptions.unanswered.values()

    @property
    def topics_in_use(self) -> list[str]:
        return self._subscriptions.in_use

    @property
    def room(self) -> int:
        """How many more messages may be published before some are receipted."""
        return self._outbound.capacity - len(self._outbound) if self.online else 0

    @property
    def spare(self) -> int:
        """The room for what can wait, which leaves some for alarms."""
        return self.room - self._outbound.capacity // 4

    @property
    def behind(self) -> bool:
        """Whether the broker probably has more for us at once, or has made room for what waits."""
        return self._more_to_read or (self._receipts_came and bool(self._outbound.queue or self.spare <= 0))

    def publish(
        self, topic: str, payload: bytes, retain: bool = False, receipt: Receipt | None = None, qos: int = 1
    ) -> bool:
        """It leaves at the next `write`. Nothing outlives a connection: what must, belongs in the outbox."""
        if not self.online or len(self._outbound) >= 3 * MOST_UNRECEIPTED:
            return False
        if not receipt and topic in self.taps:
            receipt = self.taps[topic](topic, payload)
        self._outbound.queue.append((topic, payload, qos, retain, receipt))
        return True

    def publish_once(self, topic: str, payload: bytes) -> None:
        """At QoS 0, which Sparkplug requires of its commands."""
        self.publish(topic, payload, qos=0)

    def read(self) -> bool:
        """Take what has arrived to its handlers. True if there were messages."""
        client = self._client
        if client is None:
            self._try_to_connect()
            return False
        inbound = client.read()
        if self._leaving:  # what came with the CONNACK is not acknowledged, so it will come again
            client.disconnect()
            self._hang_up()
            self._negotiation.start_over()
            return False
        self._unacknowledged += inbound.packet_ids
        self._receipts_came = bool(inbound.answers) and self._outbound.settle(inbound.answers)
        # A broker that waits for acknowledgements sends the same, largest, number each time.
        count = len(inbound.packet_ids)
        self._more_to_read = client.more_to_read or count >= self._widest
        self._widest = max(count, self._widest)
        if inbound.oversized:
            self._drops["too-large"] += inbound.oversized
        if inbound.topics:
            self._subscriptions.dispatch(inbound)
        if client.socket() is None:
            self._broken()
        return bool(inbound.topics)

    def write(self, acknowledge: bool = False) -> None:
        """Acknowledge what has been read only once all that it caused is safe."""
        if client := self._client:
            outbound = self._outbound
            packet_ids = self._unacknowledged if acknowledge else []
            packets = outbound.packets() if outbound.queue and not client.want_write() else b""
            client.write(packets, packet_ids)
            packet_ids.clear()
            if outbound and outbound.settle([]):  # no PUBACK will come to wake the loop for these
                self._wake()

    def tick(self) -> None:
        if not self._client:
            return
        now = time.monotonic()
        self._client.loop_misc()
        self._outbound.expire(self.patience)
        deaf = self._outbound.silences >= MOST_SILENCES and not self._more_to_read
        if deaf or (not self.online and now > self._deadline):
            self._disconnected("it does not answer")
        elif self._quarantine.suspects and self.online and now > self._online_since + SUSPICION_SECONDS:
            self._quarantine.acquit_the_unproven()

    def waiting_for(self) -> tuple[list[Any], list[Any], float]:
        """The sockets to watch for reading and for writing, and the longest to wait."""
        if self._client is None:
            return [], [], 60.0 if self._connecting else max(0.0, self._next_try - time.monotonic())
        connection = self._client.socket()
        if connection is None or self._client.more_to_read:
            return [], [], 0.0
        return [connection], [connection] if self._client.want_write() else [], 60.0

    def read_receipts(self) -> None:
        """For when we are stopping: messages are left unacknowledged, for the broker to send again."""
        if self._client:
            self.write()
            self._outbound.settle(self._client.read().answers)
            if self._client.socket() is None:
                self.close()

    @property
    def settled(self) -> bool:
        return not self.online or not self._outbound

    def close(self) -> None:
        self.write()
        if self._client and (connection := self._client.socket()):
            barred = self.will and self._quarantine.suspect(self.will[0])
            if self.will and (self._outbound.queue or barred):  # no goodbye has left, so the will must say it
                connection.close()
            else:
                self._client.disconnect()
        self._client = None
        self.online = False

    def _try_to_connect(self) -> None:
        """Name look-up, TCP and TLS can each block for seconds, so they get a thread."""
        if self._connecting is None:
            if time.monotonic() >= self._next_try:
                self._connecting = Future()
                threading.Thread(target=self._connect, args=(self._connecting,), daemon=True).start()
        elif self._connecting.done():
            attempt, self._connecting = self._connecting, None
            try:
                self._client = attempt.result()
            except (OSError, UnicodeError) as error:
                self._retry_later(getattr(error, "strerror", None) or str(error))
            self._begin_connection()

    def _connect(self, attempt: "Future[BulkClient]") -> None:
        try:
            # A broker need take no id but one of 1 to 23 letters and digits.
            name = self._client_id or f"tuyere{os.urandom(8).hex()}"
            client = BulkClient(name, self.version_5, bool(self._client_id))
            self._credentials.give_to(client)
            client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
            client.on_disconnect = self._on_disconnect
            if self.will and self._negotiation.terms.will:
                client.will_set(*self.will, self._will_qos, self._will_retained)
            session: dict[str, Any] = {}
            if self.version_5:
                properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
                properties.ReceiveMaximum = RECEIVE_MAXIMUM
                properties.SessionExpiryInterval = SESSION_SECONDS if self._client_id else 0
                session = {"clean_start": not self._client_id, "properties": properties}
            client.connect(*self.settings.address, KEEP_ALIVE, **session)
            if isinstance(connection := client.socket(), socket.socket):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            attempt.set_result(client)
        except BaseException as error:
            attempt.set_exception(error)
        self._wake()

    def _hang_up(self) -> None:
        if self._client and (connection := self._client.socket()):
            connection.close()
        self._client = None
        self.online = False

    def _broken(self) -> None:
        """The broker, or the network, has ended the connection."""
        if self.online:
            self._disconnected(self._ending or "the connection was lost", self._outbound.blame())
        elif self._admitted:
            asked = "".join(f' when we asked for "{it}"' for it in list(self.unanswered)[:1])
            self._disconnected((self._ending or "the connection was lost") + asked)
        elif self._refusal in WILL_LIMITS or not self._negotiation.turned_away(
            self._refusal, bool(self.will)
        ):
            self._disconnected(self._ending or "it closed the connection")
        else:  # other terms may suit it, so this is no cause for a warning yet
            self._hang_up()

    def _disconnected(self, why: str, on_trial: bool = False) -> None:
        if self.online:
            brief = time.monotonic() < self._online_since + STEADY_SECONDS and not on_trial
            self._brief_connections = self._brief_connections + 1 if brief else 0
            self._failures = self._brief_connections
        advice = ADVICE_IF_BRIEF if self.online and self._brief_connections > 2 else ADVICE
        self._hang_up()
        self._retry_later(why, advice)

    def _retry_later(self, why: str, advice: str = ADVICE) -> None:
        if why != self.problem:
            self._log(logging.WARNING, UNREACHABLE, self.settings, why, advice)
        self.problem = why
        self._negotiation.start_over()
        self._next_try = time.monotonic() + RETRY.delay(self._failures)
        self._failures += 1
        self._tell_watchers()

    def _on_connect(self, client: Any, _data: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self._refusal = str(reason)
            self._ending = f"it refused us ({reason})"
            self._will_qos &= self._refusal != NO_QOS
            self._will_retained &= self._refusal != NO_RETAIN
            return
        if not flags.session_present:
            self.resumed = False
            self.forgotten |= self._subscriptions.held
        if not self._negotiation.accepted():
            self._leaving = True
            return
        usual = Limits._field_defaults
        limits = Limits._make(getattr(properties, name, usual[name]) for name in Limits._fields)
        self._note_shortcomings(limits, getattr(properties, "SessionExpiryInterval", SESSION_SECONDS))
        self._admitted = True
        self.admissions += 1
        self._outbound = Outbound(self.version_5, limits, client.next_id, self._quarantine)
        self._subscriptions.renew(client)
        self._go_online()

    def _note_shortcomings(self, limits: Limits, session_seconds: int) -> None:
        shortcomings = {
            "retains nothing, so a late subscriber sees no standing alarm": not limits.RetainAvailable,
            "offers only QoS 0, so a broken connection loses what is on its way": not limits.MaximumQoS,
            "refuses our will, so nobody is told if we die": not self._negotiation.terms.will,
            f"keeps readings for only {format_duration(session_seconds)} while we are away": (
                self._client_id and session_seconds < SESSION_SECONDS
            ),
        }
        told, self.notices = self.notices, [f"the broker {it}" for it, met in shortcomings.items() if met]
        for text in self.notices:
            if text not in told:
                self._log(logging.WARNING, "%s", text)

    def _on_subscribe(self, client: Any, _data: Any, request: int, reasons: Any, _properties: Any) -> None:
        self._subscriptions.on_suback(client, request, reasons)
        self._go_online()

    def _go_online(self) -> None:
        if not (self.online or self.unanswered):
            version = "5" if self.version_5 else "3.1.1"
            self._log(logging.INFO, "connected to the broker at %s (MQTT %s)", self.settings, version)
            self.online = True
            self.problem = None
            self._online_since = time.monotonic()
            self.connections += 1
            self._tell_watchers()

    def _on_disconnect(self, _client: Any, _data: Any, flags: Any, reason: Any, _properties: Any) -> None:
        if flags.is_disconnect_packet_from_server:
            self._ending = f"it sent us away ({reason})"

    def _tell_watchers(self) -> None:
        for watcher in self.watchers:
            watcher()

    def _log(self, level: int, *message: Any) -> None:
        if not self.quiet:
            log.log(level, *message)
