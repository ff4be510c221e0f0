"""A line on standard output for each change of an alarm."""

import sys
from contextlib import suppress
from queue import Full, Queue
from threading import Thread

from tuyere.alarms import Alarm
from tuyere.sinks.sink import Sink, Wiring
from tuyere.text import printable
from tuyere.times import format_time

MAX_WAITING = 10_000  # lines


class TerminalSink(Sink):
    """A thread does the writing, because a pipe that nobody reads would block the loop."""

    def __init__(self, wiring: Wiring) -> None:
        super().__init__("terminal", None, wiring)
        self._uncommitted: list[Alarm] = []
        self._lines: Queue[str] = Queue(MAX_WAITING)
        self._writer = Thread(target=self._write, name="terminal", daemon=True)

    def start(self) -> None:
        self._writer.start()

    def stop(self) -> None:
        with suppress(Full):
            self._lines.put_nowait("")
            self._writer.join(1)

    def hear_alarm(self, alarm: Alarm) -> None:
        self._uncommitted.append(alarm)

    def send(self) -> None:
        for alarm in self._uncommitted:
            parts = [
                format_time(alarm.time),
                alarm.state.upper(),
                alarm.key.device,
                alarm.key.name,
                alarm.message,
            ]
            if alarm.suggestions and alarm.number == 1:
                parts.append(f"(try: {', '.join(alarm.suggestions)})")
            try:
                self._lines.put_nowait(printable("  ".join(parts)) + "\n")
            except Full:
                self.wiring.drops["terminal-blocked"] += 1
        self._uncommitted.clear()

    def _write(self) -> None:
        while line := self._lines.get():
            # A file of its own, so that no lock on `sys.stdout` is held at exit.
            with (
                suppress(OSError),
                open(sys.stdout.fileno(), "w", encoding=sys.stdout.encoding, closefd=False) as out,
            ):
                out.write(line)
