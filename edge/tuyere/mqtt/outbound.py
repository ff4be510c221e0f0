"""What we publish on one connection: framed in bulk, within the broker's limits, and receipted in order."""

import logging
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from tuyere.mqtt.framing import framed
from tuyere.mqtt.quarantine import Quarantine, Suspect

log = logging.getLogger(__name__)

MOST_UNRECEIPTED = 1000
MOST_DOUBLINGS = 4  # of the time that we wait for a PUBACK
TOO_LARGE = "Packet too large"
UNANSWERED = "No answer in time"
HUNG_UP = "It hangs up"  # as we have just found
BARRED = "It hangs up on this topic"  # as we knew, so the message was not sent
LOST = "%s is lost: the broker takes no packet over %d bytes; raise its limit"
REFUSALS = {
    0x83: "Implementation specific error", 0x87: "Not authorized", 0x90: "Topic name invalid",
    0x95: TOO_LARGE, 0x97: "Quota exceeded", 0x99: "Payload format invalid",
}  # fmt: skip
NEVER_TAKEN = (REFUSALS[0x90], TOO_LARGE, REFUSALS[0x99])  # the fault is in that one message
BUSY = (REFUSALS[0x97], UNANSWERED)  # the fault is likely in no message

Receipt = Callable[[str | None], None]  # called with None once the broker has a message, or with its refusal
Publication = tuple[str, bytes, int, bool, Receipt | None]  # topic, payload, QoS, whether to retain


class Limits(NamedTuple):
    """Named as an MQTT 5 broker states them. It hangs up on a client that breaks one."""

    ReceiveMaximum: int = 200  # where it is not said; Mosquitto allows a 3.1.1 client any number
    MaximumPacketSize: int = 2**28
    MaximumQoS: int = 1
    RetainAvailable: int = 1


class Outbound:
    def __init__(
        self, version_5: bool, limits: Limits, next_id: Callable[[], int], quarantine: Quarantine
    ) -> None:
        self._limits = limits
        self._next_id = next_id
        self._quarantine = quarantine
        self._properties = b"\0" if version_5 else b""
        self._window = min(limits.ReceiveMaximum, MOST_UNRECEIPTED)
        # Enough to refill the window without asking for more, but little for an alarm to queue behind.
        self.capacity = min(10 * self._window, MOST_UNRECEIPTED)
        self.queue: deque[Publication] = deque()
        self.silences = 0  # deadlines that have passed since the broker last answered
        self._sent: OrderedDict[bytes, Publication] = OrderedDict()  # by packet id
        self._answers: dict[bytes, str | None] = {}
        self._on_trial: Suspect | None = None  # while it is the only one sent
        self._settled_at = time.monotonic()
        self._awaited = 0  # how many were sent by `_awaited_since`, if none has been settled since
        self._awaited_since = 0.0
        self._answers_late = False
        self._told = False

    def __len__(self) -> int:
        return len(self.queue) + len(self._sent)

    def packets(self) -> bytes:
        """As many of the queue as the broker has room for."""
        packets = []
        _, largest, highest, retains = self._limits
        wary = bool(self._quarantine.suspects)
        unanswered = len(self._sent) - len(self._answers)
        for _ in range(min(len(self.queue), self._window - unanswered)):
            suspect = self._quarantine.suspect(self.queue[0][0]) if wary else None
            barred = suspect and suspect.barred
            if self._on_trial or (suspect and not barred and not self._begin_trial(suspect)):
                break
            number = self._next_id().to_bytes(2)
            topic, payload, qos, retain, _ = self._sent[number] = self.queue.popleft()
            name = topic.encode()
            qos = min(qos, highest)
            body = b"".join((len(name).to_bytes(2), name, number if qos else b"", self._properties, payload))
            packet = framed(0x30 | 2 * qos | (retain and retains), body)
            if barred:
                self._answers[number] = BARRED
            elif len(packet) > largest:
                self._answers[number] = TOO_LARGE
                if not self._told:
                    log.warning(LOST, topic, largest)
                self._told = True
            else:
                packets.append(packet)
                if not qos:
                    self._answers[number] = None
        return b"".join(packets)

    def _begin_trial(self, suspect: Suspect) -> bool:
        if not self._sent and time.monotonic() >= self._settled_at + suspect.idle_first:
            self._on_trial = suspect
        return bool(self._on_trial)

    def settle(self, answers: list[bytes]) -> bool:
        """Takes the bodies of PUBACKs, whose order holds only within a topic. True if it made room."""
        sent, known = self._sent, self._answers
        for answer in answers:
            if (number := answer[:2]) in sent:
                refused = answer[2:] >= b"\x80"
                known[number] = REFUSALS.get(answer[2], "Unspecified error") if refused else None
            else:  # it was only late, as behind a backlog on a slow line, so the next may be too
                self._answers_late = True
        if answers:
            self.silences = 0
        before = len(sent)
        while known and next(iter(sent)) in known:
            number, (topic, _, _, _, receipt) = sent.popitem(last=False)
            refusal = known.pop(number)
            if self._on_trial:
                self._on_trial = None
                self._quarantine.acquit(topic)
            if receipt:
                receipt(refusal)
        if len(sent) == before:
            return False
        self._awaited = 0
        self._settled_at = time.monotonic()
        return True

    def expire(self, patience: float) -> None:
        """Call about once a second. A broker under load may drop a PUBACK, on which all else would wait."""
        now = time.monotonic()
        doublings = MOST_DOUBLINGS if self._answers_late else min(self.silences, MOST_DOUBLINGS)
        if not self._awaited:
            self._awaited = len(self._sent)
            self._awaited_since = now
        elif now >= self._awaited_since + patience * 2**doublings:
            self.silences += 1
            for number in islice(self._sent, self._awaited):
                self._answers.setdefault(number, UNANSWERED)
            self.settle([])

    def blame(self) -> bool:
        """The connection has broken. True if that was in a trial, and so tells of nothing else."""
        unanswered = [it[0] for number, it in self._sent.items() if number not in self._answers]
        if not unanswered:
            self._quarantine.acquit_the_unproven()
        if not (self._on_trial and unanswered):
            self._quarantine.accuse(unanswered)
            return False
        self._quarantine.strike(self._on_trial)
        if self._on_trial.barred:
            log.warning("the broker hangs up on what we publish to %s; read its log", unanswered[0])
            _, (*_, receipt) = self._sent.popitem()
            if receipt:
                receipt(HUNG_UP)
        return True
