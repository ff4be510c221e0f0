"""Cells become the values that the same readings would have on a gateway.

Whether a signal is numbers or text shows only when all of it has been seen. Until then, each cell that is
no plain number holds the place of its word in a lexicon.
"""

import math
import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from tuyere.block import ABSENT, BAD, SWITCH_WORDS, Floats, Indices, code_of, number_of
from tuyere.errors import TuyereError
from tuyere.text import FORMULA
from tuyere_trainer.tables.sheet import Sheet, as_text
from tuyere_trainer.tables.vocabulary import PLACEHOLDERS

FIRST_PLACE = float(2**52)  # `code_of` keeps numbers only below this, too
FEW_WORDS = 32
NO_STATES = PLACEHOLDERS | set(SWITCH_WORDS)
EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # thousands, or three decimals
EXPONENT = r"([eE][-+]?\d+)?$"
WITH_COMMA = r"^[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+),\d+" + EXPONENT
POINTED_THOUSANDS = r"^[-+]?[1-9]\d{0,2}(\.\d{3}){1,2}$"  # with three points, it is a network address
WITH_POINT = r"^[-+]?(\d*\.\d+|[1-9]\d{0,2}(,\d{3})+(\.\d+)?)" + EXPONENT
ODD = r"^[\s+\-\u2212]*[\d.,\s'\u2019]+([eE][-+]?\d+)?\s*(%|°[CF])?\s*$"
SHOWN_UNIT = r"\s*(%|°[CF])$"  # a spreadsheet saves a number as it shows it
SPACED = r"(\d)[\s'\u2019](\d{3})"


class Numbers:
    """Numbers as each country writes them: 1234.5, 1234,5, 1.234,5, 1,234.5 and 1 234,5.

    A value that can be read in only one way is. For the rest, the column decides, or else the file.
    """

    def __init__(self, sheet: Sheet, decimal: str | None) -> None:
        self._given = {"point": ".", "comma": ",", None: None}[decimal]
        self._usual = "," if sheet.separator == ";" else None
        texts = [column for column in sheet.head.head(200) if column.dtype == pl.String]
        cells = pl.concat(texts).str.strip_chars() if texts else pl.Series(dtype=pl.String)
        self._mark = self._given or _evident_mark(cells)
        self.commas = self._mark == ","

    def read(self, column: pl.Series) -> pl.Series:
        """Null where a cell is no number."""
        plain = column.str.replace(",", ".", literal=True) if self.commas else column
        numbers = plain.cast(pl.Float64, strict=False)
        if numbers.null_count() == column.null_count() and not self.commas:
            return numbers
        doubtful = numbers.is_null() & column.is_not_null()
        if self.commas:
            doubtful |= column.str.contains(".", literal=True)
        rows = doubtful.arg_true()
        if len(rows) and column.gather(rows).unique().str.contains(ODD).any():
            numbers.scatter(rows, self._read_odd(column.gather(rows), column.head(1000)))
        return numbers

    def _read_odd(self, column: pl.Series, others: pl.Series) -> pl.Series:
        texts = column.str.strip_chars().str.replace("\u2212", "-", literal=True).str.replace(SHOWN_UNIT, "")
        texts = texts.str.replace_all(SPACED, "${1}${2}").str.replace_all(SPACED, "${1}${2}")
        comma = texts.str.contains(WITH_COMMA)
        either = texts.str.contains(EITHER)
        mark = self._given or _evident_mark(pl.concat([texts, others])) or self._mark
        doubtful = texts.filter(either & texts.str.contains(",", literal=True))
        if len(doubtful) and not mark:
            mark = self._usual
        if len(doubtful) and not mark:
            raise TuyereError(
                f'the comma of "{doubtful[0]}" in "{column.name}" may mark decimals or thousands; '
                "give --decimal comma or --decimal point"
            )
        comma = (comma | texts.str.contains(POINTED_THOUSANDS)) if mark == "," else (comma & ~either)
        by_comma = texts.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
        by_point = texts.str.replace_all(",", "").zip_with(texts.str.contains(WITH_POINT), texts)
        return by_comma.zip_with(comma, by_point).cast(pl.Float64, strict=False)


