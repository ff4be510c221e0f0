"""What the stages of a model work on: steps, and the named matrices that go with them."""

import re
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats, Indices
from tuyere.errors import ModelError
from tuyere.times import LAST_TIME

Matrices = dict[str, Floats]


@dataclass(slots=True)
class Steps:
    """Aligned rows. Those of one slot are in time order, but slots are mixed."""

    slot: Indices  # the row of state that belongs to this device, or to this batch of it
    time: Floats  # may step back with the device's clock, so measure durations by `gap`
    gap: Floats  # seconds since the slot's last step, never negative; 0 at its first
    quality: NDArray[np.int8]  # a stage may raise it, never lower it; see `tuyere.quality`
    zone: tzinfo | None  # None is the machine's own

    def __len__(self) -> int:
        return len(self.slot)

    def time_of_day(self) -> Floats:
        """Seconds since midnight on the model's wall clock."""
        quarters = self.time // 900  # clocks change on the quarter hour
        if (quarters == quarters[0]).all():
            return (self.time + _offset(quarters[0], self.zone)) % 86_400
        distinct, which = np.unique(quarters, return_inverse=True)
        offsets = np.array([_offset(quarter, self.zone) for quarter in distinct])
        return np.asarray((self.time + offsets[which]) % 86_400)


@lru_cache(1024)
def _offset(quarter: float, zone: tzinfo | None) -> float:
    moment = datetime.fromtimestamp(min(max(900 * quarter, 86_400), LAST_TIME), zone).astimezone(zone)
    offset = moment.utcoffset()
    return offset.total_seconds() if offset else 0.0


@dataclass(frozen=True, slots=True)
class Columns:
    """A reference that is known to lie within its matrix."""

    matrix: str
    start: int
    stop: int

    @classmethod
    def parse(cls, reference: str, widths: dict[str, int], count: int | None = None) -> "Columns":
        match = re.fullmatch(r"([^\[]+)(?:\[(\d{1,9})(?::(\d{1,9}))?\])?", reference)
        if not match or match[1] not in widths:
            raise ModelError(f'it refers to "{reference}", which no earlier stage writes')
        width, start = widths[match[1]], int(match[2] or 0)
        stop = int(match[3]) if match[3] else start + 1 if match[2] else width
        if not start < stop <= width or count not in (None, stop - start):
            raise ModelError(f'"{reference}" does not fit its {width} columns, or its use')
        return cls(match[1], start, stop)

    @property
    def count(self) -> int:
        return self.stop - self.start

    def of(self, matrices: Matrices) -> Floats:
        return matrices[self.matrix][:, self.start : self.stop]
