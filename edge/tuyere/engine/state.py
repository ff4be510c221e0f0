"""Rows of state, one for each device or batch, that grow as new ones are seen."""

import numpy as np

from tuyere.block import Floats


def with_row(table: np.ndarray, row: int) -> np.ndarray:
    """The table, or a longer copy of it that has `row`."""
    if row < len(table):
        return table
    longer = np.zeros((row + row // 2 + 1, *table.shape[1:]), table.dtype)
    longer[: len(table)] = table
    return longer


class StateTable:
    def __init__(self, width: int) -> None:
        self.rows = np.zeros((0, width))

    def put(self, slot: int, row: Floats) -> None:
        self.rows = with_row(self.rows, slot)
        self.rows[slot] = row
