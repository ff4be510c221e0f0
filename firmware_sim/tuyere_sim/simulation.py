"""A simulation is a function from its `options` to a recording and its ground truth. Outlets do the rest."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

from tuyere.block import Floats, code_of
from tuyere.errors import TuyereError
from tuyere.options import option
from tuyere_trainer.tables import Recording

USUAL_START = 1_767_571_200.0  # Monday 5 January 2026, 00:00 UTC
MAX_ROWS = 20_000_000


def parse_start(text: str) -> float:
    try:
        return float(int(time.time())) if text == "now" else datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError, OSError):
        raise TuyereError(f'"{text}" is not a time; write now, or for example 2026-03-01T08:00Z') from None


@dataclass(frozen=True)
class SimOptions:
    seed: int = option("the same seed and start give the same readings", 0, type=int, metavar="N")
    start: float | None = option(
        "the time of the first reading (default: 2026-01-05T00:00Z in a file, now on a live outlet)",
        None,
        type=parse_start,
        metavar="TIME",
    )

    def __post_init__(self) -> None:
        if self.seed < 0 or self.first_time < 0:
            raise TuyereError("--seed must be 0 or more, and --start in 1970 or later")

    @property
    def first_time(self) -> float:
        return USUAL_START if self.start is None else self.start


@dataclass(frozen=True)
class Simulated:
    recording: Recording
    truth: pl.DataFrame | None = None  # goes to a file of its own, so that no model takes it for an input
    labels: tuple[str, ...] = ()  # columns of the recording that go to CSV, but never to a live outlet
    sent: Floats | None = None  # when each row really left its device, whose own clock may be wrong
    reboots: frozenset[int] = frozenset()  # rows before which a serial line carries boot noise
    assays: pl.DataFrame | None = None  # each lab result's `reported`, `time` of sampling, `device` and value
    lines: Sequence[str] = ()  # each row as some program logs it, to be sent in the row's stead
    header: Sequence[str] = ()  # the lines with which that log begins


def smooth_noise(random: np.random.Generator, time: Floats, time_scale: float) -> Floats:
    """Smooth noise of about unit size, which forgets its past in `time_scale` seconds."""
    knots = np.arange(time[0] - time_scale * random.random(), time[-1] + time_scale, time_scale)
    return np.interp(time, knots, random.normal(0, 1.2, len(knots)))


def to_recording(table: pl.DataFrame) -> Recording:
    """Of a table with `time` in Unix seconds, `device`, and signals. Text becomes codes."""
    signals = table.drop("time", "device")
    text = [column for column in signals if column.dtype == pl.String]
    codes = {column.name: {word: code_of(word) for word in column.unique()} for column in text}
    coded = signals.with_columns(column.replace_strict(codes[column.name]) for column in text)
    devices = table["device"].unique(maintain_order=True)
    return Recording(
        names=signals.columns,
        values=coded.cast(pl.Float64).to_numpy(order="c", writable=True),
        time=table["time"].to_numpy(),
        device=table["device"].cast(pl.Enum(devices)).to_physical().to_numpy().astype(np.int32),
        devices=devices.to_list(),
        file_row=np.arange(table.height),
        clock="utc",
        words={name: {code: word for word, code in known.items()} for name, known in codes.items()},
    )
