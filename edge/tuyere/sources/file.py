"""Follows a file that another program writes lines to, across rotation by rename or by truncation."""

import codecs
import json
import logging
import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tuyere.delivery import Delivery
from tuyere.sources.lines import MAX_LINE, LineCutter
from tuyere.sources.source import SourceDownError, SourceSettings, ThreadedSource

log = logging.getLogger(__name__)

CHUNK = 2**18  # bytes read at once
POLL = 0.025  # seconds
MARK = 256  # bytes by which a place is recognised
BOOKMARK = struct.Struct("<BQ")  # its format and the offset; then the bytes before
BOOKMARK_FORMAT = 1
DATA = re.compile(rb"^\s*[{\[]|(^|[,;\t=:])[\s\"]*[-+]?\.?\d")  # JSON, or a field that is a number


class FileSettings(SourceSettings, kw_only=True):
    path: Path
    from_start: bool = False  # also read what the file holds when it is first followed


class Position(NamedTuple):
    """Known by what comes before it, so that it can be found in a renamed file or a copy."""

    offset: int = 0
    before: bytes = b""

    def is_in(self, file: BinaryIO) -> bool:
        """Leaves the file at this place if so."""
        file.seek(self.offset - len(self.before))
        return file.read(len(self.before)) == self.before

    def after(self, data: bytes) -> "Position":
        return Position(self.offset + len(data), (self.before + data[-MARK:])[-MARK:])

    def bookmark(self) -> bytes:
        return BOOKMARK.pack(BOOKMARK_FORMAT, self.offset) + self.before


def position_of(bookmark: bytes) -> Position | None:
    if len(bookmark) < BOOKMARK.size:
        return None
    version, offset = BOOKMARK.unpack_from(bookmark)
    before = bookmark[BOOKMARK.size :]
    return Position(offset, before) if version == BOOKMARK_FORMAT and len(before) <= offset < 2**62 else None


def end_of(file: BinaryIO) -> Position:
    """The end of the last whole line."""
    start = file.seek(max(0, file.seek(0, os.SEEK_END) - MAX_LINE - MARK))
    return Position(start).after(whole_lines(file.read(MAX_LINE + MARK)))


def whole_lines(data: bytes) -> bytes:
    return data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1]


def header_of(file: BinaryIO, position: Position) -> list[bytes]:
    """The lines that open the file and explain the rest: comments, then perhaps a row of names."""
    file.seek(0)
    start = whole_lines(file.read(min(position.offset, MAX_LINE)))
    header = []
    for line in start.removeprefix(codecs.BOM_UTF8).splitlines():
        if line.startswith(b"#"):
            header.append(line)
        elif line:
            return header if DATA.search(line) else [*header, line]
    return header


def rotated_after(ours: Path, others: list[Path]) -> list[Path]:
    """Those written later whose names differ from it only in numbers, oldest first."""
    pattern = re.sub(r"\d+", r"\\d+", re.escape(ours.name))
    written = {each: each.stat().st_mtime_ns for each in others if re.fullmatch(pattern, each.name)}
    return sorted((each for each in written if written[each] > written[ours]), key=written.__getitem__)


class FileSource(ThreadedSource):
    Settings = FileSettings
    settings: FileSettings
    _position = Position()

    def start(self) -> None:
        if position := position_of(self.inlet.bookmark or b""):
            self._position = position
        elif not self.settings.from_start:  # but a file that comes later is read whole
            with suppress(OSError), self._open(self.settings.path) as file:
                self._position = end_of(file)
        self.inlet.deliver(Delivery(bookmark=self._position.bookmark()))
        super().start()

    def read(self) -> None:
        path = self.settings.path
        watched = False  # whether we have seen all that became of the file
        try:
            while not self.inlet.stopping.is_set():
                with self._open(path) as file:
                    if json.detect_encoding(file.read(2)) == "utf-16":
                        raise OSError("it is UTF-16; have its writer use UTF-8")
                    if self.inlet.problem or not self.inlet.connections:
                        self.inlet.up()
                    if not self._position.is_in(file):
                        if not self._finish_rotated() and not watched:
                            self.inlet.drops["rotated-away"] += 1
                            self.inlet.losses.append(
                                f"{path} was rotated away, so its last lines may be lost"
                            )
                        self._position = Position()
                    self._follow(file)
                    watched = True
        except OSError as error:
            raise SourceDownError(f"{path}: {error.strerror or error}") from None

    @staticmethod
    def _open(path: Path) -> BinaryIO:
        if path.exists() and not path.is_file():  # opening a pipe would block
            raise OSError("not a regular file")
        return path.open("rb", buffering=0)

    def _follow(self, file: BinaryIO) -> None:
        """Until the file is cut short, or its name goes to another that has been written to."""
        deliveries = self._deliveries(file)
        while not self.inlet.stopping.is_set():
            replaced = self._replaced(file)  # asked first, so that the old file's last lines are read
            if not self._position.is_in(file):
                return
            if delivery := next(deliveries):
                self.inlet.deliver(delivery)
            elif replaced:  # perhaps by a longer copy, in which our place still is
                return
            else:
                self.inlet.stopping.wait(POLL)

    def _replaced(self, file: BinaryIO) -> bool:
        try:
            named = self.settings.path.stat()
        except FileNotFoundError:
            return False
        return named.st_size > 0 and not os.path.samestat(named, os.fstat(file.fileno()))

    def _finish_rotated(self) -> bool:
        """Our place is gone from the file. False if it is in none beside it either, such as `conn.log.1`."""
        path = self.settings.path
        others = [each for each in path.parent.iterdir() if each != path and each.name.startswith(path.stem)]
        ours = next(filter(self._read_rest, sorted(others)), None)
        if ours:
            for later in rotated_after(ours, others):
                if not self.inlet.stopping.is_set():
                    self._position = Position()
                    self._read_rest(later)
        return bool(ours)

    def _read_rest(self, path: Path) -> bool:
        """False if our place is not in it."""
        found = False
        with suppress(OSError), self._open(path) as file:
            if found := self._position.is_in(file):
                for delivery in iter(self._deliveries(file).__next__, None):
                    self.inlet.deliver(delivery)
                    if self.inlet.stopping.is_set():
                        break
        return found

    def _deliveries(self, file: BinaryIO) -> Iterator[Delivery | None]:
        """What follows our place, after the header; None whenever there is no whole line more."""
        cutter = LineCutter(self.inlet.drops)
        header = header_of(file, self._position)
        first = True
        while True:
            file.seek(self._position.offset)
            data = file.read(CHUNK)
            if not (data := whole_lines(data) or (data if len(data) == CHUNK else b"")):
                yield None
                continue
            text = data if self._position.offset else data.removeprefix(codecs.BOM_UTF8)
            self._position = self._position.after(data)
            # A writer that does not append goes on at its old offset after a truncation, behind zeros.
            lines = header + cutter.cut(text.lstrip(b"\0"))
            yield Delivery([b""] * len(lines), lines, restarted=first, bookmark=self._position.bookmark())
            header = []
            first = False
