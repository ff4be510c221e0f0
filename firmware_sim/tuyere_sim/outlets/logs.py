"""Rows that are already lines of some program's log: to a file that grows, or each as a message."""

import sys

from tuyere.errors import TuyereError
from tuyere_sim.outlets.mqtt import Publisher
from tuyere_sim.outlets.outlet import Outlet, OutletOptions
from tuyere_sim.simulation import Simulated


class LogOutlet(Outlet):
    def __init__(self, simulated: Simulated, options: OutletOptions) -> None:
        super().__init__(simulated, options)
        if options.serial or options.modbus:
            raise TuyereError("a log goes to a file or a broker; use --csv or --broker")
        self._topic = options.topic.replace("+", "log")
        self._publisher = Publisher(options.broker) if options.broker else None
        if self._publisher:
            self.callback(self._publisher.close)
        self._file = self.enter_context(options.csv.open("wb")) if options.csv else sys.stdout.buffer

    def begin(self) -> None:
        for line in self.simulated.header:
            self._write(line)

    def send(self, row: int) -> None:
        self._write(self.simulated.lines[row])

    def finish(self) -> None:
        if self._publisher:
            self._publisher.flush()

    def _write(self, line: str) -> None:
        if self._publisher:
            self._publisher.publish(self._topic, line.encode())
        else:
            self._file.write(f"{line}\n".encode())
            if self.options.speed:  # then something follows the file
                self._file.flush()
