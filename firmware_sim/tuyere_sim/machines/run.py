"""What the machines share: their flags, when their faults are, and how a run becomes a recording."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
import polars as pl

from tuyere.block import Floats, Mask
from tuyere.errors import TuyereError
from tuyere.options import option
from tuyere.registry import either
from tuyere.times import SECONDS, format_duration, parse_duration
from tuyere_sim.simulation import MAX_ROWS, SimOptions, Simulated, smooth_noise, to_recording
from tuyere_trainer.tables.frames import time_column

HOUR = SECONDS["hour"]
DAY = SECONDS["day"]
MAX_DAYS = 3650
LABEL = "fault"


class Instrument(NamedTuple):
    unit: str
    noise: float  # a standard deviation
    decimals: int


class Fault(NamedTuple):
    kind: str
    rows: slice


@dataclass(frozen=True)
class MachineOptions(SimOptions):
    """Each machine declares `duration`, `period` and `fault` anew, with its own defaults and help."""

    FAULTS: ClassVar[dict[str, str]]  # the signal in which each kind shows first

    duration: float = 0.0
    period: float = 0.0
    fault: tuple[str, ...] = ()
    label: bool = option(f'add a column "{LABEL}" to a CSV file, for `--label {LABEL}`', False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.period <= self.duration <= MAX_DAYS * DAY:
            raise TuyereError(f"--period must be from 1s to --duration, and that at most {MAX_DAYS}days")
        if self.rows > MAX_ROWS:
            raise TuyereError(f"that is over {MAX_ROWS:,} readings; lower --duration or raise --period")

    @property
    def rows(self) -> int:
        return int(self.duration / self.period + 1e-6)


class Run:
    """One machine's run, before its physics: the times, the random numbers and the faults."""

    def __init__(self, device: str, options: MachineOptions) -> None:
        self.time = options.first_time + options.period * np.arange(options.rows)
        self._random = np.random.default_rng([options.seed, int(options.first_time)])
        self._device = device
        self._options = options
        faults = [_parse_fault(text, options) for text in options.fault]
        self._faults = sorted(faults, key=lambda fault: fault.rows.start)

    def wander(self, time_scale: float) -> Floats:
        """Smooth noise. Each noise has a generator of its own, so a longer run begins as a shorter one."""
        return smooth_noise(self._random.spawn(1)[0], self.time, time_scale)

    def during(self, kind: str) -> Mask:
        return self.age_of(kind) > 0

    def age_of(self, kind: str) -> Floats:
        """For how long a fault of this kind has stood, by the end of each row's period; else 0."""
        age = np.zeros(len(self.time))
        for fault in self._faults:
            if fault.kind == kind:
                lasted = self.time[fault.rows] - self.time[fault.rows.start] + self._options.period
                age[fault.rows] = np.maximum(age[fault.rows], lasted)
        return age

    def measured(self, instruments: dict[str, Instrument], values: dict[str, Floats]) -> Simulated:
        """The true `values`, as the instruments read them."""
        table = pl.DataFrame({"time": self.time}).with_columns(device=pl.lit(self._device))
        for name, instrument in instruments.items():
            readings = values[name] + self._random.spawn(1)[0].normal(0, instrument.noise, len(self.time))
            table = table.with_columns(pl.Series(name, readings.round(instrument.decimals) + 0.0))
        labels = (LABEL,) if self._options.label else ()
        if labels:
            table = table.with_columns(self._labels())
        units = {name: instrument.unit for name, instrument in instruments.items()}
        return Simulated(replace(to_recording(table), units=units), self._truth(), labels)

    def _labels(self) -> pl.Series:
        """Where faults overlap, the later one."""
        which = np.zeros(len(self.time), int)
        for number, fault in enumerate(self._faults, 1):
            which[fault.rows] = number
        return pl.Series(LABEL, ["normal", *(fault.kind for fault in self._faults)]).gather(which)

    def _truth(self) -> pl.DataFrame:
        kinds = [fault.kind for fault in self._faults]
        return pl.DataFrame(
            [
                pl.Series("device", [self._device] * len(kinds), pl.String),
                pl.Series("signal", [self._options.FAULTS[kind] for kind in kinds], pl.String),
                pl.Series("kind", kinds, pl.String),
                time_column(self.time[[fault.rows.start for fault in self._faults]], "utc").alias("start"),
                time_column(self.time[[fault.rows.stop - 1 for fault in self._faults]], "utc").alias("end"),
            ]
        )


def _parse_fault(text: str, options: MachineOptions) -> Fault:
    when, colon, kind = text.rpartition(":")
    if not colon or kind not in options.FAULTS:
        raise TuyereError(
            f'--fault "{text}" is not a fault; write FROM:KIND or FROM..TO:KIND, like 2days..3days:KIND, '
            f"where KIND is {either(list(options.FAULTS))}"
        )
    begins, _, ends = when.partition("..")
    times = parse_duration(begins), parse_duration(ends) if ends else options.duration
    start, stop = (min(math.ceil(each / options.period - 1e-6), options.rows) for each in times)
    if start >= stop:
        raise TuyereError(
            f'--fault "{text}" covers no reading; let it begin before it ends, '
            f"and within the --duration of {format_duration(options.duration)}"
        )
    return Fault(kind, slice(start, stop))
