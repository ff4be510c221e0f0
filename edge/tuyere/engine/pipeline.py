"""One model at work on many devices: align, stages, conditions.

The trainer and the gateway both run this, and its results do not depend on how rows are cut into blocks.
"""

from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
from numpy.typing import NDArray

from tuyere.block import BAD, Floats, Indices
from tuyere.engine.aligner import Aligner, PacedAligner, batch_of
from tuyere.engine.batches import MAX_OPEN_BATCHES, BatchSlots
from tuyere.engine.changes import Change
from tuyere.engine.clocks import RECORDED, Clocks
from tuyere.engine.conditions import Conditions
from tuyere.engine.state import StateTable
from tuyere.errors import ModelError
from tuyere.model import Model
from tuyere.stages import Chain, Stage, Steps
from tuyere.stages.columns import Matrices
from tuyere.times import find_zone

MAX_ROWS = MAX_OPEN_BATCHES  # in one call
LEAST_ROWS = 64  # that are worth a call, however wide the model


@dataclass(slots=True)
class Result:
    given: tuple[Indices, Floats, Floats]  # the rows' devices, times and values
    verdicts: NDArray[np.int8]  # for each row given: GOOD if it made a step, else why not
    steps: Steps
    matrices: Matrices
    alarm: NDArray[np.int8]  # for each step: 1 while any condition holds
    changes: list[Change]


class Pipeline:
    """`zone` is the local wall clock, for a model that names none; None is the machine's own."""

    def __init__(
        self, model: Model, zone: tzinfo | None = None, aligner: type[Aligner] | None = None
    ) -> None:
        self.model = model
        self.devices: list[str] = []
        self._zone = find_zone(model.timing.zone) if model.timing.zone else zone
        self.chain = chain = Chain(len(model.inputs), model.stages)
        self.outputs = {name: chain.place_of(where, 1).start for name, where in model.outputs.items()}
        self.conditions = Conditions(model, chain, self.devices)
        aligner = aligner or (Aligner if model.timing.events else PacedAligner)
        self.aligner = aligner(model, chain.width)
        self._batch_column = batch_of(model)
        self.cells_per_row = chain.width * self.aligner.steps_per_row
        self._stages = [(link.stage, StateTable(link.stage.state_width)) for link in chain.links]
        self._runs = [
            (chain.runner(link), state) for link, (_, state) in zip(chain.links, self._stages, strict=True)
        ]
        self._daily = any(link.stage.daily for link in chain.links)
        self._codes = [(j, signal.codes) for j, signal in enumerate(model.inputs) if signal.codes]
        self._batches = BatchSlots(self._open_slot) if model.timing.batch else None

    def admit(self, name: str, in_place_of: int | None = None) -> int:
        """Make room for a new device, and give the index by which rows name it."""
        device = len(self.devices) if in_place_of is None else in_place_of
        self.devices[device : device + 1] = [name]
        self.conditions.admit(device)
        self.aligner.admit(device)
        for stage, state in self._stages:
            if stage.per_device:
                state.put(device, stage.initial_state(name))
        if self._batches:
            self._batches.admit(device)
        else:
            self._open_slot(device, device)
        return device

    def rows_within(self, cells: int) -> int:
        """How many to run at a time, so that all the matrices together have about this many cells."""
        return min(max(cells // self.cells_per_row, LEAST_ROWS), MAX_ROWS)

    def run(
        self,
        device: Indices,
        time: Floats,
        values: Floats,
        clocks: Clocks = RECORDED,
        scratch: Floats | None = None,
    ) -> Result:
        """At most MAX_ROWS rows of admitted devices, with a column for each of the model's inputs.

        The result's matrices lie in `scratch`, if that is given.
        """
        if self._codes:
            values = values.copy()
            for j, codes in self._codes:
                for code in codes:
                    values[values[:, j] == code, j] = BAD
        slot = device
        if self._batches:
            slot = self._batches.assign(device, values[:, self._batch_column])
        table: Floats = np.ndarray((len(slot) * self.aligner.steps_per_row, self.chain.width), float, scratch)
        verdicts, steps = self.aligner.run(device, slot, time, values, clocks, table)
        table = table[: len(steps.cells)]
        if len(table):
            if self._daily:
                steps.set_time_of_week(self._zone)
            for run, state in self._runs:
                run(steps, table, state.rows)
        alarm, changes = self.conditions.run(steps, table, clocks.steady)
        return Result(
            (device, time, values), verdicts, steps, Matrices(table, self.chain.places), alarm, changes
        )

    def output(self, result: Result, name: str) -> Floats:
        return result.matrices.table[:, self.outputs[name]]

    def expects(self, device: int, signal: int) -> bool:
        """In a mixed fleet, not every device has every sensor."""
        return all(stage.expects(self.devices[device], signal) for stage, _ in self._stages)

    def tell(self, device: int, fact: str, *numbers: float) -> bool:
        """Pass something that is no reading, such as a lab result, to the stages. True if one used it."""
        used = [stage.tell(state, fact, *numbers) for stage, state in self.states(device)]
        return any(used)

    def rebaseline(self, device: int) -> None:
        """Forget what is normal for a device, so that it warms up like one never seen."""
        for stage, state in self.states(device):
            state[:] = stage.initial_state(None)

    def cool(self, device: int) -> None:
        """For a checkpoint from before another model ran: a fault that it remembers may have ended."""
        for stage, state in self.states(device):
            stage.cool(state)

    def checkpoint(self, device: int) -> Floats:
        """All that the model remembers of a device, but for its alarms: its batch, and each state in turn."""
        batch = self._batches.current[device] if self._batches else np.nan
        return np.concatenate([[batch], *self._memory(device, self._slot(device))])

    def restore(self, device: int, checkpoint: Floats) -> None:
        """Take back a checkpoint of this same model."""
        widths = [1, len(self.aligner.initial_state), *(stage.state_width for stage, _ in self._stages)]
        if len(checkpoint) != sum(widths):
            raise ModelError("the checkpoint belongs to another model")
        batch, *parts = np.split(checkpoint, np.cumsum(widths)[:-1])
        slot = self._batches.slot(device, float(batch[0])) if self._batches else device
        for state, part in zip(self._memory(device, slot), parts, strict=True):
            state[:] = part
        self.aligner.resume(device, slot)

    def _memory(self, device: int, slot: int) -> list[Floats]:
        return [self.aligner.state.rows[slot], *(state for _, state in self.states(device))]

    def states(self, device: int) -> list[tuple[Stage, Floats]]:
        """Each stage, and its row of state for the current batch of this device."""
        slot = self._slot(device)
        return [(stage, state.rows[device if stage.per_device else slot]) for stage, state in self._stages]

    def _slot(self, device: int) -> int:
        return self._batches.slot(device) if self._batches else device

    def _open_slot(self, slot: int, device: int) -> None:
        self.aligner.open(slot)
        for stage, state in self._stages:
            if not stage.per_device:
                state.put(slot, stage.initial_state(self.devices[device]))
