"""A text file as blocks of whole lines in UTF-8, so that none is ever held whole."""

import codecs
from collections.abc import Callable, Iterator
from typing import IO

from charset_normalizer import from_bytes

from tuyere.errors import TuyereError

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
        for piece, last in self._pieces(size or BLOCK_BYTES):
            block = rest + piece
            if 2 * block.count(b"\r", 0, HEAD_BYTES // 8) > 3 * block.count(b"\n", 0, HEAD_BYTES // 8):
                block = block.replace(b"\r", b"\n")  # old Macs, and Windows' line ends converted twice
            end = len(block) if last else _end_of_rows(block)
            rest = block[end:]
            if len(rest) > MAX_LINE_BYTES:
                raise TuyereError(f"it has a line of over {MAX_LINE_BYTES >> 20} MB, so it is not a table")
            if end:
                yield block[:end]

    def _pieces(self, size: int) -> Iterator[tuple[bytes, bool]]:
        decoder = None
        with self._opener() as file:
            last = False
            while not last:
                raw = file.read(size)
                raw += (line := file.readline(size))
                last = not line
                if decoder is None and (not raw.isascii() or b"\0" in raw[:2]):
                    decoder = self._decoder(
                        raw if last else raw[: len(raw) // 2 * 2]
                    )  # UTF-16 comes in pairs
                yield decoder.decode(raw, last).encode() if decoder else raw, last

    def _decoder(self, sample: bytes) -> codecs.IncrementalDecoder:
        allowed = ["utf_16", "utf_16_le" if b"\0" in sample[:2] else "utf_8", self._code_page]
        matches = from_bytes(sample, cp_isolation=allowed, threshold=10, preemptive_behaviour=False)
        # Its own ranking goes by language, of which a table of figures shows too little.
        found = min(matches, key=lambda match: not match.encoding.startswith("utf"), default=None)
        if found is None:
            raise TuyereError("it is not text in a known encoding; save it as UTF-8, or give --encoding")
        if not found.encoding.startswith("utf") and not self.notes:
            self.notes.append(f"The text is not Unicode, and was read as {found.encoding} (see --encoding).")
        return codecs.getincrementaldecoder("utf_8_sig" if found.encoding == "utf_8" else found.encoding)(
            "replace"
        )


def _end_of_rows(block: bytes) -> int:
    """The end of the last line that does not end within quotes."""
    end = last = block.rfind(b"\n") + 1
    quotes = block.count(b'"', 0, end) if b'"' in block else 0
    for _ in range(QUOTED_LINES):
        if quotes % 2 == 0:
            return end or last
        start = block.rfind(b"\n", 0, end - 1) + 1
        quotes, end = quotes - block.count(b'"', start, end), start
    return last  # a stray quote, such as an inch mark
