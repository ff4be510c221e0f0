"""One model at work on many devices: align, stages, conditions.

The trainer and the gateway both run this, and its results do not depend on how rows are cut into blocks.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats, Indices
from tuyere.engine.aligner import RECORDED, Aligner, Clocks
from tuyere.engine.batches import MAX_OPEN_BATCHES, BatchSlots
from tuyere.engine.changes import Change
from tuyere.engine.conditions import Conditions
from tuyere.engine.state import StateTable
from tuyere.errors import ModelError
from tuyere.model import Model
from tuyere.stages import Stage, build_stage
from tuyere.stages.steps import Columns, Matrices, Steps
from tuyere.times import find_zone

MAX_ROWS = MAX_OPEN_BATCHES  # in one call, which also keeps the matrices in the processor's cache


@dataclass(slots=True)
class Result:
    verdicts: NDArray[np.int8]  # for each row given: GOOD if it made a step, else why not
    row: Indices  # this and the rest have an entry for each step
    device: Indices
    steps: Steps
    matrices: Matrices
    alarm: NDArray[np.int8]  # 1 while any condition holds
    changes: list[Change]


@dataclass(slots=True)
class Link:
    reads: list[Columns]
    stage: Stage
    writes: str
    state: StateTable


class Pipeline:
    """`zone` is the local wall clock, for a model that names none; None is the machine's own."""

    def __init__(self, model: Model, zone: tzinfo | None = None) -> None:
        self.model = model
        self.devices: list[str] = []
        self.widths = {"inputs": len(model.inputs), "ages": len(model.inputs)}
        self._aligner = Aligner(model, find_zone(model.timing.zone) if model.timing.zone else zone)
        self._links = []
        for spec in model.stages:
            reads = [Columns.parse(reference, self.widths) for reference in spec.reads]
            if not reads or spec.writes in self.widths:
                raise ModelError(f'stage "{spec.writes}" reads nothing, or its name is taken')
            stage = build_stage(spec, sum(columns.count for columns in reads))
            self.widths[spec.writes] = stage.width
            self._links.append(Link(reads, stage, spec.writes, StateTable(stage.state_width)))
        self.outputs = {name: Columns.parse(where, self.widths, 1) for name, where in model.outputs.items()}
        self.conditions = Conditions(model, self.widths, self.devices)
        self._tables = [self._aligner.state, *(link.state for link in self._links)]
        self._batches = BatchSlots(self._open_slot) if model.timing.batch else None

    def admit(self, name: str, in_place_of: int | None = None) -> int:
        """Make room for a new device, and give the index by which rows name it."""
        device = len(self.devices) if in_place_of is None else in_place_of
        self.devices[device : device + 1] = [name]
        self.conditions.admit(device)
        self._aligner.admit(device)
        for link in self._links:
            if link.stage.per_device:
                link.state.put(device, link.stage.initial_state(name))
        if self._batches:
            self._batches.admit(device)
        else:
            self._open_slot(device, device)
        return device

    def run(self, device: Indices, time: Floats, values: Floats, clocks: Clocks = RECORDED) -> Result:
        """At most MAX_ROWS rows of admitted devices, with a column for each of the model's inputs."""
        slot = (
            self._batches.assign(device, values[:, self._aligner.batch_column]) if self._batches else device
        )
        verdicts, row, steps, matrices = self._aligner.run(device, slot, time, values, clocks)
        count = len(row)
        if count < len(device):
            device = device[row]
        for link in self._links:
            if len(link.reads) == 1:
                read = np.ascontiguousarray(link.reads[0].of(matrices))
            else:
                read = np.concatenate([columns.of(matrices) for columns in link.reads], axis=1)
            written = matrices[link.writes] = np.empty((count, link.stage.width))
            if count:
                own = replace(steps, slot=device) if link.stage.per_device else steps
                link.stage.run(own, read, link.state.rows, written)
        return Result(verdicts, row, device, steps, matrices, *self.conditions.run(device, steps, matrices))

    def output(self, result: Result, name: str) -> Floats:
        columns = self.outputs[name]
        return result.matrices[columns.matrix][:, columns.start]

    def tell(self, device: int, fact: str, *numbers: float) -> bool:
        """Pass something that is no reading, such as a lab result, to the stages. True if one used it."""
        links = zip(self._links, self._rows(device, self._slot(device))[1:], strict=True)
        used = [link.stage.tell(link.state.rows[row], fact, *numbers) for link, row in links]
        return any(used)

    def checkpoint(self, device: int) -> Floats:
        """All that the model remembers of a device, but for its alarms."""
        tables = zip(self._tables, self._rows(device, self._slot(device)), strict=True)
        batch = self._batches.current[device] if self._batches else np.nan
        return np.concatenate([[batch], *(table.rows[row] for table, row in tables)])

    def restore(self, device: int, checkpoint: Floats) -> None:
        """Take back a checkpoint of this same model."""
        widths: Sequence[int] = [1, *(table.rows.shape[1] for table in self._tables)]
        if len(checkpoint) != sum(widths):
            raise ModelError("the checkpoint belongs to another model")
        batch, *parts = np.split(checkpoint, np.cumsum(widths)[:-1])
        slot = self._batches.slot(device, float(batch[0])) if self._batches else device
        for table, row, part in zip(self._tables, self._rows(device, slot), parts, strict=True):
            table.put(row, part)
        self._aligner.resume(device, slot)

    def rebaseline(self, device: int) -> None:
        """Forget what is normal for a device, so that it warms up like one never seen."""
        for link, row in zip(self._links, self._rows(device, self._slot(device))[1:], strict=True):
            link.state.put(row, link.stage.initial_state(None))

    def _rows(self, device: int, slot: int) -> list[int]:
        """Where each of the tables keeps this batch of this device."""
        return [slot, *(device if link.stage.per_device else slot for link in self._links)]

    def _slot(self, device: int) -> int:
        return self._batches.slot(device) if self._batches else device

    def _open_slot(self, slot: int, device: int) -> None:
        self._aligner.state.put(slot, self._aligner.initial_state())
        for link in self._links:
            if not link.stage.per_device:
                link.state.put(slot, link.stage.initial_state(self.devices[device]))
