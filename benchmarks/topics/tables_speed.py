"""Reading tables, beside polars alone."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.common import cpu_seconds, table
from tuyere_trainer.tables import read_tables

TITLE = "Speed of reading tables"

TAGS, STEPS = 100, 170_000
START = np.datetime64("2026-03-01", "ms")
READERS = {
    "polars": "pl.read_csv(path).with_columns(pl.col('timestamp').str.to_datetime('%F %T%.f'))",
    "tuyere": "read_tables([path])",
}
CHILD = """
import sys, time
import polars as pl
from tuyere_trainer.tables import read_tables
path, start = sys.argv[1], time.process_time()
{}
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.process_time() - start, int(peak.split()[1]) / 1e6)
"""


def tall(by_tag: bool) -> Iterator[pl.DataFrame]:
    """Polled together every 10 s and written in time order; or each at times of its own, tag after tag."""
    random = np.random.default_rng(0)
    tags = pl.Series([f"Plant/Line {n // 10}/Drive {n % 10}/PV" for n in range(TAGS)])
    for part in range(TAGS):
        rows = part * STEPS + np.arange(STEPS)
        tag, step = (rows // STEPS, rows % STEPS) if by_tag else (rows % TAGS, rows // TAGS)
        time = START + 10_000 * step + by_tag * random.integers(0, 10_000, STEPS)
        value = random.normal(100, 5, STEPS).round(3)
        yield pl.DataFrame({"path": tags.gather(tag), "value": value, "quality": 192, "timestamp": time})


def wide(rows: int, signals: int) -> pl.DataFrame:
    values = np.random.default_rng(0).normal(100, 5, (rows, signals)).round(3)
    return pl.DataFrame(values).with_columns(timestamp=pl.Series(START + 1000 * np.arange(rows)))


def write(path: Path, frames: Iterator[pl.DataFrame]) -> None:
    with path.open("wb") as file:
        for number, frame in enumerate(frames):
            frame.write_csv(file, include_header=not number, datetime_format="%F %T%.3f")


def run(reader: str, path: Path) -> list[float]:
    done = subprocess.run([sys.executable, "-c", CHILD.format(reader), path], capture_output=True, check=True)
    return [float(word) for word in done.stdout.split()]


def measure(folder: Path) -> str:
    path, rows = folder / "export.csv", []
    exports = {
        "tall, in time order": tall(by_tag=False),
        "tall, by tag, no shared times": tall(by_tag=True),
        "wide, 50 signals": iter([wide(400_000, 50)]),
    }
    for name, frames in exports.items():
        write(path, frames)
        (alone, its_peak), (ours, peak) = (run(reader, path) for reader in READERS.values())
        rows.append([name, path.stat().st_size / 1e6, alone, ours, ours / alone, its_peak, peak])
    write(path, iter([wide(400, 8)]))
    small = 1000 * cpu_seconds(lambda: read_tables([path]))
    columns = [
        "Export",
        "MB",
        "polars, CPU s",
        "tuyere, CPU s",
        "Ratio",
        "polars, peak GB",
        "tuyere, peak GB",
    ]
    return f"""{table(columns, rows)}

A table of 400 rows and 8 signals takes {small:.0f} ms of CPU.

The files are generated CSV; the tall ones have {TAGS} tags, {TAGS * STEPS:,} readings and a quality column.
Each is read once in a fresh process, imports not counted. Polars alone reads the file and parses its times
with a format that it is given. `read_tables` also finds the layout, applies the qualities and pivots. The
readings that share no times are too many for a row each, so they are put on a common interval; see
[tables](tables.md#limits). Polars maps the file into memory, which counts toward its peak.
"""
