"""The batches of a recording, as a model's own `batch` stage sees them."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from tuyere.block import Floats
from tuyere.kernels import batch as clock
from tuyere.model import Model, StageSpec
from tuyere_trainer.recipes.regression.problem import Rows
from tuyere_trainer.replaying import replay
from tuyere_trainer.tables import Recording

MATRIX = "batch"
CLOCK = f"{MATRIX}[0:{clock.CLOCK}]"
ELAPSED = f"{MATRIX}[{clock.ELAPSED}]"
JOINED_LATE = f"{MATRIX}[{clock.JOINED_LATE}]"

Mask = NDArray[np.bool_]


def batch_stage(model: Model) -> StageSpec | None:
    return next((stage for stage in model.stages if stage.writes == MATRIX), None)


@dataclass(frozen=True)
class Batches:
    """Batches are numbered in the order in which they began."""

    number: Rows  # for each row: its batch, or in a pause the one before; -1 before the first
    running: Mask
    elapsed: Floats
    late: Mask  # this and the rest have an entry for each batch
    first: Rows
    last: Rows
    device: NDArray[np.int32]
    ended: Mask  # a row after its last shows that it is over

    def __len__(self) -> int:
        return len(self.first)

    @property
    def lengths(self) -> Floats:
        return self.elapsed[self.last]

    def remaining(self, horizon: float | None) -> Floats:
        return np.minimum(self.each_row(self.lengths) - self.elapsed, horizon or np.inf)

    def each_row(self, values: Floats) -> Floats:
        """Each running row gets its batch's value, and any other NaN."""
        return np.where(self.running, np.append(values, np.nan)[self.number], np.nan)

    def end_values(self, column: Floats) -> Floats:
        """Each batch's last valid reading or, if it has none, the last in the pause after it."""
        found, valid = np.full(len(self), np.nan), np.isfinite(column) & (self.number >= 0)
        for rows in (valid, valid & self.running):
            found[self.number[rows]] = column[rows]
        return found

    def before_the_end(self, chosen: Mask) -> Mask:
        """The rows of these batches that have something left to predict, or that are all there is."""
        rows: Mask = self.running & np.append(chosen, False)[self.number]
        rows[self.last[self.last > self.first]] = False
        return rows

    @property
    def at_edge(self) -> Mask:
        """The first and last batches of each device, of which the table may hold only a part."""
        edge = ~self.ended
        edge[np.unique(self.device, return_index=True)[1]] = True
        return edge

    def cut_off(self, shortest: float) -> Mask:
        """Those at an edge that are short or, where a pause follows each batch, have none yet."""
        paused = np.isin(np.arange(len(self)), self.number[~self.running])
        unfinished = ~self.ended & (paused.sum() >= 0.8 * self.ended.sum() > 0)
        return np.asarray(self.late | unfinished | (self.at_edge & (self.lengths < shortest)))


def find_batches(model: Model, recording: Recording) -> Batches:
    stage, rows = batch_stage(model), np.arange(len(recording))
    if stage is None:  # every row is a batch
        every = np.ones(len(rows), bool)
        return Batches(rows, every, np.zeros(len(rows)), ~every, rows, rows, recording.device, every)
    names = [signal.name for signal in model.inputs]
    name = [f"inputs[{names.index(model.timing.batch)}]"] if model.timing.batch else []
    stages = model.stages[: model.stages.index(stage) + 1]
    replayed = replay(replace(model, stages=stages, outputs={}, alarms=[]), recording, [CLOCK, *name])
    seen = np.where(replayed.stepped[:, None], replayed.kept[CLOCK], np.nan)
    running, begins = np.isfinite(seen[:, clock.ELAPSED]), seen[:, clock.ROWS] == 0
    keys = np.array([*(replayed.kept[each][:, 0] for each in name), recording.device])
    order = np.lexsort(keys)
    began = np.maximum.accumulate(np.where(begins[order], rows, -1))
    number = np.empty(len(rows), np.intp)
    number[order] = np.where(began >= 0, (np.cumsum(begins) - 1)[order[began]], -1)
    first = np.flatnonzero(begins)
    if len(first):  # a pause belongs to no batch of another device or name
        number[(keys != keys[:, first[number]]).any(axis=0)] = -1
    last, newest = first.copy(), np.zeros(len(recording.devices), np.intp)
    last[number[running]] = rows[running]
    newest[recording.device[replayed.stepped]] = rows[replayed.stepped]
    device = recording.device[first]
    late = seen[first, clock.JOINED_LATE] > 0
    return Batches(number, running, seen[:, clock.ELAPSED], late, first, last, device, last < newest[device])
