"""Cuts a stream of bytes into whole lines."""

from collections import Counter

MAX_LINE = 65_536


class LineCutter:
    """Half a line is never given as a line, and a line past the limit is skipped to its end."""

    def __init__(self, drops: Counter[str], mid_line: bool = False) -> None:
        self._drops = drops
        self._rest = b""
        self._skipping = mid_line

    def cut(self, data: bytes) -> list[bytes]:
        *lines, self._rest = (self._rest + data).replace(b"\r", b"\n").split(b"\n")
        if self._skipping and lines:
            self._skipping = False
            del lines[0]
        if len(self._rest) > MAX_LINE:
            self._drops["too-large"] += not self._skipping
            self._rest = b""
            self._skipping = True
        if lines and max(map(len, lines)) > MAX_LINE:
            self._drops["too-large"] += sum(len(line) > MAX_LINE for line in lines)
            lines = [line for line in lines if len(line) <= MAX_LINE]
        return list(filter(None, lines))
