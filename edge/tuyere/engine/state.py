"""Rows of state, one for each device or batch, that grow as new ones are seen."""

from typing import ClassVar

import numpy as np

from tuyere.block import Floats


def with_length(table: np.ndarray, rows: int) -> np.ndarray:
    """The table, or a copy of it that zeros make this long."""
    if rows <= len(table):
        return table
    longer = np.zeros((rows, *table.shape[1:]), table.dtype)
    longer[: len(table)] = table
    return longer


class PerDevice:
    """Has arrays with a row for each device, which start empty and grow together."""

    ARRAYS: ClassVar[tuple[str, ...]]  # the names of those attributes

    def make_room(self, row: int) -> bool:
        """With some to spare. True if the arrays were replaced."""
        short = row >= len(getattr(self, self.ARRAYS[0]))
        if short:
            self.grow_to(row + row // 2 + 1)
        return short

    def grow_to(self, rows: int) -> None:
        for name in self.ARRAYS:
            setattr(self, name, with_length(getattr(self, name), rows))


class StateTable(PerDevice):
    ARRAYS = ("rows",)

    def __init__(self, width: int) -> None:
        self.rows = np.zeros((0, width))

    def put(self, slot: int, row: Floats | float) -> None:
        self.make_room(slot)
        self.rows[slot] = row
