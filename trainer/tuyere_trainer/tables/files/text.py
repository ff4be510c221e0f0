"""A text file as blocks of whole lines in UTF-8, so that none is ever held whole."""

import io
from collections.abc import Callable, Iterator
from typing import IO

import chardet

from tuyere.errors import TuyereError

UNICODE = "ascii", "utf-8", "utf-8-sig", "utf-16"
UNMARKED = "utf-16-le", "utf-16-be"  # only where zeros begin at once; those further down are damage
HEAD_SIZE = 2**19
BLOCK_SIZE = 2**23
MAX_LINE = 2**24
QUOTED_LINES = 200  # that one cell may span


class TextFile:
    def __init__(self, opener: Callable[[], IO[bytes]], code_page: str) -> None:
        with opener() as file:
            pieces = iter(lambda: file.read(HEAD_SIZE) + file.readline(HEAD_SIZE), b"")
            sample = next(pieces, b"")
            if sample.isascii():  # the first "°" of an export may be millions of rows down
                sample += next((piece for piece in pieces if not piece.isascii()), b"")
        candidates = [*UNICODE, *(UNMARKED if b"\0" in sample[:64] else ()), code_page]
        try:
            found = chardet.detect(
                sample, max_bytes=MAX_LINE, include_encodings=candidates, no_match_encoding=code_page
            )
        except ValueError:
            raise TuyereError(f'unknown --encoding "{code_page}"; write it like cp1251 or gbk') from None
        encoding = found["encoding"]
        if encoding is None:
            raise TuyereError(
                "it is not text; give a table as CSV, a workbook, Parquet or JSON, "
                "or delete its zero bytes and other control characters"
            )
        note = f"The text is not Unicode, and was read as {encoding} (see --encoding)."
        self.notes = [] if sample.isascii() or encoding.lower().startswith("utf") else [note]
        self._open: Callable[[], IO[str]] = lambda: io.TextIOWrapper(opener(), encoding, "replace")
        try:
            self.head = next(self.blocks(HEAD_SIZE), b"")
        except UnicodeError:
            raise TuyereError(f"it is not {code_page} text; check --encoding") from None

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        """None ends within quotes, unless the quote is a stray one, such as an inch mark."""
        with self._open() as file:
            while block := file.read(size or BLOCK_SIZE):
                quotes = block.count('"') if '"' in block else 0
                rest = ""
                for _ in range(QUOTED_LINES):
                    rest += file.readline(MAX_LINE)
                    if len(rest) >= MAX_LINE:
                        raise TuyereError(f"it has a line of over {MAX_LINE >> 20} MB, so it is not a table")
                    if (quotes + rest.count('"')) % 2 == 0:
                        break
                yield (block + rest).encode()
