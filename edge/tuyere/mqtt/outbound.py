"""What we publish on one connection: framed in bulk, within the broker's limits, and receipted in order."""

import logging
from collections import OrderedDict, deque
from collections.abc import Callable
from typing import NamedTuple

from tuyere.mqtt.framing import framed

log = logging.getLogger(__name__)

MOST_UNRECEIPTED = 1000
TOO_LARGE = "Packet too large"
LOST = "%s is lost: the broker takes no packet over %d bytes; raise its limit"
REFUSALS = {
    0x83: "Implementation specific error", 0x87: "Not authorized", 0x90: "Topic name invalid",
    0x95: TOO_LARGE, 0x97: "Quota exceeded", 0x99: "Payload format invalid",
}  # fmt: skip
NEVER_TAKEN = (REFUSALS[0x90], TOO_LARGE, REFUSALS[0x99])  # the fault is in that one message

Receipt = Callable[[str | None], None]  # called with None once the broker has a message, or with its refusal


class Limits(NamedTuple):
    """Named as an MQTT 5 broker states them. It hangs up on a client that breaks one."""

    ReceiveMaximum: int = 200  # where it is not said; Mosquitto allows a 3.1.1 client any number
    MaximumPacketSize: int = 2**28
    MaximumQoS: int = 1
    RetainAvailable: int = 1


class Outbound:
    def __init__(self, version_5: bool, limits: Limits, next_id: Callable[[], int]) -> None:
        self._limits = limits
        self._next_id = next_id
        self._properties = b"\0" if version_5 else b""
        self._window = min(limits.ReceiveMaximum, MOST_UNRECEIPTED)
        # Enough to refill the window without asking for more, but little for an alarm to queue behind.
        self.capacity = min(10 * self._window, MOST_UNRECEIPTED)
        self.queue: deque[tuple[str, bytes, int, bool, Receipt | None]] = deque()
        self._sent: OrderedDict[bytes, Receipt | None] = OrderedDict()  # by packet id
        self._answers: dict[bytes, str | None] = {}
        self._told = False

    def __len__(self) -> int:
        return len(self.queue) + len(self._sent)

    def packets(self) -> bytes:
        """As many of the queue as the broker has room for."""
        packets = []
        _, largest, highest, retains = self._limits
        for _ in range(min(len(self.queue), self._window - len(self._sent))):
            topic, payload, qos, retain, receipt = self.queue.popleft()
            name = topic.encode()
            number = self._next_id().to_bytes(2)
            qos = min(qos, highest)
            body = b"".join((len(name).to_bytes(2), name, number if qos else b"", self._properties, payload))
            packet = framed(0x30 | 2 * qos | (retain and retains), body)
            self._sent[number] = receipt
            if len(packet) > largest:
                self._answers[number] = TOO_LARGE
                if not self._told:
                    log.warning(LOST, topic, largest)
                self._told = True
                continue
            packets.append(packet)
            if not qos:
                self._answers[number] = None
        return b"".join(packets)

    def settle(self, answers: list[bytes]) -> bool:
        """Takes the bodies of PUBACKs, whose order holds only within a topic. True if it made room."""
        sent, known = self._sent, self._answers
        for answer in answers:
            if (number := answer[:2]) in sent:
                refused = answer[2:] >= b"\x80"
                known[number] = REFUSALS.get(answer[2], "Unspecified error") if refused else None
        before = len(sent)
        while known and next(iter(sent)) in known:
            number, receipt = sent.popitem(last=False)
            refusal = known.pop(number)
            if receipt:
                receipt(refusal)
        return len(sent) < before
