"""Readings as arrays: what formats and tables give, and what the engine takes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from tuyere.errors import PayloadError

Floats = NDArray[np.float64]
Indices = NDArray[np.int32]
Mask = NDArray[np.bool_]
RowNumbers = NDArray[np.intp]

ABSENT = math.nan  # the row says nothing of this signal, so its last reading may still hold
BAD = math.inf  # the source says that it has no valid reading, which ends any hold
SWITCH_WORDS = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0}
# What historians and devices write for no valid reading. These are never the states of a text signal.
FAULT_WORDS = frozenset({
    "nan", "#n/a", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "unavailable", "bad input",
    "i/o timeout", "pt created", "comm fail", "scan off", "no data", "calc failed", "intf shut",
    "not connect", "out of serv", "over range", "under range", "arc off-line", "bad data", "no sample",
    "gated",
})  # fmt: skip
MAX_DEVICES = 20_000
MAX_NAME_LENGTH = 256


@dataclass(slots=True)
class Block:
    """Rows in order of arrival. `values` has a column for each of `names`; `time` is in Unix seconds."""

    names: tuple[str, ...]
    device: Indices
    time: Floats
    values: Floats
    undated: bool = False  # arrival gave every row its time
    undated_rows: Mask | None = None  # where it gave only some rows theirs
    retained: bool = False  # last known states of any age: limits judge them, but they prove no sender alive

    def __len__(self) -> int:
        return len(self.device)

    def only(self, rows: Mask) -> "Block":
        return Block(self.names, self.device[rows], self.time[rows], self.values[rows], self.undated)


def number_of(value: object) -> float:
    """The reading of a numeric signal. Text that is no number, such as `Bad Input`, is BAD."""
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return SWITCH_WORDS.get(value.strip().lower(), BAD) if isinstance(value, str) else BAD
    return number if math.isfinite(number) else BAD


def code_of(value: object) -> float:
    """The reading of a text signal, such as a state, a batch id or a protocol.

    A number stands for itself, so `7`, `7.0` and `"7"` agree. Other text is hashed to a whole number that
    a float holds exactly, so a gateway and the trainer agree without sharing a vocabulary.
    """
    number = number_of(value)
    if abs(number) < 2**52 or not isinstance(value, str | int):
        return number
    text = str(value).strip()
    if not text or text.lower() in FAULT_WORDS:
        return BAD
    digest = blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return float(2**52 + (int.from_bytes(digest) >> 12))


class Devices:
    """Gives each device name the index that blocks carry."""

    def __init__(self, limit: int = MAX_DEVICES) -> None:
        self.names: list[str] = []
        self.known: dict[str, int] = {}
        self.limit = limit
        self.releases = 0  # when this grows, an index may have come to mean another device
        self._free: list[int] = []

    def index(self, name: str) -> int:
        if name not in self.known:
            if len(name) > MAX_NAME_LENGTH:
                raise PayloadError("device-name-too-long")
            if len(self.known) >= self.limit:
                raise PayloadError("too-many-devices")
            index = self._free.pop() if self._free else len(self.names)
            self.known[name] = index
            self.names[index : index + 1] = [name]
        return self.known[name]

    def release(self, names: Iterable[str]) -> None:
        self._free += map(self.known.pop, names)
        self.releases += 1
