"""Rows as the lines that a microcontroller prints."""

import csv
import io
import logging
import re
from collections.abc import Iterable

import msgspec

from tuyere.errors import TuyereError
from tuyere_sim.outlets.outlet import Outlet, OutletOptions
from tuyere_sim.outlets.ports import open_port
from tuyere_sim.simulation import Simulated

log = logging.getLogger(__name__)

# A boot loader talks at a baud rate of its own, and then the firmware says hello.
BOOT_NOISE = b"\x00\xfe\x92\xe3\x1b\x80\xff\r\nmote firmware starting\r\nradio ready\r\n"
# What lines cannot carry in a column's name, and in a value.
UNSAYABLE = {"csv": (r"[\t\r\n;]", r"[\t\r\n;]"), "name:value": (r"[\t\r\n,:;=]", r"[\s,;]")}


class SerialOutlet(Outlet):
    def __init__(self, simulated: Simulated, options: OutletOptions) -> None:
        super().__init__(simulated, options)
        recording = self.recording
        self._style = options.lines
        self._named = any(recording.devices)
        self._header: list[str] = []
        words = [word for spelling in recording.words.values() for word in spelling.values()]
        kinds = recording.names, [*recording.devices, *words]
        for pattern, texts in zip(UNSAYABLE.get(self._style, ()), kinds, strict=False):
            if text := next(filter(re.compile(pattern).search, texts), None):
                raise TuyereError(f"{self._style} lines cannot carry {text!r}; use --lines json")
        self.port = open_port(options.serial or "", options.baud, options.link)
        self.callback(self.port.close)
        log.info("Writing lines to %s, once it is open.", self.port.name)

    def begin(self) -> None:
        self.port.await_reader(self.stopping)
        self.port.write(b"\r\n")

    def send(self, row: int) -> None:
        if row in self.simulated.reboots:
            self.port.write(BOOT_NOISE)
            self._header = []
        message = self.message(row)
        if self._named:
            message = {"device": self.devices[self.recording.device[row]], **message}
        if self._style == "json":
            self.port.write(msgspec.json.encode(message) + b"\r\n")
            return
        cells = {name: "nan" if value is None else value for name, value in message.items()}
        if self._style == "csv":
            if self._header != [*cells]:  # a blank cell would be a bad reading, not an absent one
                self._header = [*cells]
                self.port.write(_csv_line(cells))
            self.port.write(_csv_line(cells.values()))
        else:
            self.port.write(",".join(f"{name}:{cell}" for name, cell in cells.items()).encode() + b"\r\n")

    def finish(self) -> None:
        self.port.drain(self.stopping)


def _csv_line(cells: Iterable[object]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue().encode()
