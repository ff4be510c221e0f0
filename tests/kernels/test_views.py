"""Compiled views against NumPy's record arrays, which work out the same offsets by other means."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tuyere.kernels import F32, F64, I32, Array, Record, ShapeError, Window, cells_of, inline, kernel
from tuyere.kernels.compiler import loading


class Point(Record):
    x: float
    y: float


class Ring(Record):
    written: float
    points: Array[Point, "depth"]


class Slot(Record):
    total: float
    latest: Point
    rings: Array[Ring, "signals"]
    corners: Array[F64, 2, 3]


class Order(Record):
    slot: I32
    weight: F32


@inline
def push(ring, point):
    ring.points[int(ring.written) % len(ring.points)] = point
    ring.written += 1


@kernel
def remember(
    gain: float,
    state: Array[Slot, "slots"],
    orders: Array[Order, "rows"],
    values: Array[Point, "rows signals"],
) -> int:
    pushed = 0
    for row, order in enumerate(orders):
        own = state[order.slot]
        own.corners[1] = row
        for j, point in enumerate(values[row]):
            push(own.rings[j], point)
            own.latest = point
            own.latest.y *= gain
            own.total += order.weight * values[row, j].x
            own.corners[row % 2, j % 3] = math.sqrt(abs(point.y))
            pushed += 1
    return pushed


@given(st.integers(1, 4), st.integers(0, 5), st.integers(0, 9))
def test_compiled_code_reads_and_writes_the_cells_that_numpy_does(depth, signals, rows):
    random = np.random.default_rng(rows)
    orders = Order.zeros(rows)
    orders.slot = random.integers(3, size=rows)
    orders.weight = random.normal(size=rows)
    values = random.normal(size=(rows, signals, 2))
    sizes = {"depth": depth, "signals": signals}
    states = []
    for mode in ("", "python"):
        state = Slot.zeros(3, **sizes)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TUYERE_KERNELS", mode)
            assert remember.bind(sizes, gain=2)(cells_of(state), cells_of(orders), values) == rows * signals
        states.append(state)
    assert_array_equal(*map(cells_of, states))
    assert states[0].rings.written.sum() == rows * signals


@kernel
def swap(values: Array[Point, "rows"], out: Array[F64, "rows", 2]) -> None:
    for row, point in enumerate(values):
        out[row, 0] = point.y
        out[row, 1] = point.x


@pytest.mark.parametrize("mode", ["", "python"])
def test_rows_may_be_some_columns_of_a_wider_table(mode, monkeypatch):
    monkeypatch.setenv("TUYERE_KERNELS", mode)
    table = np.arange(12.0).reshape(2, 6)
    bound = swap.bind()
    bound.windows = {"values": Window(start=1, width=6), "out": Window(start=3, width=6)}
    bound(table, table)
    assert table.tolist() == [[0, 1, 2, 2, 1, 5], [6, 7, 8, 8, 7, 11]]


def test_a_record_is_its_fields_in_order():
    assert Point.pack(y=2, x=1).tolist() == [1, 2]
    ring = Ring.view(np.arange(5.0), depth=2)
    assert (ring.written, ring.points.y.tolist()) == (0, [2, 4])


@kernel
def weigh(weights: Array[F64, "units signals"], rings: Array[Ring, "units"]) -> float:
    return len(weights[0]) + 10.0 * len(rings) + 100 * len(rings[0].points)


def test_sizes_follow_from_the_shapes_given():
    assert weigh.bind(weights=np.zeros((2, 3)), rings=np.zeros((2, 9)))() == 423


@pytest.mark.parametrize(
    ("weights", "rings", "why"),
    [
        (np.zeros((2, 3)), np.zeros((3, 9)), '"rings" has the shape .* units should be 2'),
        (np.zeros((2, 3)), np.zeros((2, 8)), '"rings" has 8 columns, where 7 would fit'),
        (np.zeros((2, 3)), np.zeros((2, 0)), '"rings" has 0 columns'),
        (np.zeros(6), np.zeros((2, 9)), '"weights" is not an array of float64 with 2 axes'),
        (np.zeros((2, 3), np.float32), np.zeros((2, 9)), '"weights" is not an array of float64'),
    ],
)
def test_a_shape_that_was_not_declared_is_refused(weights, rings, why):
    with pytest.raises(ShapeError, match=why):
        weigh.bind(weights=weights, rings=rings)


def test_a_call_refuses_other_types_and_strided_arrays():
    call = weigh.bind({"depth": 4}, weights=np.zeros((2, 3)))
    for rings in (np.zeros((2, 9), np.float32), np.zeros((2, 18))[:, ::2]):
        with pytest.raises(TypeError, match="needs a"):
            call(rings)


def test_a_field_may_have_the_name_of_one_of_numpys_attributes():
    class Batch(Record):
        mean: float
        size: int

    batches = Batch.zeros(2)
    batches[1].mean = 2.5
    batches.size = 7
    assert (batches.mean.tolist(), batches[0].size) == ([0, 2.5], 7)


def test_a_record_whose_cells_would_be_misaligned_is_refused():
    with pytest.raises(TypeError, match="differ in size"):
        type("Bad", (Record,), {"__annotations__": {"a": I32, "b": float}})


def test_a_kernel_that_allocates_is_refused():
    @kernel
    def allocate(count: int) -> float:
        return np.ones(count).sum()

    with pytest.raises(TypeError, match="neither raise nor allocate"):
        allocate.bind()(3)


def test_the_loader_for_other_systems_gives_the_same_code(monkeypatch):
    other = kernel(weigh.signature.function)
    monkeypatch.setattr(loading, "sys", SimpleNamespace(platform="darwin"))
    assert other.bind(weights=np.zeros((2, 3)), rings=np.zeros((2, 9)))() == 423
