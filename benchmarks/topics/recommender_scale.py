"""The cost of a recommender at ten times Douban's size. It takes a few minutes."""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.common import data, table
from benchmarks.recommender_costs import COLUMNS, costs

TITLE = "The recommender at ten times the size"
TIMES, STRAYING = 10, 0.3
METHOD = f"""
The same command on {TIMES} copies of both Douban logs, 1.66 million rows in all. Each copy has users and
items of its own, but {STRAYING:.0%} of its rows go to the same item of a copy drawn at random, so that the
copies are not islands. At this size `auto` leaves out `hsge`. One dense table of items by items would take 18
GB.
"""


def enlarged(name: str, folder: Path) -> Path:
    rows, random = pl.read_csv(data(f"douban/{name}.csv.gz")), np.random.default_rng(0)
    copy = np.repeat(np.arange(TIMES), len(rows))
    shelf = np.where(random.random(len(copy)) < STRAYING, random.integers(TIMES, size=len(copy)), copy)
    rows = pl.concat([rows] * TIMES)
    rows.with_columns(rows["user"] * TIMES + copy, rows["item"] * TIMES + shelf).write_csv(folder / name)
    return folder / name


def measure(folder: Path) -> str:
    return f"{METHOD}\n{table(COLUMNS, [costs(enlarged('book', folder), enlarged('music', folder), folder)])}"
