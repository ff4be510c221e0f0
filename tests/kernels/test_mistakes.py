"""The usual mistakes in a new stage are refused by name, before they can give wrong numbers or a crash."""

import numba
import numpy as np
import pytest

from tuyere.kernels import F64, Array, Record, kernel
from tuyere.model import StageSpec
from tuyere.stages import Columns, Stage, Step

STATE = Array[F64, "slots"]
STEPS = Array[Step, "rows"]
ROWS = Array[F64, "rows"]


class Range(Record):
    low: float
    high: float


class Counted(Record):
    total: float
    count: int


def test_a_kernel_needs_annotations_that_it_knows():
    def bare(gain, out: ROWS) -> None: ...
    def endless(out: ROWS): ...
    def foreign(out: np.ndarray) -> None: ...

    for function, why in [(bare, 'for "gain"'), (endless, 'for "return"'), (foreign, "not .*ndarray")]:
        with pytest.raises(TypeError, match=why):
            kernel(function)


def test_the_compiler_begins_with_the_cause():
    @kernel
    def misspelt(ranges: Array[Range, "count"]) -> float:
        return ranges[0].lwo

    with pytest.raises(numba.TypingError) as caught:
        misspelt.bind()(np.zeros((1, 2)))
    assert "'lwo' of type Record(low, high)" in str(caught.value).splitlines()[1]


def stepless(state: STATE, values: ROWS, out: ROWS) -> None: ...
def swapped(values: ROWS, steps: STEPS, out: ROWS) -> None: ...
def slotless(state: Array[F64, "signals"], steps: STEPS, values: ROWS, out: ROWS) -> None: ...
def rowless(values: ROWS, out: Array[F64, "count"]) -> None: ...
def counting(values: ROWS, out: Array[Counted, "rows"]) -> None: ...
def unsized(values: ROWS, out: Array[F64, "rows depth"]) -> None: ...


@pytest.mark.parametrize(
    ("function", "why"),
    [
        (stepless, "after `state, steps`"),
        (swapped, "ends with `values, out`"),
        (slotless, '`state` .* first size is "slots"'),
        (rowless, '`out` .* first size is "rows"'),
        (counting, "`out` may hold only floats"),
        (unsized, "must give `bind` .*depth"),
    ],
)
def test_a_kernel_that_does_not_fit_a_stage_is_refused(function, why):
    with pytest.raises(TypeError, match=why):
        Stage(StageSpec(kind="new"), 1).bind(kernel(function))


def test_columns_that_are_not_neighbours_are_refused():
    class Row(Record):
        ranges: Array[Range, 3]

    ranges = Columns.of_matrix("new", Row.layout)["ranges"]
    assert str(ranges[1]["high"]) == "new[3]"
    with pytest.raises(KeyError, match="take one record first"):
        ranges["high"]
    with pytest.raises(KeyError, match=r"no field of Record\(low, high\)"):
        ranges[1]["hihg"]
    with pytest.raises(ValueError, match="neighbours"):
        ranges[::2]
