"""The cost of a recommender for Douban."""

from pathlib import Path

from benchmarks.common import data, table
from benchmarks.recommender_costs import COLUMNS, costs

TITLE = "Speed of the recommender"
METHOD = """
`tuyere train recommender` with its defaults and the `recommend` extra, on 96,041 Douban book ratings with
69,709 music ratings as the source (Zhu et al., CIKM 2019). A top ten goes from a user's name to the names of
its items, for 2,000 users drawn at random. Pairs are drawn at random, and scored 2,000 at a time.
"""


def measure(folder: Path) -> str:
    row = costs(data("douban/book.csv.gz"), data("douban/music.csv.gz"), folder)
    return f"{METHOD}\n{table(COLUMNS, [row])}"
