"""What Modbus frames travel on. One that is lost raises OSError."""

import socket
import time
from typing import Protocol

import serial


class Transport(Protocol):
    def read(self, timeout: float) -> bytes:
        """Whatever has arrived, waiting at most about `timeout` seconds for something."""

    def write(self, data: bytes) -> None: ...

    def close(self) -> None: ...


class SocketTransport:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def read(self, timeout: float) -> bytes:
        self._socket.settimeout(timeout)
        try:
            data = self._socket.recv(1024)
        except (TimeoutError, BlockingIOError):
            return b""
        if not data:
            raise ConnectionError("the connection was closed")
        return data

    def write(self, data: bytes) -> None:
        self._socket.settimeout(5)
        self._socket.sendall(data)

    def close(self) -> None:
        self._socket.close()


class SerialTransport:
    POLL = 0.01  # seconds; changing a port's timeout reprograms it, so we keep a short one

    def __init__(self, port: str, baud: int, parity: str = "none", stop_bits: int = 1) -> None:
        try:
            self._port = serial.Serial(
                port, baud, parity=parity[0].upper(), stopbits=stop_bits, timeout=self.POLL, exclusive=True
            )
        except OSError:
            raise
        except Exception as error:  # pyserial lets ValueError and termios.error through
            raise OSError(f"cannot set up {port}: {error}") from None

    def read(self, timeout: float) -> bytes:
        deadline = time.monotonic() + timeout
        data = self._port.read(self._port.in_waiting)
        while not data and time.monotonic() < deadline:
            data = self._port.read(self._port.in_waiting or 1)
        return data

    def write(self, data: bytes) -> None:
        self._port.write(data)

    def close(self) -> None:
        self._port.close()
