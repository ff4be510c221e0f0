"""Wall-clock times become UTC, the hour that comes twice each autumn included."""

from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tuyere.block import Floats
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.tables.rows.arrival_order import Keys, newest_first
from tuyere_trainer.tables.rows.grid import slices

QUARTER = 900  # clocks change on the quarter hour


def localise(time: Floats, local: NDArray[np.bool_], series: Keys, zone: str) -> None:
    """In place, on rows in the file's order. A time that the clocks skipped becomes NaN."""
    twice = []
    shifts = []
    for part in slices(len(time)):
        rows = part.start + np.flatnonzero(local[part] & np.isfinite(time[part]))
        quarters = (time[rows] // QUARTER).astype(np.int64)
        runs = np.flatnonzero(np.diff(quarters, prepend=quarters[:1] - 1))
        wall = pl.Series(quarters[runs] * QUARTER * 1000).cast(pl.Datetime("ms"))
        lengths = np.diff(runs, append=len(rows))
        early = np.repeat(_to_utc(wall, zone, "earliest"), lengths)
        late = np.repeat(_to_utc(wall, zone, "latest"), lengths)
        time[rows] += early
        twice.append(rows[late > early])
        shifts.append((late - early)[late > early])
    if not sum(map(len, twice)):
        return
    rows = np.concatenate(twice)
    shift = np.concatenate(shifts)
    if newest_first(time, series):
        rows = rows[::-1]
        shift = shift[::-1]
    nights = np.rint((time[rows] - time[rows[0]]) / (30 * 86_400))
    for night in np.unique(nights):
        own = rows[nights == night]
        time[own] += shift[nights == night] * _second_pass(time[own], series[own])


def _to_utc(wall: pl.Series, zone: str, ambiguous: Literal["earliest", "latest"]) -> Floats:
    """The seconds to add to each wall-clock time."""
    placed = wall.dt.replace_time_zone(zone, ambiguous=ambiguous, non_existent="null")
    return (placed.dt.epoch("s") - wall.dt.epoch("s")).to_numpy()


def _second_pass(time: Floats, series: Keys) -> NDArray[np.bool_]:
    """Only the order of the rows tells the two passes apart: the second begins where a series steps back."""
    second = np.zeros(len(time), bool)
    members = Groups(series).members().values()
    mixed = np.count_nonzero(np.diff(series)) >= len(members)
    shared = _turn(time) if mixed else None  # for a series that has too few rows to show its own
    for rows in members:
        turn = _turn(time[rows])
        if turn is not None:
            second[rows[turn:]] = True
        elif shared is not None:
            second[rows[rows >= shared]] = True
    return second


def _turn(time: Floats) -> int | None:
    steps = np.diff(time)
    hourly = len(steps) == 1 and steps[0] == 0
    return int(steps.argmin()) + 1 if hourly or steps.min(initial=0) < -60 else None
