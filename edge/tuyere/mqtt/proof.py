"""Shows that what we publish to a topic gets through, or says why it does not.

An MQTT 5 broker says so in its PUBACK. One of 3.1.1 acknowledges even what it discards, so we listen for our
own message. Silence may only mean that we may not read it: a broker that also speaks MQTT 5 is then asked
in that, over a second connection.
"""

import logging
import math
import re
import time
from collections import Counter

from msgspec.structs import replace

from tuyere.delivery import Delivery
from tuyere.mqtt.link import Link
from tuyere.mqtt.outbound import BUSY, Receipt

log = logging.getLogger(__name__)

ECHO_SECONDS = 10.0
ASK_EVERY = 60.0  # seconds between second connections
SHUNNED_AFTER = 3  # connections in a row that ended before our subscription was answered
THINGS_STACK = re.compile(r"v3/[^/]+/(devices/|#)")
REFUSED = "the broker refuses {0}: {1}"
DISCARDED = "the broker acknowledges {0} but does not pass it on; let us write and read it"
NO_BROKER = "The Things Stack discards all that we publish; bridge it to a broker, or add another sink"
UNKNOWN = "nothing shows that the broker passes on {0}; let us read it, or use MQTT 5"


class Proof:
    def __init__(self, link: Link) -> None:
        self._refused: str | None = None
        self._unheard: str | None = None
        self._link = link
        self._topic = ""
        self._payload = b""
        self._listening = False
        self._hang_ups = 0
        self._echo_due = math.inf
        self._asking: Link | None = None
        self._done_asking = False
        self._asked_at = -math.inf

    @property
    def problem(self) -> str | None:
        return self._refused or self._unheard

    def expect(self, topic: str, payload: bytes) -> Receipt:
        """Call before publishing a message that is to be proof. Gives a receipt, for one that has none."""
        if topic != self._topic:
            self._stop_listening()
        self._topic = topic
        self._payload = payload
        if self._link.version_5:
            self._unheard = None
        else:
            if not self._listening and self._hang_ups < SHUNNED_AFTER:
                self._listening = True
                self._link.subscribe(topic, self._hear, qos=0)  # so that it waits behind no backlog
            self._echo_due = min(self._echo_due, time.monotonic() + ECHO_SECONDS)
        return self._receipted

    def disconnected(self) -> None:
        self._hang_ups += self._listening and self._topic in self._link.unanswered
        self._stop_listening()
        self.close()

    def close(self) -> None:
        if self._asking:
            self._asking.close()
        self._asking = None
        self._done_asking = False

    def tick(self) -> None:
        now = time.monotonic()
        if self._asking:
            self._go_on_asking(self._asking)
        elif now >= self._echo_due and not self._link.behind:
            self._echo_due = math.inf
            if self._link.settings.protocol == "auto":  # it has turned MQTT 5 down already
                self._judge_the_silence()
            elif now >= self._asked_at + ASK_EVERY:
                self._asked_at = now
                self._asking = Link(replace(self._link.settings, protocol="5"), None, Counter(), lambda: None)
                self._asking.quiet = True

    def _stop_listening(self) -> None:
        if self._listening:
            self._link.unsubscribe(self._topic, self._hear)
        self._listening = False
        self._echo_due = math.inf

    def _hear(self, delivery: Delivery) -> None:
        self._hang_ups = 0
        if not delivery.retained or self._payload in delivery.payloads:
            self._echo_due = math.inf
            self._unheard = None

    def _receipted(self, refusal: str | None) -> None:
        if refusal:
            self._echo_due = math.inf
        if refusal not in BUSY:
            self._refused = refusal and REFUSED.format(self._topic, refusal)

    def _go_on_asking(self, asking: Link) -> None:
        asking.read()
        asking.tick()
        if asking.problem:
            self._judge_the_silence()
        if asking.problem or self._done_asking:
            self.close()
        elif asking.online and asking.settled:
            asking.publish(self._topic, self._payload, receipt=self._answered)
            asking.write()

    def _answered(self, refusal: str | None) -> None:
        if refusal not in BUSY:
            self._unheard = refusal and REFUSED.format(self._topic, refusal)
        self._done_asking = True

    def _judge_the_silence(self) -> None:
        link = self._link
        if self._listening and self._topic not in link.refused:
            self._unheard = DISCARDED.format(self._topic)
        elif any(map(THINGS_STACK.match, link.topics_in_use)):
            self._unheard = NO_BROKER
        else:
            self._unheard = None
            link.notice(UNKNOWN.format(self._topic))
