"""Appends alarms, and predictions if asked, to a JSON Lines file."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from tuyere.errors import TuyereError
from tuyere.sinks.sink import Sink, SinkSettings, Wiring


class JsonLinesSettings(SinkSettings, kw_only=True):
    file: Path
    values: bool = False
    max_mb: Annotated[float, Meta(gt=0)] = 50  # then it becomes FILE.1, in place of the one before


class JsonLinesSink(Sink):
    Settings = JsonLinesSettings

    def __init__(self, name: str, settings: Any, wiring: Wiring) -> None:
        super().__init__(name, settings, wiring)
        self._alarms = wiring.outbox.reader(name, "alarms")
        self._readers = [self._alarms, *([wiring.outbox.reader(name, "values")] if settings.values else [])]
        if not self.settings.file.parent.is_dir():
            raise TuyereError(
                f"sinks.{self.name}.file: there is no folder {self.settings.file.parent}; make it"
            )

    def send(self) -> None:
        if self._alarms.pending and not self.problem:
            self.tick()

    def tick(self) -> None:
        for reader in self._readers:
            try:
                for _ in range(50):
                    if not (letters := reader.take(10_000)):
                        break
                    self._append(
                        b"".join(letter.payload + b"\n" for _, letter in letters), reader is self._alarms
                    )
                    reader.done(letters[-1][0])
                    self.problem = None
            except OSError as error:
                self.problem = f"cannot write {self.settings.file}: {error.strerror}"
                reader.rewind()

    stop = tick

    def _append(self, lines: bytes, sync: bool) -> None:
        path: Path = self.settings.file
        if path.is_file() and path.stat().st_size > self.settings.max_mb * 1e6:
            path.replace(f"{path}.1")
        with path.open("ab", buffering=0) as file:
            end = file.seek(0, os.SEEK_END)
            try:
                while lines:
                    lines = lines[file.write(lines) :]
                if sync:
                    os.fsync(file.fileno())
            except OSError:
                with suppress(OSError):
                    file.truncate(end)  # leave no half line
                raise
