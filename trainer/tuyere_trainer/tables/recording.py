"""Any table, once it has been read."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tuyere.block import ABSENT, Floats, Indices
from tuyere_trainer.tables.options import TableOptions

# utc: Unix seconds. local: a wall clock of unknown zone, stored as if it were UTC.
# seconds: counted from some start. rows: there was no time column, so rows are a second apart.
Clock = Literal["utc", "local", "seconds", "rows"]


@dataclass(frozen=True)
class Recording:
    """Rows in the order in which a gateway would have met them. Values are as in `tuyere.block`."""

    names: list[str]  # every column but time, device and those left out
    values: Floats  # ABSENT for a blank; BAD for an invalid reading; `code_of` in a text column
    time: Floats
    device: Indices
    devices: list[str]  # [""] where no column names the device
    file_row: NDArray[np.int64]  # where each row stood among the data rows of the files
    clock: Clock = "rows"
    words: dict[str, dict[float, str]] = field(default_factory=dict)  # each text column's word for a code
    units: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # column: why
    notes: list[str] = field(default_factory=list)  # what the reader decided, for the user
    options: TableOptions = field(default_factory=TableOptions)
    # The `file_row` of rows whose time could not be read. Each has been given its neighbour's.
    undated: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.time)

    def column(self, name: str) -> Floats:
        return self.values[:, self.names.index(name)]

    def columns(self, names: Sequence[str], rows: slice = slice(None)) -> Floats:
        """A C-contiguous copy, in which a column that the recording lacks is ABSENT."""
        position = {name: j for j, name in enumerate(self.names)}
        chosen = np.take(self.values[rows], [position.get(name, 0) for name in names], axis=1)
        chosen[:, [name not in position for name in names]] = ABSENT
        return np.ascontiguousarray(chosen)

    def rows(self, which: slice | NDArray[np.bool_] | NDArray[np.integer]) -> "Recording":
        return replace(
            self,
            values=self.values[which],
            time=self.time[which],
            device=self.device[which],
            file_row=self.file_row[which],
        )
