"""Lines from a serial port."""

import errno
import os
import socket
import time
from typing import Annotated, Literal

import serial
from msgspec import Meta

from tuyere.delivery import Delivery
from tuyere.errors import TuyereError
from tuyere.sources.lines import LineCutter
from tuyere.sources.source import SourceDownError, SourceSettings, ThreadedSource

POLL_SECONDS = 0.025  # wake-ups cost more than bytes do
NEARLY_FULL = 2048  # of the system's buffer, which is 4 kB
MAX_READ = 2**17
# Each system has some of these.
KEEP_ALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPALIVE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}


class SerialSettings(SourceSettings, kw_only=True):
    port: str  # a device, or a pyserial URL such as socket://HOST:PORT
    baud: Annotated[int, Meta(gt=0, le=50_000_000)] = 115_200
    parity: Literal["none", "even", "odd"] = "none"
    data_bits: Literal[7, 8] = 8
    stop_bits: Literal[1, 2] = 1


class PortTakenError(SourceDownError):
    pass


class SerialSource(ThreadedSource):
    Settings = SerialSettings

    def start(self) -> None:
        self._opened: tuple[serial.SerialBase, LineCutter] | None = None
        try:
            self._opened = self._open()
        except PortTakenError as error:
            raise TuyereError(f"{error}; stop that one first") from None
        except SourceDownError as error:  # it may be plugged in later
            self.inlet.down(str(error))
        super().start()

    def read(self) -> None:
        port, cutter = self._opened or self._open()
        self._opened = None
        self.inlet.up()
        # No slower than half the time in which the line could fill the system's buffer.
        pause = min(POLL_SECONDS, 10 * NEARLY_FULL / self.settings.baud)
        lines: list[bytes] = []
        due = 0.0
        with port:
            try:
                while not self.inlet.stopping.is_set():
                    data = self._drain(port)
                    lines += cutter.cut(data) if data else ()
                    if lines and (time.monotonic() >= due or len(data) >= MAX_READ):
                        self.inlet.deliver(Delivery([b""] * len(lines), lines))
                        lines = []
                        due = time.monotonic() + POLL_SECONDS
                    if len(data) < NEARLY_FULL:
                        time.sleep(pause)
            finally:
                self.inlet.deliver(Delivery([b""] * len(lines), lines))

    def _open(self) -> tuple[serial.SerialBase, LineCutter]:
        settings = self.settings
        try:
            frame = settings.data_bits, settings.parity[0].upper(), settings.stop_bits
            port = serial.serial_for_url(settings.port, settings.baud, *frame, timeout=0, exclusive=True)
        except Exception as error:  # pyserial lets through termios.error and ValueError as well as OSError
            number = getattr(error, "errno", None)
            if number in (errno.EAGAIN, errno.EBUSY):
                raise PortTakenError(f"{settings.port} is in use by another program") from None
            why = os.strerror(number) if number else error
            hint = "; add this user to the port's group, often dialout" if number == errno.EACCES else ""
            raise SourceDownError(f"{settings.port}: {why}{hint}") from None
        if connection := getattr(port, "_socket", None):
            _keep_alive(connection)
        # If bytes come at once, we have joined in the middle of a line.
        time.sleep(0.02 + 20 / settings.baud)
        joined = self._drain(port)
        cutter = LineCutter(self.inlet.drops, mid_line=bool(joined))
        lines = cutter.cut(joined)
        self.inlet.deliver(Delivery([b""] * len(lines), lines, restarted=True))
        return port, cutter

    def _drain(self, port: serial.SerialBase) -> bytes:
        data = bytearray()
        try:
            while chunk := port.read(2**16):
                data += chunk
                # rfc2217:// gives one byte at a time; any other port has given all that it had.
                if 1 < len(chunk) < NEARLY_FULL or len(data) >= MAX_READ:
                    break
        except Exception:
            if not data:
                port.close()
                raise SourceDownError(f"{self.settings.port} went away") from None
        return bytes(data)


def _keep_alive(connection: socket.socket) -> None:
    """We never write, so nothing else would show that a device server has restarted and forgotten us."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in KEEP_ALIVE.items():
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
