"""Reads PUBLISH and PUBACK packets in bulk, and writes ours in one go.

paho keeps the session, TLS, keep-alive, subscribing and every other packet. This is the only module that
touches its private methods, which is why its minor version is pinned.
"""

import time
from dataclasses import dataclass, field
from typing import Any

from paho.mqtt import client as paho

MAX_PACKET = 2**20 + 2**12  # a payload of 1 MiB, with its topic
MAX_READ = 2**19  # at a time, so that one flood does not hold up everything else
PUBACK = b"\x40\x02"


class ProtocolError(Exception):
    pass


@dataclass(slots=True)
class Inbound:
    topics: list[bytes] = field(default_factory=list)
    payloads: list[bytes] = field(default_factory=list)
    retained: list[int] = field(default_factory=list)  # positions in the two lists above
    packet_ids: list[bytes] = field(default_factory=list)  # to be acknowledged
    answers: list[bytes] = field(default_factory=list)  # the body of each PUBACK
    others: list[bytes] = field(default_factory=list)  # whole packets of other kinds
    oversized: int = 0


class Framer:
    """Cuts a byte stream into packets. An oversized message is skipped as it comes, never held."""

    def __init__(self, version_5: bool) -> None:
        self._version_5 = version_5
        self._rest = b""
        self._to_skip = 0

    def cut(self, data: bytes) -> Inbound:
        data = self._rest + data
        found = Inbound()
        version_5 = self._version_5
        topics, payloads, packet_ids = found.topics, found.payloads, found.packet_ids
        at = self._to_skip
        size = len(data)
        try:
            while True:  # ends on the IndexError of a packet that is not all here
                kind, length = data[at], data[at + 1]
                if length < 128:
                    start = at + 2
                elif (high := data[at + 2]) < 128:
                    start, length = at + 3, length - 128 + high * 128
                else:
                    start, length = _variable_integer(data, at + 1)
                    if length > MAX_PACKET:
                        self._skip(data, kind, start, found)
                        at = start + length
                        continue
                end = start + length
                if end > size:
                    break
                if kind == 0x32 or kind & 0xF6 in (0x30, 0x32):  # QoS 0 or 1; we never ask for 2
                    body = start + 2 + data[start] * 256 + data[start + 1]
                    topic = data[start + 2 : body]
                    if kind & 2:
                        packet_ids.append(data[body : (body := body + 2)])
                    if version_5:
                        body = sum(_variable_integer(data, body)) if data[body] else body + 1
                    if body > end:
                        raise ProtocolError
                    if kind & 1:
                        found.retained.append(len(topics))
                    topics.append(topic)
                    payloads.append(data[body:end])
                elif kind == 0x40:
                    found.answers.append(data[start:end])
                else:
                    found.others.append(data[at:end])
                at = end
        except IndexError:
            if at < size and _is_whole(data, at):
                raise ProtocolError from None
        self._rest = data[at:]
        self._to_skip = max(0, at - size)
        return found

    @staticmethod
    def _skip(data: bytes, kind: int, start: int, found: Inbound) -> None:
        if kind >> 4 != 3:
            raise ProtocolError
        body = start + 2 + data[start] * 256 + data[start + 1]
        if kind & 2:
            found.packet_ids.append(bytes((data[body], data[body + 1])))
        found.oversized += 1


def _variable_integer(data: bytes, at: int) -> tuple[int, int]:
    """Where it ends, and its value."""
    value = 0
    for i in range(4):
        value |= (data[at + i] & 127) << 7 * i
        if data[at + i] < 128:
            return at + i + 1, value
    raise ProtocolError


def framed(kind: int, body: bytes) -> bytes:
    """A packet: its kind, its length as a variable integer, and its body."""
    head = [kind]
    rest = len(body)
    while rest >= 128:
        head.append(128 | rest & 127)
        rest >>= 7
    return bytes((*head, rest)) + body


def _is_whole(data: bytes, at: int) -> bool:
    try:
        return sum(_variable_integer(data, at + 1)) <= len(data)
    except IndexError:
        return False


class BulkClient(paho.Client):
    """Good for one connection. `read` replaces `loop_read`, and `write` replaces `publish` and `ack`."""

    def __init__(self, client_id: str, version_5: bool, persistent: bool) -> None:
        super().__init__(
            paho.CallbackAPIVersion.VERSION2,  # type: ignore[attr-defined]
            client_id,
            clean_session=None if version_5 else not persistent,
            protocol=paho.MQTTv5 if version_5 else paho.MQTTv311,
            reconnect_on_failure=False,
        )
        self._framer = Framer(version_5)
        self._for_paho = bytearray()
        self.more_to_read = False

    def read(self) -> Inbound:
        chunks = []
        size = 0
        lost = False
        try:
            while size < MAX_READ and not lost:
                chunks.append(chunk := super()._sock_recv(2**16))
                size += len(chunk)
                lost = not chunk
                if chunk and len(chunk) < 2**16 and not self._ssl:  # TLS gives one record at a time
                    break
        except BlockingIOError:
            pass
        except OSError:
            lost = True
        self.more_to_read = size >= MAX_READ
        try:
            found = self._framer.cut(b"".join(chunks))
        except ProtocolError:
            found = Inbound()
            lost = True
        if size:
            self._last_bytes_received = time.monotonic()
        for packet in found.others:
            self._for_paho[:] = packet
            self.loop_read()
        if lost and self._sock:
            self._loop_rc_handle(paho.MQTT_ERR_CONN_LOST)
        return found

    def write(self, packets: bytes, to_acknowledge: list[bytes]) -> None:
        if packets := packets + PUBACK.join([b"", *to_acknowledge]):
            self._packet_queue(paho.PUBACK, packets, 0, 1)  # the kind only keeps paho from looking inside
        elif self.want_write():
            self.loop_write()

    def next_id(self) -> int:
        return self._mid_generate()

    def _sock_recv(self, bufsize: int) -> Any:
        if not self._for_paho:
            raise BlockingIOError
        data = bytes(self._for_paho[:bufsize])
        del self._for_paho[:bufsize]
        return data
