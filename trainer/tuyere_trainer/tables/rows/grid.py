"""Gives readings that have the same time and device the same row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats, Indices
from tuyere.errors import TuyereError
from tuyere.times import format_duration
from tuyere_trainer.tables.rows.arrival_order import Keys

MAX_CELLS = 80_000_000  # 640 MB; more only if the readings fill a quarter of them
STEPS = (0.001, 0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)
SLICE = 2**20


@dataclass(frozen=True)
class Grid:
    row: Indices  # for each reading
    time: Floats  # this and the next for each row, in time order
    group: Keys
    notes: list[str]


def find_grid(time: Floats, group: Keys | None, width: int, readings: int) -> Grid:
    """Signals that share no times would need a row for each reading. Past a size, they share intervals."""
    most_rows = max(MAX_CELLS, 4 * readings) // max(width, 1)
    for step in (0, *STEPS):
        times = _distinct(time, step, most_rows)
        if times is None:
            continue
        row = np.empty(len(time), np.int32)
        for part in slices(len(time)):
            row[part] = np.searchsorted(times, _ends(time[part], step))
        groups: Keys = np.zeros(len(times), np.int32)
        if group is not None:
            count = np.int64(group.max(initial=0)) + 1
            keys = _without_runs(np.sort(row * count + group))
            if len(keys) > most_rows:
                continue
            for part in slices(len(time)):
                row[part] = np.searchsorted(keys, row[part] * count + group[part])
            times = times[keys // count]
            groups = keys % count
        note = (
            "The signals share few times and are too many to have a row for every reading, so each keeps its "
            f"last in every {format_duration(step)}. Read fewer signals or days to keep them all."
        )
        return Grid(row, times, groups, [note] if step else [])
    raise TuyereError(
        f"{width:,} signals over so long a time do not fit in memory; export fewer, or fewer days"
    )


def slices(readings: int) -> list[slice]:
    """Working on one at a time keeps the temporary arrays small."""
    return [slice(start, start + SLICE) for start in range(0, readings, SLICE)]


def _ends(time: Floats, step: float) -> Floats:
    """A row is dated at the end of its interval, so that it holds nothing from later."""
    return np.ceil(time / step) * step if step else time


def _distinct(time: Floats, step: float, most: int) -> Floats | None:
    found = np.zeros(0)
    for part in slices(len(time)):
        found = np.concatenate([found, _without_runs(_ends(time[part], step))])
        found.sort(kind="stable")  # quick on what is a few sorted runs
        found = _without_runs(found)
        if len(found) > most:
            return None
    return found


def _without_runs(values: NDArray[Any]) -> NDArray[Any]:
    return values[np.r_[True, values[1:] != values[:-1]]] if len(values) else values
