"""Rows as the registers of a PLC: a unit for each device, its time first and then each signal."""

import json
import logging
import math
import re
import struct
import threading
from collections.abc import Callable
from datetime import timedelta

import numpy as np

from tuyere.block import Floats
from tuyere.errors import TuyereError
from tuyere.modbus.server import TcpServer, serve
from tuyere.modbus.values import LAYOUTS, Type, registers_in
from tuyere_sim.outlets.outlet import WALL_CLOCK_EPOCH, Outlet, OutletOptions
from tuyere_sim.outlets.ports import open_port
from tuyere_sim.simulation import Simulated
from tuyere_trainer.modelling.groups import usual_gap

log = logging.getLogger(__name__)

MAX_UNITS = 247
LAST_WAIT = 2.0  # seconds for which the last row stands after it was first read


class PlcOutlet(Outlet):
    """Like a real PLC it moves on whether or not it is polled; but at full speed, it moves on each poll."""

    def __init__(self, simulated: Simulated, options: OutletOptions) -> None:
        super().__init__(simulated, options)
        recording = self.recording
        if len(self.devices) > MAX_UNITS:
            raise TuyereError(f"Modbus has room for {MAX_UNITS} devices, not {len(self.devices):,}")
        self._types: list[Type] = ["float64", *map(_narrowest_type, recording.values.T)]
        self._layout = struct.Struct(">" + "".join(LAYOUTS[type].format[1] for type in self._types))
        self._held = np.full((len(self.devices), len(self._types)), np.nan)
        self._shown = [self._layout.pack(*row) for row in self._held]
        for device, first in zip(*np.unique(recording.device, return_index=True), strict=True):
            self._shown[device] = self._packed(first)  # so that the first poll finds readings
        self._next: dict[int, bytes] = {}  # by device, until a poll begins
        self._polled = False
        self._turn = threading.Condition()
        self._in_step = options.pace == math.inf
        self.source_settings = self._source_table(self._serve())

    def _serve(self) -> str:
        """Gives the lines of a source's settings that lead here."""
        options = self.options
        if tcp := re.fullmatch(r"(?:tcp://)?(?:(.+):)?(\d+)", options.modbus or ""):
            if int(tcp[2]) > 65_535:
                raise TuyereError("a TCP port is from 0 to 65535")
            host = tcp[1] or "127.0.0.1"
            server = TcpServer(host.strip("[]"), int(tcp[2]), self._registers)
            self.callback(server.close)
            url = f"tcp://{host}:{server.port}"
            log.info("Serving Modbus TCP on %s, from the first poll on.", url)
            return f"url = {_quoted(url)}"
        port = open_port(options.modbus or "", options.baud, options.link)
        self.callback(port.close)
        arguments = port, self._registers, self.stopping, True
        thread = threading.Thread(target=serve, args=arguments, daemon=True)
        thread.start()
        self.callback(thread.join)
        self.callback(self.stopping.set)
        log.info("Serving Modbus RTU on %s, from the first poll on.", port.name)
        return f"port = {_quoted(port.name)}\nbaud = {options.baud}"

    def _source_table(self, route: str) -> str:
        gaps = np.diff(self.recording.time[self.recording.device == 0])
        every = min(max(usual_gap(gaps) / self.options.pace / 3, 0.002), 1.0)
        units = ", ".join(f"{_quoted(device)} = {unit}" for unit, device in enumerate(self.devices, 1))
        lines = ["[sources.plc]", 'type = "modbus"', route, f'every = "{1000 * every:.0f}ms"']
        lines += [f"devices = {{ {units} }}", "tags = ["]
        address = 0
        for tag, type in zip(["time", *self.recording.names], self._types, strict=True):
            lines.append(f'  {{ name = {_quoted(tag)}, address = {address}, type = "{type}" }},')
            address += registers_in(type)
        return "\n".join([*lines, "]", ""])

    def _registers(self, unit: int, address: int) -> bytes | None:
        device = unit - 1
        if not 0 <= device < len(self.devices):
            return None
        with self._turn:
            # A poll begins with the time. Changing only then keeps a row whole across several requests.
            if address == 0 or not self._in_step:
                self._shown[device] = self._next.pop(device, self._shown[device])
            self._polled = True
            self._turn.notify()
            return self._shown[device]

    def begin(self) -> None:
        self._wait_until(lambda: self._polled)

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        with self._turn:
            while not condition() and not self.stopping.is_set():
                self._turn.wait(0.1)

    def _packed(self, row: int) -> bytes:
        recording = self.recording
        held = self._held[recording.device[row]]
        values = recording.values[row]
        held[0] = recording.time[row]
        if recording.clock == "local":  # a register has no way to say that it has no zone
            held[0] = (WALL_CLOCK_EPOCH + timedelta(seconds=held[0])).timestamp()
        np.copyto(held[1:], np.where(np.isinf(values), np.nan, values), where=~np.isnan(values))
        return self._layout.pack(*held)

    def send(self, row: int) -> None:
        device = int(self.recording.device[row])
        registers = self._packed(row)
        with self._turn:
            self._wait_until(lambda: not self._in_step or device not in self._next)
            self._next[device] = registers

    def finish(self) -> None:
        self._wait_until(lambda: not self._in_step or not self._next)
        self.stopping.wait(LAST_WAIT)


def _narrowest_type(values: Floats) -> Type:
    """float32, as most PLCs have it, unless that would change a reading."""
    distinct = np.unique(values[np.isfinite(values)])
    with np.errstate(over="ignore"):
        narrowed = distinct.astype(np.float32).astype(str).astype(float)
    return "float32" if (narrowed == distinct).all() else "float64"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
