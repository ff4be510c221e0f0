"""Records of real plants that span a year or two, and faults to plant in them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.common import data
from tuyere_trainer.tables import Recording, TableOptions, read_tables

DAY = 86_400
MOST_DAYS = 730
MONTH = 28  # days
KINDS = "step", "drift", "stuck", "noise"
FAULT_DAYS = 3
BETWEEN_FAULTS = 15  # days; the odd one moves the faults through the week
LEAST_COVERAGE = 0.85  # of the rows due on each day of a fault
SPARED = ("direction",)  # an angle, whose deviation is no measure for a fault


@dataclass(frozen=True)
class Fault:
    kind: str
    column: int
    rows: slice
    last_day: slice
    readings: np.ndarray


def read_records(folder: Path) -> dict[str, Recording]:
    def read(name):
        return pl.read_csv(data(name), try_parse_dates=True, infer_schema_length=None)

    hourly = pl.datetime(2024, 1, 1) + pl.duration(hours=pl.int_range(pl.len()))
    frames = {
        "Air": read("air_quality/air_quality.csv").select(pl.exclude(r"^.*\(GT\)$")),
        "Turbine": read("gas_turbine/gas_turbine.csv").drop("year").with_columns(time=hourly),
        "Transformer": read("transformer/ETTh1.csv.gz").rename({"date": "time"}),
        "Wind": read("wind/turbine.csv.gz"),
    }
    time, file, records = pl.col("time"), folder / "record.csv", {}
    for name, frame in frames.items():
        has_readings = pl.any_horizontal(pl.exclude("time").is_not_null())
        kept = frame.filter(has_readings, time < time.first() + pl.duration(days=MOST_DAYS))
        kept.write_csv(file, float_precision=3)
        records[name] = read_tables([file], TableOptions(time="time"))
    return records


def row_at(record: Recording, day: float) -> int:
    """The first row that is at least so many days into the record."""
    return int(np.searchsorted(record.time, record.time[0] + day * DAY))


def rows_a_day(record: Recording) -> int:
    return round(DAY / np.median(np.diff(record.time)))


def draw_faults(record: Recording, seed: int, first_day: float) -> list[Fault]:
    """The kinds take turns. None is drawn where the record has a gap, or the signal is flat already."""
    chance, faults = np.random.default_rng(seed), []
    columns = [j for j, name in enumerate(record.names) if name not in SPARED]
    least_rows = LEAST_COVERAGE * rows_a_day(record)
    days = np.arange(first_day, np.ptp(record.time) / DAY - 2 * FAULT_DAYS, BETWEEN_FAULTS)
    for day in days + chance.uniform(0, 2, len(days)):
        edges = [row_at(record, day + later) for later in range(FAULT_DAYS + 1)]
        rows, column = slice(edges[0], edges[-1]), int(chance.choice(columns))
        sound = record.values[rows, column]
        if np.diff(edges).min() < least_rows or not np.ptp(sound) > 0:
            continue
        deviation = np.nanstd(record.values[row_at(record, day - MONTH) : rows.start, column])
        kind = KINDS[(seed + len(faults)) % len(KINDS)]
        readings = spoilt(sound, kind, chance.choice([-deviation, deviation]), chance)
        faults.append(Fault(kind, column, rows, slice(*edges[-2:]), readings.round(3)))
    return faults


def spoilt(sound: np.ndarray, kind: str, deviation: float, chance: np.random.Generator) -> np.ndarray:
    if kind == "stuck":
        return np.full_like(sound, np.median(sound))
    added = {"step": 2, "drift": np.linspace(0, 3, len(sound)), "noise": chance.normal(size=len(sound))}
    return sound + deviation * added[kind]


def planted(record: Recording, faults: list[Fault]) -> Recording:
    values = record.values.copy()
    for fault in faults:
        values[fault.rows, fault.column] = fault.readings
    return replace(record, values=values)
