"""Rows of state, one for each device or batch, that grow as new ones are seen."""

import numpy as np

from tuyere.block import Floats


def with_length(table: np.ndarray, rows: int) -> np.ndarray:
    """The table, or a copy of it that zeros make this long."""
    if rows <= len(table):
        return table
    longer = np.zeros((rows, *table.shape[1:]), table.dtype)
    longer[: len(table)] = table
    return longer


def with_row(table: np.ndarray, row: int) -> np.ndarray:
    """The table, or a copy of it that has `row` and room to spare."""
    return table if row < len(table) else with_length(table, row + row // 2 + 1)


class StateTable:
    def __init__(self, width: int) -> None:
        self.rows = np.zeros((0, width))

    def put(self, slot: int, row: Floats | float) -> None:
        self.rows = with_row(self.rows, slot)
        self.rows[slot] = row