def _evident_mark(texts: pl.Series) -> str | None:
    clear = texts.filter(~texts.str.contains(EITHER))
    commas = clear.str.contains(WITH_COMMA).sum()
    points = clear.str.contains(WITH_POINT).sum()
    if commas > points:
        return ","
    return "." if points else None


class Lexicon:
    """Numbers distinct texts in their order of appearance. A blank is the empty text."""

    def __init__(self) -> None:
        self.words: list[str] = []
        self._places: dict[str, int] = {}

    def place(self, word: str) -> int:
        word = word.strip().strip("\0")
        if word.startswith("'") and re.match(FORMULA, word[1:]):  # as we write it, for spreadsheets
            word = word[1:].strip()
        if word not in self._places:
            self._places[word] = len(self.words)
            self.words.append(word)
        return self._places[word]

    def places(self, column: pl.Series) -> Indices:
        texts = as_text(column).fill_null("")
        distinct = texts.unique(maintain_order=True)
        places = np.array([self.place(word) for word in distinct.to_list()], np.int32)
        return places[texts.cast(pl.Enum(distinct)).to_physical().to_numpy()] if len(places) else places


class Cells:
    def __init__(self, text: Sequence[str], numeric: Sequence[str]) -> None:
        self._lexicon = Lexicon()
        self._lexicon.place("")
        self._spelt = set(text)
        self._is_text = dict.fromkeys(numeric, False) | dict.fromkeys(text, True)
        self._words: dict[str, dict[float, str]] = {}

    def read(self, column: pl.Series, numbers: Numbers) -> Floats:
        if column.name in self._spelt:
            column = as_text(column)
            if numbers.commas:
                column = column.str.replace(r"^(-?\d+),(\d+)$", "${1}.${2}")
            return self._places(column)
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            figures = column.cast(pl.Float64)
        else:
            figures = numbers.read(as_text(column))
        values = figures.to_numpy(writable=True)
        plain = np.abs(values) < FIRST_PLACE
        if len(values) - np.count_nonzero(plain) > column.null_count():
            odd = np.flatnonzero(~plain)
            values[odd] = self._places(column.gather(odd))
        return values

    def _places(self, column: pl.Series) -> Floats:
        places = self._lexicon.places(column)
        return np.where(places == 0, ABSENT, FIRST_PLACE + places)

    def resolve(self, names: Sequence[str], values: Floats) -> None:
        """Replace the places by readings. A signal stays of the kind that it is first found to be."""
        if len(self._lexicon.words) == 1:
            return
        for j in np.flatnonzero(np.fmax.reduce(values, axis=0, initial=0) >= FIRST_PLACE).tolist():
            name = names[j]
            column = values[:, j]
            held = np.flatnonzero((column >= FIRST_PLACE) & (column < BAD))
            places, which = np.unique(column[held] - FIRST_PLACE, return_inverse=True)
            words = [self._lexicon.words[int(place)] for place in places.tolist()]
            figures = column[column < FIRST_PLACE]
            if name not in self._is_text:
                self._is_text[name] = _is_text(words, figures)
            if self._is_text[name]:
                readings = [code_of(word) for word in words]
                spelling = self._words.setdefault(name, {})
                numerals = ((x, f"{x:.16g}") for x in np.unique(figures).tolist())
                for code, word in (*zip(readings, words, strict=True), *numerals):
                    if code != BAD:
                        spelling.setdefault(code, word)
            else:
                readings = [number_of(word) for word in words]
            column[held] = np.array(readings)[which]

    def fix_kinds(self, names: Sequence[str]) -> None:
        """Signals that have shown no text so far are numbers from now on."""
        self._is_text = dict.fromkeys(names, False) | self._is_text

    def spellings(self, names: Sequence[str]) -> dict[str, dict[float, str]]:
        return {name: self._words.setdefault(name, {}) for name in names if self._is_text.get(name)}


def _is_text(words: list[str], figures: Floats) -> bool:
    """A numeric signal has a few states, such as `Bad Input`, among more numbers."""
    unusual = [word for word in words if word.lower() not in NO_STATES]
    states = sum(math.isinf(number_of(word)) for word in unusual)
    if not states:
        return False
    distinct = np.unique(figures)
    identifiers = not len(distinct) or (states > FEW_WORDS and np.mean(distinct % 1 != 0) < 0.1)
    return bool(identifiers or states > len(distinct) + len(unusual) - states)
