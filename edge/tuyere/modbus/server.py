"""Serves registers that can only be read. Holding and input registers are the same."""

import socket
import socketserver
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from pymodbus.framer.base import FramerRTU, FramerSocket

from tuyere.errors import TuyereError
from tuyere.modbus.client import ERROR_BIT, MAX_NOISE
from tuyere.modbus.transports import SocketTransport, Transport
from tuyere.modbus.values import FUNCTIONS, MOST_REGISTERS

ILLEGAL_FUNCTION, ILLEGAL_ADDRESS, ILLEGAL_VALUE, NO_SUCH_UNIT = 1, 2, 3, 11
MAX_CLIENTS = 16
POLL = 0.2  # seconds between looks at whether to stop

# From a unit and the first address asked for, to all of that unit's registers; None if it is not there.
RegisterMap = Callable[[int, int], bytes | None]


def reply_to(request: bytes, registers_of: RegisterMap) -> bytes:
    unit, function = request[:2]
    if function not in (FUNCTIONS["holding"], FUNCTIONS["input"]):
        return bytes([unit, function | ERROR_BIT, ILLEGAL_FUNCTION])
    address, count = struct.unpack(">HH", request[2:]) if len(request) == 6 else (0, 0)
    if not 1 <= count <= MOST_REGISTERS:
        return bytes([unit, function | ERROR_BIT, ILLEGAL_VALUE])
    registers = registers_of(unit, address)
    if registers is None or len(registers) < 2 * (address + count):
        return bytes([unit, function | ERROR_BIT, NO_SUCH_UNIT if registers is None else ILLEGAL_ADDRESS])
    return bytes([unit, function, 2 * count]) + registers[2 * address : 2 * (address + count)]


def serve(transport: Transport, registers_of: RegisterMap, stopping: threading.Event, rtu: bool) -> None:
    framer = (FramerRTU if rtu else FramerSocket)(True, None)
    heard = b""
    while not stopping.is_set():
        used, _, transaction, request = framer.intern_decode(heard)
        heard = heard[used:]
        if request:
            reply = reply_to(request, registers_of)
            if not rtu or (reply[1] & ERROR_BIT, reply[2]) != (ERROR_BIT, NO_SUCH_UNIT):
                transport.write(framer.intern_encode(reply, transaction))
        else:
            data = transport.read(POLL)
            heard = heard[-MAX_NOISE:] + data if data or not rtu else b""  # silence ends an RTU frame


class TcpServer(socketserver.ThreadingTCPServer):
    """Listens from the moment it is made, until `close`."""

    allow_reuse_address = not hasattr(socket, "SO_EXCLUSIVEADDRUSE")  # on Windows, reuse shares the port

    def __init__(self, host: str, port: int, registers_of: RegisterMap) -> None:
        self._registers_of = registers_of
        self._stopping = threading.Event()
        self._asked_at: dict[socket.socket, float] = {}  # for each client
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), socketserver.BaseRequestHandler)
        except OSError as error:
            raise TuyereError(
                f"cannot serve Modbus on {host}:{port}: {error.strerror}; choose another address"
            ) from None
        self.port: int = self.socket.getsockname()[1]
        threading.Thread(target=self.serve_forever, args=[POLL], name="modbus-server", daemon=True).start()

    def finish_request(self, request: socket.socket, client_address: object) -> None:  # type: ignore[override]
        def registers_of(unit: int, address: int) -> bytes | None:
            self._asked_at[request] = time.monotonic()
            return self._registers_of(unit, address)

        # As the Modbus/TCP guide advises, the idlest makes way: it may be what an HMI's last reboot left.
        clients = self._asked_at.copy()
        self._asked_at[request] = time.monotonic()
        for idle in sorted(clients, key=clients.__getitem__, reverse=True)[MAX_CLIENTS - 1 :]:
            with suppress(OSError):
                idle.shutdown(socket.SHUT_RDWR)
        with suppress(OSError):  # the client has gone
            serve(SocketTransport(request), registers_of, self._stopping, rtu=False)
        del self._asked_at[request]

    def close(self) -> None:
        self._stopping.set()
        self.shutdown()
        self.server_close()
