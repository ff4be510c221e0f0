"""A line on standard output for each change of an alarm."""

import logging
import os
import sys
import time
from contextlib import ExitStack, suppress
from queue import SimpleQueue
from threading import Lock, Thread
from typing import TextIO

from tuyere.alarms import Alarm
from tuyere.sinks.sink import Sink, SinkContext, alarm_message
from tuyere.text import printable
from tuyere.times import format_time

MAX_WAITING = 2**21  # bytes
DEADLINE = 10.0  # seconds for a write
RETRY = 0.1
PIECE = 4096  # bytes, so that a slow reader is seen to go on


class QueuedStream:
    """A thread does the writing, because a pipe or terminal that nobody reads would block the loop.

    It has a file of its own, so that no lock on the stream is held at exit.
    """

    def __init__(self, stream: TextIO) -> None:
        self._error: str | None = None  # of the last write
        self._file = open(stream.fileno(), "wb", buffering=0, closefd=False)  # noqa: SIM115
        self._encoding = stream.encoding
        self._texts: SimpleQueue[bytes | None] = SimpleQueue()
        self._lock = Lock()
        self._waiting = 0
        self._since: float | None = None  # when the present write began
        self._writer = Thread(target=self._write_all, name="terminal", daemon=True)
        self._writer.start()

    @property
    def problem(self) -> str | None:
        since = self._since
        return self._error or ("nothing reads it" if since and time.monotonic() > since + DEADLINE else None)

    def write(self, text: str) -> bool:
        """False if there is no room for it."""
        content = text.replace("\n", os.linesep).encode(self._encoding, "backslashreplace")
        with self._lock:
            if self._waiting > MAX_WAITING:
                return False
            self._waiting += len(content)
        self._texts.put(content)
        return True

    def close(self) -> None:
        self._texts.put(None)
        self._writer.join(1)

    def _write_all(self) -> None:
        for content in iter(self._texts.get, None):
            rest = memoryview(content)
            while rest:
                self._since = self._since or time.monotonic()
                try:
                    written = self._file.write(rest[:PIECE])  # None, if it is full and set not to block
                    self._error = None
                except OSError as error:  # a full disk may get room again
                    written = 0
                    self._error = error.strerror
                if written:
                    rest = rest[written:]
                    self._since = None
                else:
                    time.sleep(RETRY)
            with self._lock:
                self._waiting -= len(content)


class TerminalSink(Sink):
    """It queues the log too, which often goes to the same reader."""

    def __init__(self, context: SinkContext) -> None:
        super().__init__("terminal", None, context)
        self.losses = context.outbox.losses  # they are the gateway's, since settings name no such sink
        self._uncommitted: list[Alarm] = []
        self._out: QueuedStream | None = None
        self._started = ExitStack()

    def start(self) -> None:
        with suppress(OSError):  # a program that embeds us may have streams without a descriptor
            self._out = self._queue(sys.stdout)
            for handler in logging.getLogger().handlers:
                if isinstance(handler, logging.StreamHandler) and handler.stream is sys.stderr:
                    self._started.callback(setattr, handler, "stream", handler.stream)
                    handler.stream = self._queue(sys.stderr)

    def _queue(self, stream: TextIO) -> QueuedStream:
        queued = QueuedStream(stream)
        self._started.callback(queued.close)
        return queued

    def stop(self) -> None:
        self._started.close()

    def hear_alarm(self, alarm: Alarm) -> None:
        self._uncommitted.append(alarm)

    def send(self) -> None:
        if alarms := self._uncommitted:
            self._uncommitted = []
            if self._out and not self._out.write("".join(map(_line, alarms))):
                self._give_up(alarms)

    def tick(self) -> None:
        problem = self._out.problem if self._out else None
        self.problem = problem and f"cannot write standard output: {problem}"

    def _give_up(self, alarms: list[Alarm]) -> None:
        self.context.drops["terminal-blocked"] += len(alarms)
        why = f"standard output is blocked; {self.context.drops['terminal-blocked']:,} lost since the start"
        if lost := [message for message in map(alarm_message, alarms) if not message.tells_of_loss]:
            self.losses.append(lost[-1].given_up(why))


def _line(alarm: Alarm) -> str:
    parts = [format_time(alarm.time), alarm.state.upper(), alarm.key.device, alarm.key.name, alarm.message]
    if alarm.suggestions and alarm.number == 1:
        parts.append(f"(try: {', '.join(alarm.suggestions)})")
    return printable("  ".join(parts)) + "\n"
