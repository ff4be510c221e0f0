"""Finds the column names among the titles, export details and units above a table's data."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tuyere.block import SWITCH_WORDS
from tuyere.text import counted
from tuyere_trainer.tables.cells.dates import is_date, is_time_of_day
from tuyere_trainer.tables.sheet import unique_names
from tuyere_trainer.tables.vocabulary import PLACEHOLDERS, UNIT, UNSURE_NAMES, plain, time_rank

HEADER_ROWS = 300  # the names must be among this many first rows
DETAIL_ROWS = 40
BODY_ROWS = 12  # of the last among them, which show what data looks like
NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?")
BLANK, WORD, FIGURE, DATE = range(4)

Row = Sequence[str]


@dataclass(frozen=True)
class Header:
    names: list[str]
    units: dict[str, str]
    start: int  # the first row of data
    written: int  # how many of the columns had a name
    notes: list[str]


def _kind(cell: str) -> int:
    cell = cell.strip()
    if not cell:
        return BLANK
    if is_date(cell) or is_time_of_day(cell):
        return DATE
    return FIGURE if NUMBER.fullmatch(cell) else WORD


def find_header(rows: Sequence[Row], wanted: Sequence[str] = ()) -> Header:
    """`rows` are the file's first, of which at least one is not blank. `wanted` are names that are sought."""
    filled = [i for i, row in enumerate(rows) if any(map(str.strip, row))]
    body = [rows[i] for i in filled[len(filled) // 2 :][-BODY_ROWS:]]
    widths = Counter(map(len, body))
    others = Counter(len(rows[i]) for i in filled)
    width = max(widths, key=lambda each: (widths[each], others[each]))
    seen = [Counter(_kind(row[j]) for row in body if j < len(row)) for j in range(width)]
    dated = [j for j, kinds in enumerate(seen) if kinds[DATE] > kinds[WORD] + kinds[FIGURE]]
    numeric = [j for j, kinds in enumerate(seen) if kinds[FIGURE] and kinds[FIGURE] >= kinds[WORD]]

    def is_data(row: Row) -> bool:
        if len(row) < width - 1:
            return False
        if dated:
            return any(_kind(row[j]) == DATE for j in dated if j < len(row))
        return any(_kind(row[j]) == FIGURE for j in numeric if j < len(row))

    def score(i: int) -> tuple[bool, bool, bool, int, bool, int]:
        words = {cell.strip() for cell in rows[i] if _kind(cell) == WORD and cell.lower() not in PLACEHOLDERS}
        full = 2 * sum(map(bool, rows[i])) >= sum(bool(kinds.keys() - {BLANK}) for kinds in seen)
        units = 2 * sum(bool(UNIT.fullmatch(word)) for word in words) > len(words)
        # Other things being equal, units are below the names; but details in pairs are above them.
        return (
            full and not is_data(rows[i]),
            not words.isdisjoint(wanted),
            _names_a_time(rows[i]),
            len(words),
            not units,
            -i if width > 2 else i,
        )

    first_data = next((i for i in filled if is_data(rows[i])), None)
    above = filled[:1] if first_data is None else [i for i in filled if i < first_data]
    # Export details can look like data, and then the names come further down.
    if first_data is not None and not any(_names_a_time(rows[i]) for i in above):
        last_data = next(i for i in reversed(filled) if is_data(rows[i]))
        wordy = (i for i in filled[:DETAIL_ROWS] if i > first_data and all(_kind(c) == WORD for c in rows[i]))
        named = (i for i in wordy if _names_a_time(rows[i]) or (i - 1 not in filled and 2 * i < last_data))
        above += [i for i in named if rows[i] not in (rows[k] for k in above)][:1]
    if not above:
        first = rows[filled[0]]
        numbered = [cell for cell in first if cell] == [str(j) for j in range(sum(map(bool, first)))]
        if dated or not (numbered or any(_kind(cell) == WORD for cell in first)):
            names = [f"column {j + 1}" for j in range(width)]
            return Header(names, {}, filled[0], 0, ["No row holds names, so the columns are numbered."])
        above = filled[:1]
    at = max(above, key=score)
    names = unique_names([*rows[at], *[""] * (width - len(rows[at]))])
    captions = [i for i in above if i > at and _is_caption(rows[i], numeric)]
    unit_row = rows[captions[0]] if captions else ()
    units = {name: cell.strip().strip("[]()") for name, cell in zip(names, unit_row, strict=False)}
    skipped = filled.index(at)
    notes = [f"Skipped {counted(skipped, 'row')} above the column names."] if skipped else []
    return Header(names, units, max([at, *captions]) + 1, sum(bool(cell.strip()) for cell in rows[at]), notes)


def _names_a_time(row: Row) -> bool:
    words = [cell for cell in row if _kind(cell) == WORD]
    return len(words) > 1 and any(time_rank(w) is not None and plain(w) not in UNSURE_NAMES for w in words)


def _is_caption(row: Row, numeric: list[int]) -> bool:
    """A row of units or descriptions has words, and no figure, where the data has figures."""
    cells = [row[j].strip() for j in numeric if j < len(row)]
    words = {cell.lower() for cell in cells if cell} - PLACEHOLDERS
    return FIGURE not in map(_kind, cells) and bool(words) and words.isdisjoint(SWITCH_WORDS)
