"""Sends one request at a time, and takes only the reply that belongs to it.

pymodbus frames the bytes. Its own client takes any reply of the right unit and function for the answer, loses
one that follows an echo, and can write, so the exchange is ours.
"""

import socket
import struct
import time
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from pymodbus.framer.base import FramerRTU, FramerSocket

from tuyere.modbus.transports import SerialTransport, SocketTransport, Transport
from tuyere.modbus.values import BIT_TABLES, FUNCTIONS, Table

EXCEPTIONS = {
    1: "illegal function", 2: "illegal address", 3: "illegal value", 4: "device failure", 5: "acknowledge",
    6: "busy", 8: "memory parity error",
}  # fmt: skip
BAD_REQUEST = (2, 3)  # exceptions that a smaller request may escape
UNIT_UNREACHED = (10, 11)  # the exceptions by which a gateway says that the unit behind it is silent
ERROR_BIT = 0x80
MAX_NOISE = 1024  # bytes kept in the hope that a frame is among them
MBAP_BYTES = 6  # that come before the unit on TCP
CONNECT_TIMEOUT = 2.0


class ReadRequest(NamedTuple):
    unit: int
    table: Table
    address: int
    length: int  # in registers or bits

    @property
    def reply_bytes(self) -> int:
        return (self.length + 7) // 8 if self.table in BIT_TABLES else 2 * self.length

    def __str__(self) -> str:
        last = f" to {self.address + self.length - 1}" if self.length > 1 else ""
        return f"unit {self.unit}, {self.table} {self.address}{last}"


class NoReplyError(Exception):
    def __str__(self) -> str:
        return "no reply"


class RefusedError(Exception):
    def __init__(self, code: int) -> None:
        super().__init__(
            f"exception {code} ({EXCEPTIONS[code]})" if code in EXCEPTIONS else f"exception {code}"
        )
        self.code = code


class Route(NamedTuple):
    """The way to a device: `tcp://HOST:PORT`, `rtu+tcp://HOST:PORT` or a serial port."""

    where: str
    baud: int = 9600
    parity: str = "none"
    stop_bits: int = 1

    @property
    def rtu(self) -> bool:
        return not self.where.startswith("tcp://")


def address_of(url: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(url)
        plain = url.startswith(("tcp://", "rtu+tcp://")) and "@" not in url and parts.path in ("", "/")
        if plain and parts.hostname and parts.hostname.encode("idna") and parts.port != 0:
            return parts.hostname, parts.port or 502
    raise ValueError("write the URL as tcp://HOST:PORT, or rtu+tcp://HOST:PORT for a serial device server")


class Client:
    """Raises OSError when the transport cannot be opened, or is lost."""

    def __init__(self, route: Route) -> None:
        self._route = route
        self._framer = (FramerRTU if route.rtu else FramerSocket)(False, None)
        self._byte_time = 11 / route.baud if route.rtu else 0.0  # a device server has a line behind it too
        self._open()

    def _open(self) -> None:
        self._transport: Transport
        if "://" in self._route.where:
            self._transport = SocketTransport(
                socket.create_connection(address_of(self._route.where), CONNECT_TIMEOUT)
            )
        else:
            self._transport = SerialTransport(*self._route)
        self._transaction = 0
        self._sent = self._heard = b""
        self._echoed = False  # the last reply came with an echo of its request

    def close(self) -> None:
        self._transport.close()

    def read(self, request: ReadRequest, timeout: float) -> bytes:
        """The registers or bits as they travelled. `timeout` leaves out the time spent on the wire."""
        try:
            if not self._route.rtu:
                return self._exchange(request, timeout)
            self._drain(timeout)
        except ConnectionError:  # many devices hang up on a client that has been idle
            self.close()
            self._open()
        return self._exchange(request, timeout)  # on RTU for the first time, so one reply at most is owed

    def _exchange(self, request: ReadRequest, timeout: float) -> bytes:
        function = FUNCTIONS[request.table]
        self._transaction = self._framer.next_transaction_id(self._transaction)
        frame = struct.pack(">BBHH", request.unit, function, request.address, request.length)
        self._sent = self._framer.intern_encode(frame, self._transaction)
        self._transport.write(self._sent)
        deadline = time.monotonic() + timeout + (request.reply_bytes + 13) * self._byte_time
        answer = bytes([request.unit, function, request.reply_bytes])
        refusal = bytes([request.unit, function | ERROR_BIT])
        while True:
            if (data := self._find(answer, request.reply_bytes)) is not None:
                return data
            if code := self._find(refusal, 1):
                raise NoReplyError if code[0] in UNIT_UNREACHED else RefusedError(code[0])
            left = deadline - time.monotonic()
            data = self._transport.read(max(left, 0))  # if we were held up, the reply may be waiting
            if left < 0 and (not data or len(self._heard) >= MAX_NOISE or left < -CONNECT_TIMEOUT):
                break
            self._heard = self._heard[-MAX_NOISE:] + data
        # A true reply can have the very bytes of its request.
        data = self._find(answer, request.reply_bytes, or_echo=True)
        if data is None or not self._answers_without_echo(request, timeout):
            raise NoReplyError
        return data

    def _find(self, head: bytes, size: int, or_echo: bool = False) -> bytes | None:
        """What follows `head` in a sound frame, whatever noise, echo or late reply surrounds it."""
        heard = self._heard
        before = 0 if self._route.rtu else MBAP_BYTES
        at = heard.find(head)
        while at >= 0:
            frame = heard[at : at + len(head) + size]
            framed = self._framer.intern_encode(frame, self._transaction)
            sound = len(frame) == len(head) + size and at >= before and heard.startswith(framed, at - before)
            if sound and (or_echo or not self._may_be_echo(framed, at - before)):
                self._echoed = self._sent in heard
                self._heard = b""
                return frame[len(head) :]
            at = heard.find(head, at + 1)
        return None

    def _may_be_echo(self, framed: bytes, start: int) -> bool:
        """A request has a sound CRC too, and the high byte of its address may pass for a reply's size."""
        echo = self._heard.find(self._sent)
        if echo < 0:
            return self._sent.startswith(framed)  # the rest may be on its way
        return echo <= start < echo + len(self._sent)

    def _answers_without_echo(self, like: ReadRequest, timeout: float) -> bool:
        """Tried with a read whose echo cannot pass for its reply."""
        other = like._replace(length=1)
        if other.reply_bytes == like.address >> 8:
            other = like._replace(length=9 if like.table in BIT_TABLES else 2)
        with suppress(RefusedError):
            self.read(other, timeout)
        return not self._echoed

    def _drain(self, timeout: float) -> None:
        """Throw away what is on the line, and leave the silence that sets RTU frames apart."""
        deadline = time.monotonic() + timeout
        while True:
            if isinstance(self._transport, SerialTransport):
                time.sleep(max(3.5 * self._byte_time, 0.00175))
            if not self._transport.read(0) or time.monotonic() > deadline:
                break
        self._heard = b""
