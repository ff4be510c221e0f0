"""A text file as blocks of whole lines in UTF-8, so that none is ever held whole."""

import codecs
import io
from collections.abc import Callable, Iterator
from typing import IO

import chardet

from tuyere.errors import TuyereError

UTF_8 = "ascii", "utf-8", "utf-8-sig"
UTF_16 = "utf-16", "utf-16-le", "utf-16-be"
HEAD_BYTES = 2**19
BLOCK_BYTES = 2**23
MAX_LINE_BYTES = 2**24
QUOTED_LINES = 200  # that one cell may span


class Text:
    def __init__(self, opener: Callable[[], IO[bytes]], code_page: str | None) -> None:
        self._opener = opener
        try:
            self._code_page = codecs.lookup(code_page or "cp1252").name
        except LookupError:
            raise TuyereError(
                f'unknown --encoding "{code_page}"; write it like cp1251 or shift_jis'
            ) from None
        self.notes: list[str] = []

    def head(self) -> bytes:
        return next(self.blocks(HEAD_BYTES), b"")

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        rest = b""
        for text, last in self._decoded(size or BLOCK_BYTES):
            block = rest + text.encode()
            end = len(block) if last else _end_of_rows(block)
            rest = block[end:]
            if len(rest) > MAX_LINE_BYTES:
                raise TuyereError(f"it has a line of over {MAX_LINE_BYTES >> 20} MB, so it is not a table")
            if end:
                yield block[:end]

    def _decoded(self, size: int) -> Iterator[tuple[str, bool]]:
        """Pieces of text with universal newlines, and for each whether it is the last."""
        encoding = None
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        with self._opener() as file:
            last = False
            while not last:
                raw = file.read(size)
                rest_of_line = file.readline(size)
                raw += rest_of_line
                last = not rest_of_line
                try:
                    # "ascii" holds only so far: the first "°" of an export may be millions of rows down.
                    if encoding is None or (encoding == "ascii" and not raw.isascii()):
                        encoding = self._detect(raw, UTF_8 if encoding else UTF_8 + UTF_16)
                        decoder = codecs.getincrementaldecoder(encoding)("replace")
                    text = decoder.decode(raw, last)
                except ValueError:
                    raise TuyereError(f"it is not {self._code_page} text; check --encoding") from None
                yield newlines.decode(text, last), last

    def _detect(self, raw: bytes, candidates: tuple[str, ...]) -> str:
        encoding = chardet.detect(
            raw,
            include_encodings=[*candidates, self._code_page],
            no_match_encoding=self._code_page,
            max_bytes=len(raw) + 1,
        )["encoding"]
        if encoding is None:
            raise TuyereError(
                "it is not text; give a table as CSV, a workbook, Parquet or JSON, "
                "or delete its zero bytes and other control characters"
            )
        if encoding.lower() not in UTF_8 + UTF_16:
            self.notes = [f"The text is not Unicode, and was read as {encoding} (see --encoding)."]
        return encoding


def _end_of_rows(block: bytes) -> int:
    """The end of the last line that does not end within quotes."""
    end = last = block.rfind(b"\n") + 1
    quotes = block.count(b'"', 0, end) if b'"' in block else 0
    for _ in range(QUOTED_LINES):
        if quotes % 2 == 0:
            return end or last
        start = block.rfind(b"\n", 0, end - 1) + 1
        quotes -= block.count(b'"', start, end)
        end = start
    return last  # a stray quote, such as an inch mark
