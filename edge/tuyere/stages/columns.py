"""Columns of the named matrices that stages read and write."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from tuyere.block import Floats
from tuyere.errors import ModelError
from tuyere.kernels.layout import Layout, Sizes

REFERENCE = re.compile(r"([^\[]+)(?:\[(\d{1,9})(?::(\d{1,9}))?\])?")


@dataclass(slots=True)
class Matrices:
    """All of a model's, side by side in one table, so that stages read each other's columns in place."""

    table: Floats  # a row for each step
    places: Mapping[str, slice]

    def __getitem__(self, name: str) -> Floats:
        return self.table[:, self.places[name]]


@dataclass(frozen=True, slots=True)
class Columns:
    """Neighbouring columns of one matrix, named by the record that its stage writes.

    They are indexed as that record is: `checked["stuck"]`, `checked["stuck"][2]`, `inputs[1:4]`. `str` gives
    the reference that a model stores.
    """

    matrix: str
    start: int
    stop: int
    whole: bool = field(compare=False)
    layout: Layout = field(compare=False, repr=False)
    sizes: Sizes = field(compare=False, repr=False)

    @staticmethod
    def of_matrix(matrix: str, layout: Layout | int, sizes: Sizes | None = None) -> "Columns":
        """`layout` is that of a row, or else a number of plain columns."""
        if isinstance(layout, int):
            layout = _plain(layout)
        return Columns(matrix, 0, layout.cells(sizes or {}), True, layout, sizes or {})

    @staticmethod
    def parse(reference: str, widths: Mapping[str, int], count: int | None = None) -> "Columns":
        match = REFERENCE.fullmatch(reference)
        if not match or match[1] not in widths:
            raise ModelError(f'it refers to "{reference}", which no earlier stage writes')
        matrix, first, last = match.groups()
        width = widths[matrix]
        start, stop = (int(first), int(last or int(first) + 1)) if first else (0, width)
        if not start < stop <= width or count not in (None, stop - start):
            raise ModelError(f'"{reference}" does not fit its {width} columns, or its use')
        return Columns.of_matrix(matrix, width)[start:stop]

    def __getitem__(self, key: str | int | slice) -> "Columns":
        layout = self.layout
        if isinstance(key, str):
            if layout.shape or key not in layout.fields:
                raise KeyError(f'"{key}" is no field of {layout}; in an array, take one record first')
            return self._part(layout.offset(key, self.sizes), layout.fields[key])
        if not layout.shape:  # a record, taken as plain columns
            layout = _plain(self.count)
        chosen = range(layout.length(self.sizes))[key]
        each = layout.inner.cells(self.sizes)
        if isinstance(chosen, int):
            return self._part(chosen * each, layout.inner)
        if chosen.step != 1:
            raise ValueError("columns must be neighbours")
        return self._part(chosen.start * each, Layout(layout.element, (len(chosen), *layout.shape[1:])))

    def _part(self, offset: int, layout: Layout) -> "Columns":
        start = self.start + offset
        count = layout.cells(self.sizes)
        return Columns(
            self.matrix, start, start + count, self.whole and count == self.count, layout, self.sizes
        )

    def __str__(self) -> str:
        if self.whole:
            return self.matrix
        return (
            f"{self.matrix}[{self.start}]" if self.count == 1 else f"{self.matrix}[{self.start}:{self.stop}]"
        )

    @property
    def count(self) -> int:
        return self.stop - self.start


def _plain(count: int) -> Layout:
    return Layout(np.dtype(np.float64), (count,))
