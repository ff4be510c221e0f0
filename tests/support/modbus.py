"""Modbus units that misbehave to order, written from the specification, and a source that polls them."""

import os
import select
import socket
import struct
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress

import msgspec

from support import HOST, wait_for
from tuyere.sources.modbus.poller import ModbusSource
from tuyere.sources.modbus.settings import ModbusSettings
from tuyere.sources.source import Inlet
from tuyere.times import Duration, parse_duration


def with_crc(frame):
    crc = 0xFFFF
    for byte in frame:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0xA001 if crc & 1 else 0)
    return frame + crc.to_bytes(2, "little")


class Bus:
    """`units` maps a unit to its registers by address. A unit that is not there is silent.

    Requests are answered strictly in order, as on a real line. `meddle(request, reply)` may change or delay
    what is sent.
    """

    hangs_up = False  # after each request
    echo = None  # or the bytes that follow the echo of each request, which comes a byte at a time

    def __init__(self, transport, units):
        self.units, self.requests, self.meddle = units, [], lambda request, reply: reply
        self._rtu, self._stopping = transport != "tcp", threading.Event()
        if transport == "serial":
            import tty

            self._ends = os.openpty()
            tty.setraw(self._ends[1])
            self.route, serve = {"port": os.ttyname(self._ends[1])}, self._serve_port
        else:
            self._listener = socket.create_server((HOST, 0))
            self.route = {"url": f"{transport}://{HOST}:{self._listener.getsockname()[1]}"}
            serve = self._serve_sockets
        self._thread = threading.Thread(target=serve)
        self._thread.start()

    def _serve_port(self):
        end = self._ends[0]
        self._serve(end, lambda size: os.read(end, size), lambda data: os.write(end, data))
        for end in self._ends:
            os.close(end)

    def _serve_sockets(self):
        with self._listener:
            while self._readable(self._listener):
                with self._listener.accept()[0] as connection, suppress(OSError):
                    self._serve(connection, connection.recv, connection.sendall)

    def _readable(self, end):
        while not self._stopping.is_set():
            if select.select([end], [], [], 0.02)[0]:
                return True
        return False

    def _serve(self, end, read, write):
        while self._readable(end) and (frame := read(8 if self._rtu else 12)):
            request = struct.unpack(">BBHH", frame[:6] if self._rtu else frame[6:])
            self.requests.append(request)
            for byte in b"" if self.echo is None else frame + self.echo:
                write(bytes([byte]))
                time.sleep(0.001)
            if reply := self._reply(*request):
                framed = with_crc(reply) if self._rtu else frame[:4] + struct.pack(">H", len(reply)) + reply
                write(self.meddle(request, framed))
            if self.hangs_up:
                return

    def _reply(self, unit, function, address, count):
        if (registers := self.units.get(unit)) is None:
            return None
        values = [registers.get(at) for at in range(address, address + count)]
        if None in values:
            return bytes([unit, function | 0x80, 2])
        if function <= 2:
            size = (count + 7) // 8
            bits = sum(bit << at for at, bit in enumerate(values))
            return bytes([unit, function, size]) + bits.to_bytes(size, "little")
        return struct.pack(f">BBB{count}H", unit, function, 2 * count, *values)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()


def settings_of(**table):
    table = {"type": "modbus", "every": 0.02, "timeout": 5, **table}
    return msgspec.convert(
        table, ModbusSettings, dec_hook=lambda kind, value: Duration(parse_duration(value))
    )


class Polled:
    def __init__(self):
        self.records, self.arrivals = [], []
        self.inlet = Inlet("plc", self._take, Counter())

    def _take(self):
        for delivery in self.inlet.take():
            self.arrivals.append(time.monotonic())
            self.records += delivery.records

    def first(self, count=1):
        wait_for(lambda: len(self.records) >= count or self.inlet.crash)
        assert not self.inlet.crash
        return self.records[:count]

    def next(self, wanted):
        """The first record from now on whose fields satisfy `wanted`."""
        seen = len(self.records)
        return wait_for(lambda: next((r for r in self.records[seen:] if wanted(r.fields)), None))


@contextmanager
def polling(**table):
    polled = Polled()
    source = ModbusSource(settings_of(**table), polled.inlet)
    source.start()
    try:
        yield polled
    finally:
        source.stop()
    assert not polled.inlet.crash
