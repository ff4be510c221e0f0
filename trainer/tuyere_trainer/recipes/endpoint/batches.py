"""The batches of a recording, as a model's own `batch` stage sees them."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from tuyere.block import Floats, Indices, Mask, RowNumbers
from tuyere.model import Model
from tuyere.stages import Columns
from tuyere.stages.batch.clock import Clock
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.replaying import last_marked_row, replay
from tuyere_trainer.tables import Recording

MATRIX = "batch"


@dataclass(frozen=True)
class Batches:
    """Batches are numbered in the order in which they began."""

    clock: Columns | None  # None if every row is a batch
    number: RowNumbers  # for each row: its batch, or in a pause the one before; -1 before the first
    running: Mask
    inside: Mask  # running, or a row that made no step and follows one that is
    elapsed: Floats
    late: Mask  # this and the rest have an entry for each batch
    first: RowNumbers
    last: RowNumbers
    device: Indices
    ended: Mask  # a row after its last shows that it is over

    def __len__(self) -> int:
        return len(self.first)

    @property
    def lengths(self) -> Floats:
        return self.elapsed[self.last]

    def each_row(self, values: Floats) -> Floats:
        """Each running row gets its batch's value, and any other NaN."""
        return np.where(self.running, np.append(values, np.nan)[self.number], np.nan)

    def _last_values(self, column: Floats) -> tuple[Floats, Floats]:
        """Each batch's last valid reading, and the last in the pause after it, or NaN."""
        rows = np.isfinite(column) & (self.number >= 0)
        found = np.full((2, len(self)), np.nan)
        found[np.where(self.inside[rows], 0, 1), self.number[rows]] = column[rows]
        return found[0], found[1]

    def end_values(self, column: Floats) -> Floats:
        """Each batch's last valid reading or, if it has none, the last in the pause after it."""
        own, later = self._last_values(column)
        if self.trails(column):  # a result that has not changed may not have come
            return np.where(later == own, np.nan, later)
        return np.where(np.isnan(own), later, own)

    def varies_within(self, column: Floats) -> bool:
        """False for a result that stands on a batch's last row, or is copied to all."""
        batches = Groups(self.number, self.inside & np.isfinite(column))
        values = column[batches.order]
        varies = np.maximum.reduceat(values, batches.starts) > np.minimum.reduceat(values, batches.starts)
        return bool(2 * varies.sum() > len(varies))

    def trails(self, column: Floats) -> bool:
        """True for a result that comes in the pause after its batch, and is then held through the next."""
        own, later = self._last_values(column)
        earlier, following = Groups(self.device).pairs()
        handed_on = (later[earlier] == own[following]) & (own[earlier] != own[following])
        lingers = ~self.inside & (column == np.append(own, np.nan)[self.number])
        handed_on &= np.isin(earlier, self.number[lingers])
        return bool(2 * handed_on.sum() > len(earlier) and not self.varies_within(column))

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
        paused = np.isin(np.arange(len(self)), self.number[~self.inside])
        unfinished = ~self.ended & (paused.sum() >= 0.8 * self.ended.sum() > 0)
        return np.asarray(self.late | unfinished | (self.at_edge & (self.lengths < shortest)))


def find_batches(model: Model, recording: Recording) -> Batches:
    rows = np.arange(len(recording))
    model = cut_after(model, [MATRIX])
    if not model.stages:
        every = np.ones(len(rows), bool)
        zeros = np.zeros(len(rows))
        return Batches(None, rows, every, every, zeros, ~every, rows, rows, recording.device, every)
    columns = ModelBuilder(model).columns[MATRIX]["clock"]
    replayed = replay(model, recording, [columns])
    clock = Clock.view(np.where(replayed.stepped[:, None], replayed.kept[columns], np.nan))
    running = np.isfinite(clock.elapsed)
    begins = clock.rows == 0
    began = last_marked_row(recording, begins, model.timing.batch)
    number = np.where(begins[began], np.cumsum(begins)[began] - 1, -1)
    first = np.flatnonzero(begins)
    last = first.copy()
    last[number[running]] = rows[running]
    newest = np.zeros(len(recording.devices), np.intp)
    newest[recording.device[replayed.stepped]] = rows[replayed.stepped]
    device = recording.device[first]
    late = clock.joined_late[first] > 0
    inside = running[last_marked_row(recording, replayed.stepped, model.timing.batch)]
    ended = last < newest[device]
    return Batches(columns, number, running, inside, clock.elapsed, late, first, last, device, ended)


def cut_after(model: Model, matrices: Collection[str]) -> Model:
    """With only the stages that must run to write these matrices."""
    count = max((k for k, stage in enumerate(model.stages, 1) if stage.writes in matrices), default=0)
    return replace(model, stages=model.stages[:count], outputs={}, alarms=[])
