"""Gives each batch of each device a slot of its own, so that batches may overlap."""

import math
from collections import Counter, OrderedDict
from collections.abc import Callable

import numpy as np

from tuyere.block import Floats, Indices
from tuyere.engine.state import PerDevice

MAX_OPEN_BATCHES = 4096  # beside each device's current one


class BatchSlots(PerDevice):
    """Past the limit, the batch that has been waiting longest for another row gives up its slot."""

    ARRAYS = "current", "_slots"

    def __init__(self, open_slot: Callable[[int, int], None]) -> None:
        self._open_slot = open_slot
        self._waiting: OrderedDict[tuple[int, int, float], int] = OrderedDict()
        self._lives: Counter[int] = Counter()  # of the devices that have had each index
        self._opened = 0
        self.current = np.zeros(0)  # each device's last batch, for rows that name none; NaN before the first
        self._slots = np.zeros(0, np.int32)  # of those batches

    def admit(self, device: int) -> None:
        """The slots of one that had its index wait on, under a name that no row has."""
        if self._lives[device]:
            self._set_aside(device)
        self._lives[device] += 1
        self.make_room(device)
        self.current[device] = math.nan

    def assign(self, device: Indices, batch: Floats) -> Indices:
        """No more than MAX_OPEN_BATCHES rows at a time, or a slot could be reused within them."""
        current = self.current[device]
        if ((batch == current) | (np.isnan(batch) > np.isnan(current))).all():
            return self._slots[device]
        # Sorted by device, the rows fall into runs of one batch, and each run needs one look-up.
        order = np.argsort(device, kind="stable")
        device = device[order]
        batch = batch[order]
        current = current[order]
        first = np.diff(device, prepend=-1) != 0
        batch = np.where(first & np.isnan(batch), current, batch)
        named = np.flatnonzero(first | ~np.isnan(batch))
        starts = named[first[named] | (batch[named] != np.roll(batch[named], 1))]
        slots = self._slots[device[starts]]
        changes = np.flatnonzero(~first[starts] | (batch[starts] != current[starts]))
        for run in changes[np.argsort(order[starts[changes]])].tolist():
            slots[run] = self.slot(int(device[starts[run]]), float(batch[starts[run]]))
        found = np.empty(len(order), np.int32)
        found[order] = np.repeat(slots, np.diff(starts, append=len(order)))
        return found

    def slot(self, device: int, batch: float = math.nan) -> int:
        current = self.current[device]
        if math.isnan(batch):
            batch = math.inf if math.isnan(current) else current
        if batch != current:
            slot = self._waiting.pop((device, self._lives[device], batch), None)
            if slot is None:
                if len(self._waiting) >= MAX_OPEN_BATCHES:
                    _, slot = self._waiting.popitem(last=False)
                else:
                    slot = self._opened
                    self._opened += 1
                self._open_slot(slot, device)
            self._set_aside(device)
            self.current[device] = batch
            self._slots[device] = slot
        return int(self._slots[device])

    def _set_aside(self, device: int) -> None:
        batch = float(self.current[device])
        if not math.isnan(batch):
            self._waiting[device, self._lives[device], batch] = int(self._slots[device])
