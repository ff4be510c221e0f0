"""Appends alarms, and predictions if asked, to a JSON Lines file."""

import os
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from msgspec import Meta

from tuyere.errors import TuyereError
from tuyere.files import sync_file
from tuyere.sinks.job import Job
from tuyere.sinks.sink import Sink, SinkContext, SinkSettings, take_up_to
from tuyere.store.outbox import Reader

AT_ONCE = 20_000  # lines
VALUES_DUE = 500  # more would wait on disk, in the outbox, for the next tick
MOMENT = 0.02  # seconds that the loop waits for a write, which on a sound disk spares it a turn
DEADLINE = 10.0
FAREWELL = 2.0


class Write(NamedTuple):
    job: Job[str | None]  # gives why it failed
    reader: Reader
    last: int
    deadline: float


class JsonLinesSettings(SinkSettings, kw_only=True):
    file: Path
    values: bool = False
    max_mb: Annotated[float, Meta(gt=0)] = 50  # then it becomes FILE.1, in place of the one before


class JsonLinesSink(Sink):
    """One write at a time, on a thread, since a mount can hang. Lines wait in the outbox meanwhile."""

    Settings = JsonLinesSettings

    def __init__(self, name: str, settings: Any, context: SinkContext) -> None:
        super().__init__(name, settings, context)
        self._writing: Write | None = None
        self._readers = [context.outbox.reader(name, "alarms")]
        if settings.values:
            self._readers.append(context.outbox.reader(name, "values"))
        if not settings.file.parent.is_dir():
            raise TuyereError(f"sinks.{name}.file: there is no folder {settings.file.parent}; make it")

    def send(self) -> None:
        self._settle(0)
        for reader, due in zip(self._readers, (1, VALUES_DUE), strict=False):
            if reader.lane.last - reader.taken >= due and not self.problem:
                self._write(reader, MOMENT)

    def tick(self) -> None:
        self._settle(0)
        for reader in self._readers:
            self._write(reader, MOMENT)

    def stop(self) -> None:
        self._settle(FAREWELL)
        for reader in self._readers:
            self._write(reader, FAREWELL)
        self.context.outbox.tidy(spill=False)  # or the next start would write these lines again

    def _write(self, reader: Reader, wait: float) -> None:
        if not self._writing and (messages := take_up_to(reader, 1 if self.problem else AT_ONCE)):
            lines = b"".join(message.payload + b"\n" for _, message in messages)
            job = Job(partial(self._try_append, lines, reader.lane.kind == "alarms"), self.context.wake)
            self._writing = Write(job, reader, messages[-1][0], time.monotonic() + DEADLINE)
            self._settle(wait)

    def _settle(self, wait: float) -> None:
        if not (write := self._writing):
            return
        if write.job.ended.wait(wait):
            self._writing = None
            self.problem = write.job.outcome()
            if self.problem:
                write.reader.rewind()
            else:
                write.reader.done(write.last)
        elif time.monotonic() > write.deadline:
            self.problem = f"cannot write {self.settings.file}: its disk does not answer"

    def _try_append(self, lines: bytes, sync: bool) -> str | None:
        try:
            self._append(lines, sync)
        except OSError as error:
            return f"cannot write {self.settings.file}: {error.strerror or error}"
        return None

    def _append(self, lines: bytes, sync: bool) -> None:
        path: Path = self.settings.file
        if path.is_file() and path.stat().st_size > self.settings.max_mb * 1e6:
            path.replace(f"{path}.1")
        with path.open("a+b", buffering=0) as file:
            end = file.seek(0, os.SEEK_END)
            file.seek(max(end - 1, 0))
            if file.read(1) not in b"\n":  # a power cut left half a line, which must not spoil the next
                lines = b"\n" + lines
            try:
                while lines:
                    lines = lines[file.write(lines) :]
                if sync:
                    sync_file(file)
            except OSError:
                with suppress(OSError):
                    file.truncate(end)  # leave no half line
                raise
