"""A line on standard output for each change of an alarm."""

import sys
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread

from tuyere.alarms import Alarm
from tuyere.sinks.sink import Sink, SinkContext
from tuyere.text import printable
from tuyere.times import format_time

MAX_WAITING = 2**21  # characters


class TerminalSink(Sink):
    """A thread does the writing, because a pipe that nobody reads would block the loop."""

    def __init__(self, context: SinkContext) -> None:
        super().__init__("terminal", None, context)
        self._uncommitted: list[Alarm] = []
        self._texts: SimpleQueue[str] = SimpleQueue()
        self._queued = self._written = 0  # each is counted by one thread
        self._writer = Thread(target=self._write, name="terminal", daemon=True)

    def start(self) -> None:
        self._writer.start()

    def stop(self) -> None:
        self._texts.put("")
        self._writer.join(1)

    def hear_alarm(self, alarm: Alarm) -> None:
        self._uncommitted.append(alarm)

    def send(self) -> None:
        if self._uncommitted:
            if self._queued - self._written > MAX_WAITING:
                self.context.drops["terminal-blocked"] += len(self._uncommitted)
            else:
                self._texts.put(text := "".join(map(_line, self._uncommitted)))
                self._queued += len(text)
            self._uncommitted.clear()

    def _write(self) -> None:
        while text := self._texts.get():
            # A file of its own, so that no lock on `sys.stdout` is held at exit.
            with (
                suppress(OSError),
                open(sys.stdout.fileno(), "w", encoding=sys.stdout.encoding, closefd=False) as out,
            ):
                out.write(text)
            self._written += len(text)


def _line(alarm: Alarm) -> str:
    parts = [format_time(alarm.time), alarm.state.upper(), alarm.key.device, alarm.key.name, alarm.message]
    if alarm.suggestions and alarm.number == 1:
        parts.append(f"(try: {', '.join(alarm.suggestions)})")
    return printable("  ".join(parts)) + "\n"
