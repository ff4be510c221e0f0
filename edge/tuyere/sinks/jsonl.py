"""Appends alarms, and predictions if asked, to a JSON Lines file."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from tuyere.errors import TuyereError
from tuyere.files import sync_file
from tuyere.sinks.sink import Sink, SinkContext, SinkSettings, take_up_to
from tuyere.store.outbox import Reader

AT_ONCE = 20_000  # lines
VALUES_DUE = 500  # more would wait on disk, in the outbox, for the next tick


class JsonLinesSettings(SinkSettings, kw_only=True):
    file: Path
    values: bool = False
    max_mb: Annotated[float, Meta(gt=0)] = 50  # then it becomes FILE.1, in place of the one before


class JsonLinesSink(Sink):
    Settings = JsonLinesSettings

    def __init__(self, name: str, settings: Any, context: SinkContext) -> None:
        super().__init__(name, settings, context)
        self._readers = [context.outbox.reader(name, "alarms")]
        if settings.values:
            self._readers.append(context.outbox.reader(name, "values"))
        if not settings.file.parent.is_dir():
            raise TuyereError(f"sinks.{name}.file: there is no folder {settings.file.parent}; make it")

    def send(self) -> None:
        for reader, due in zip(self._readers, (1, VALUES_DUE), strict=False):
            if reader.lane.last - reader.taken >= due and not self.problem:
                self._write(reader)

    def tick(self) -> None:
        for reader in self._readers:
            self._write(reader)

    stop = tick

    def _write(self, reader: Reader) -> None:
        if messages := take_up_to(reader, 1 if self.problem else AT_ONCE):
            lines = b"".join(message.payload + b"\n" for _, message in messages)
            try:
                self._append(lines, sync=reader.lane.kind == "alarms")
            except OSError as error:
                self.problem = f"cannot write {self.settings.file}: {error.strerror}"
                reader.rewind()
            else:
                self.problem = None
                reader.done(messages[-1][0])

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
