"""A step is one aligned row of all a device's signals. Every stage works through a block of them."""

from datetime import datetime, tzinfo
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tuyere.block import Floats
from tuyere.kernels import Record
from tuyere.times import LAST_TIME

DAY = 86_400.0
WEEK = 7 * DAY
FIRST_MONDAY = 4 * DAY  # in Unix time


class Step(Record):
    time: float  # may step back with the device's clock, so measure durations by `gap`
    gap: float  # seconds since the slot's last step, never negative; 0 at its first
    clock: float  # of a limit's step: the seconds by which its delays run; else NaN
    time_of_week: float  # seconds since Monday began, on the model's wall clock; only for a `daily` stage
    row: int  # of the block, that completed it
    device: int
    slot: int  # the row of state that belongs to this device, or to this batch of it
    quality: int  # a stage may raise it, never lower it; see `tuyere.quality`


STEP_CELLS = Step.layout.cells({})
_RECORD = Step.layout.dtype({})


class Steps:
    """Those of one slot are in time order, but slots are mixed. Each field of `Step` is an array here."""

    __slots__ = ("cells",)

    def __init__(self, cells: Floats) -> None:
        self.cells = cells

    @staticmethod
    def of(time: ArrayLike, gap: ArrayLike = 0.0, slot: ArrayLike = 0, quality: ArrayLike = 0) -> "Steps":
        """For running a stage by itself. Each slot is a device."""
        steps = Steps(np.zeros((np.size(time), STEP_CELLS)))
        steps.time[:] = time
        steps.gap[:] = gap
        steps.slot[:] = steps.device[:] = slot
        steps.quality[:] = quality
        return steps

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, rows: slice) -> "Steps":
        return Steps(self.cells[rows])

    def __getattr__(self, field: str) -> np.ndarray:
        if field not in Step.layout.fields:
            raise AttributeError(field)
        return self.cells.view(_RECORD)[field][:, 0]

    def set_time_of_week(self, zone: tzinfo | None) -> None:
        """None is the machine's own zone."""
        time = self.time
        quarters = time // 900  # clocks change on the quarter hour
        if (quarters == quarters[0]).all():
            offsets: Any = _offset(quarters[0], zone)
        else:
            distinct, which = np.unique(quarters, return_inverse=True)
            offsets = np.array([_offset(quarter, zone) for quarter in distinct])[which]
        self.time_of_week[:] = (time + offsets - FIRST_MONDAY) % WEEK


@lru_cache(1024)
def _offset(quarter: float, zone: tzinfo | None) -> float:
    moment = datetime.fromtimestamp(min(max(900 * quarter, 86_400), LAST_TIME), zone).astimezone(zone)
    offset = moment.utcoffset()
    return offset.total_seconds() if offset else 0.0
