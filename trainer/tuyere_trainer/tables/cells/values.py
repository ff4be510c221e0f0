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
from tuyere.text import FORMULA
from tuyere_trainer.tables.cells.numbers import Numbers
from tuyere_trainer.tables.sheet import as_text
from tuyere_trainer.tables.vocabulary import PLACEHOLDERS

FIRST_PLACE = float(2**52)  # `code_of` keeps numbers only below this, too
FEW_WORDS = 32
NO_STATES = PLACEHOLDERS | set(SWITCH_WORDS)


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
        self.words: dict[str, dict[float, str]] = {}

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
                spelling = self.words.setdefault(name, {})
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
        return {name: self.words.setdefault(name, {}) for name in names if self._is_text.get(name)}


def _is_text(words: list[str], figures: Floats) -> bool:
    """A numeric signal has a few states, such as `Bad Input`, among more numbers."""
    unusual = [word for word in words if word.lower() not in NO_STATES]
    states = sum(math.isinf(number_of(word)) for word in unusual)
    if not states:
        return False
    distinct = np.unique(figures)
    identifiers = states > FEW_WORDS and np.mean(distinct % 1 != 0) < 0.1 if len(distinct) else True
    return bool(identifiers or states > len(distinct) + len(unusual) - states)
