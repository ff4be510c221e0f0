"""What each signal of a recording is like, and its readings one by one."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from tuyere.block import BAD, Floats
from tuyere_trainer.tables.recording import Recording
from tuyere_trainer.tables.writing import text_column, time_column

GAP = 5  # times the usual interval
FLAT_READINGS = 10  # fewer equal readings in a row are no stretch
CHUNK_CELLS = 2**21


@dataclass(frozen=True)
class Profile:
    """The interval, gaps and stretches are lengths in seconds, each within one device."""

    name: str
    readings: int
    bad: int
    quantiles: list[float]  # the least, the median and the greatest; none if no reading is good
    interval: float | None
    gaps: Floats
    flat_stretches: Floats


def profiles(recording: Recording) -> Iterator[Profile]:
    order = np.argsort(recording.device, kind="stable") if len(recording.devices) > 1 else slice(None)
    all_times = recording.time[order]
    all_devices = recording.device[order]
    for name, column in zip(recording.names, recording.values.T, strict=True):
        column = np.ascontiguousarray(column[order])
        present = ~np.isnan(column)
        values = column[present]
        time = all_times[present]
        device = all_devices[present]
        valid = values[values != BAD]
        joined = np.diff(device) == 0
        steps = np.diff(time)[joined]
        interval = float(np.median(steps[steps > 0])) if (steps > 0).any() else None
        gaps = steps[steps > GAP * (interval or np.inf)]
        same = joined & (values[1:] == values[:-1]) & (values[1:] != BAD)
        starts, ends = np.flatnonzero(np.diff(np.r_[False, same, False])).reshape(-1, 2).T
        flats = (time[ends] - time[starts])[ends - starts + 1 >= FLAT_READINGS]
        halves = valid / 2  # or the span between two huge readings would overflow
        quantiles = (2 * np.quantile(halves, [0, 0.5, 1])).tolist() if len(valid) else []
        yield Profile(name, len(values), len(values) - len(valid), quantiles, interval, gaps, flats)


def readings(recording: Recording) -> Iterator[pl.DataFrame]:
    """A tall table, a piece at a time. Of two readings of one name at one time, the later is kept."""
    order = np.lexsort((recording.device, recording.time))
    time = recording.time[order]
    start = 0
    while start < len(order):
        last = min(start + CHUNK_CELLS // len(recording.names), len(order)) - 1
        end = int(np.searchsorted(time, time[last], side="right"))
        part = recording.rows(order[start:end])
        start = end
        row, column = np.nonzero(~np.isnan(part.values))
        figures = part.values[row, column]
        value = pl.Series("value", np.where(figures == BAD, np.nan, figures)).cast(str).str.strip_suffix(".0")
        for name, words in recording.words.items():
            own = np.flatnonzero((column == recording.names.index(name)) & (figures != BAD))
            value.scatter(own, pl.Series([words[code] for code in figures[own].tolist()], dtype=pl.String))
        when = time_column(part.time[row], recording.clock)
        device = text_column("device", recording.devices, part.device[row])
        frame = pl.DataFrame([when, device, text_column("name", recording.names, column), value])
        frame = frame.unique(["time", "device", "name"], keep="last", maintain_order=True)
        yield frame if any(recording.devices) else frame.drop("device")
