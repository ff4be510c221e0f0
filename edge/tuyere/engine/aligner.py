"""The first thing that happens to a block: its readings become steps."""

import math
from datetime import tzinfo
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tuyere import quality
from tuyere.block import Floats, Indices
from tuyere.engine.state import StateTable
from tuyere.errors import ModelError
from tuyere.kernels import align
from tuyere.model import Model
from tuyere.stages.steps import Matrices, Steps


class Clocks(NamedTuple):
    """When a block arrived."""

    wall: float  # Unix seconds; may be wrong, and may step
    steady: float  # seconds on a clock that never steps
    undated: bool = False  # its messages had no times of their own


RECORDED = Clocks(math.nan, math.nan)


class Aligned(NamedTuple):
    verdicts: NDArray[np.int8]  # for each row of the block: GOOD if it made a step, else why not
    row: Indices  # for each step: the row that made it
    steps: Steps
    matrices: Matrices


class Aligner:
    def __init__(self, model: Model, zone: tzinfo | None) -> None:
        timing, self._zone, self._width = model.timing, zone, len(model.inputs)
        self._events = timing.events
        self._needed = np.array([not signal.optional for signal in model.inputs])
        hold = np.array([max(signal.hold, 1e-9) for signal in model.inputs]) * self._needed
        names = [signal.name for signal in model.inputs]
        if timing.batch and timing.batch not in names:
            raise ModelError(f'its batch column "{timing.batch}" is not among its inputs')
        self.batch_column = names.index(timing.batch) if timing.batch else -1
        lasting = np.flatnonzero([signal.lasting is True for signal in model.inputs]).astype(np.int32)
        self._lasting = lasting
        self._align = align.align.bind(
            self._width, hold, self.batch_column, timing.period or math.nan, timing.spacing, len(lasting),
            lasting,
        )  # fmt: skip
        self._carried = StateTable(len(lasting) * align.FIELDS)  # by device
        self.state = StateTable(0 if self._events else align.HEAD + self._width * align.FIELDS)

    def admit(self, device: int) -> None:
        self._carried.put(device, np.full(self._carried.rows.shape[1], np.nan))

    def initial_state(self) -> Floats:
        state = np.full(self.state.rows.shape[1], np.nan)
        if not self._events:
            state[[align.WHOLE, align.STRAYS, align.IN_STEP]] = 0
            state[align.HEAD + align.FRESH :: align.FIELDS] = 0
        return state

    def resume(self, device: int, slot: int) -> None:
        """From the state of an earlier run, whose steady clock was another."""
        if not self._events:
            self.state.rows[slot, [align.STRAYS, align.HEARD, align.MOVED]] = 0, np.nan, np.nan
            signals = self.state.rows[slot, align.HEAD :].reshape(-1, align.FIELDS)
            self._carried.put(device, signals[self._lasting].ravel())

    def run(self, device: Indices, slot: Indices, time: Floats, values: Floats, clocks: Clocks) -> Aligned:
        if self._events:
            return self._each_alone(slot, time, values)
        rows = len(slot)
        verdicts, row, marks = np.empty(rows, np.int8), np.empty(rows, np.int32), np.empty(rows, np.int8)
        when, gap = np.empty(rows), np.empty(rows)
        inputs, ages = np.empty(values.shape), np.empty(values.shape)
        count = self._align(
            self.state.rows, self._carried.rows, *clocks, rows, device, slot, time, values, verdicts, row,
            when, gap, marks, inputs, ages,
        )  # fmt: skip
        if count < rows:
            row, when, gap, marks = row[:count], when[:count], gap[:count], marks[:count]
            slot, inputs, ages = slot[row], inputs[:count], ages[:count]
        return Aligned(
            verdicts, row, Steps(slot, when, gap, marks, self._zone), {"inputs": inputs, "ages": ages}
        )

    def _each_alone(self, slot: Indices, time: Floats, values: Floats) -> Aligned:
        rows, valid = len(slot), np.isfinite(values)
        marks = np.zeros(rows, np.int8)
        if not valid.all():
            values = np.where(valid, values, np.nan)
            marks[~valid[:, self._needed].all(axis=1)] = quality.PARTIAL
            marks[~valid.any(axis=1)] = quality.MISSING
        steps = Steps(slot, time, np.zeros(rows), marks, self._zone)
        matrices = {"inputs": values, "ages": np.zeros(values.shape)}
        return Aligned(np.zeros(rows, np.int8), np.arange(rows, dtype=np.int32), steps, matrices)
