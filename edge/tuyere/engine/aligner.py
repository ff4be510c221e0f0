"""Turns readings, however they arrive, into steps: one row of all a device's signals at one time.

Each signal's last reading is held for a while. A step is made once the signals that are due have come, so one
signal to a message gives the steps that whole messages would.
"""

import math

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats, Indices
from tuyere.engine.clocks import USUAL_GAPS, Clocks, Reading, Stream, follow_clock
from tuyere.engine.state import StateTable
from tuyere.errors import ModelError
from tuyere.kernels import F64, I8, I32, Array, Record, Window, cells_of, inline, kernel
from tuyere.model import Model
from tuyere.quality import GOOD, MERGED, MISSING, PARTIAL
from tuyere.stages.steps import STEP_CELLS, Step, Steps

BUNCHED = 0.15  # seconds: undated messages this close together were held up on the way, as in a backlog
UNPACED_GAP = 60.0  # seconds: without a period, a longer gap is a break in the stream


class Pacing(Record):
    period: float  # NaN if unknown
    spacing: float
    batch: int  # the column that names the batch, or -1


@inline
def more_is_due(stream: Stream, hold: F64, time: float) -> bool:
    """Whether another signal should arrive about now."""
    pace = stream.pace
    for j, signal in enumerate(stream.signals):
        since = time - signal.last.read_at
        overdue = since - (pace if math.isnan(signal.last.interval) else signal.last.interval)
        unheard = math.isnan(since) and math.isnan(stream.stepped)
        if hold[j] > 0 and (unheard or -0.25 * pace <= overdue <= 0.5 * pace):
            return True
    return False


@inline
def take_readings(stream: Stream, hold: F64, batch: int, values: F64, time: float) -> bool:
    """Store the row's readings. True if they complete a step, or show that no more will come for it."""
    whole = True
    overtaken = False
    given = 0
    stream.pace = math.nan
    for j, signal in enumerate(stream.signals):
        value = values[j]
        last = signal.last
        since = time - last.read_at
        expected = math.isnan(last.valid_at) and (hold[j] > 0 or not math.isnan(value))
        if expected or (math.isfinite(value) and not since < 0):
            last.valid_at = time
        if math.isnan(value) or since < 0:
            whole = whole and hold[j] == 0
            continue
        given += 1
        overtaken = overtaken or signal.fresh != 0
        if since > 0:
            last.interval = stream.pace = since
        last.value = value
        last.read_at = time
        signal.fresh = 1
    if whole or (batch >= 0 and given > 1 and not math.isnan(values[batch])):
        stream.sends_whole = 1
    # A device that can send everything at once has left out what it does not have.
    return stream.sends_whole != 0 or overtaken or not more_is_due(stream, hold, time)


@inline
def write_inputs(stream: Stream, hold: F64, paced: bool, inputs: F64, ages: F64) -> int:
    """Write each signal's held value and age, and give the step's quality."""
    needed = missing = 0
    for j, signal in enumerate(stream.signals):
        last = signal.last
        limit = hold[j]
        if not paced and limit > 0 and USUAL_GAPS * last.interval > limit:
            limit = USUAL_GAPS * last.interval
        expired = signal.fresh == 0 and (stream.newest - last.read_at > limit or limit == 0)
        held = math.isfinite(last.value) and not expired
        inputs[j] = last.value if held else math.nan
        ages[j] = 0.0 if held and signal.fresh != 0 else stream.newest - last.valid_at
        signal.fresh = 0
        if limit > 0:
            needed += 1
            missing += not held
    if missing == 0:
        return GOOD
    return MISSING if missing == needed else PARTIAL


@kernel
def align(
    pacing: Pacing,
    hold: Array[F64, "signals"],
    lasting: Array[I32, "lasting"],
    state: Array[Stream, "slots"],
    carried: Array[Reading, "devices lasting"],
    now: float,
    arrival: float,
    undated: int,
    device: Array[I32, "rows"],
    slot: Array[I32, "rows"],
    time: Array[F64, "rows"],
    values: Array[F64, "rows signals"],
    verdicts: Array[I8, "rows"],
    steps: Array[Step, "rows"],
    inputs: Array[F64, "rows signals"],
    ages: Array[F64, "rows signals"],
) -> int:
    """Gives the number of steps. `carried` has each device's last readings, in whichever batch they came."""
    paced = not math.isnan(pacing.period)
    usual_gap = pacing.period if paced else 1.0
    longest_gap = USUAL_GAPS * pacing.period if paced else UNPACED_GAP
    count = 0
    for row, when in enumerate(time):
        stream = state[slot[row]]
        verdicts[row] = follow_clock(stream, values[row], when, now, arrival, usual_gap)
        if verdicts[row] != GOOD:
            continue
        unheard = when - stream.newest - longest_gap
        if unheard > 0:  # no signal is to blame for its device's silence
            for signal in stream.signals:
                signal.last.valid_at += unheard
        if not stream.newest > when:
            stream.newest = when
        gap = stream.newest - stream.stepped
        for k, reading in enumerate(carried[device[row]]):
            signal = stream.signals[lasting[k]]
            if reading.read_at <= when and not reading.read_at <= signal.last.read_at:
                signal.last = reading
        complete = take_readings(stream, hold, pacing.batch, values[row], when)
        for k, column in enumerate(lasting):
            carried[device[row], k] = stream.signals[column].last
        if undated and gap < pacing.spacing and stream.pace < BUNCHED:
            gap = usual_gap
        if not complete or gap < pacing.spacing:
            verdicts[row] = MERGED
            continue
        step = steps[count]
        step.quality = write_inputs(stream, hold, paced, inputs[count], ages[count])
        step.time = stream.stepped = stream.newest
        step.gap = 0.0 if math.isnan(gap) else gap
        step.row = row
        step.device = device[row]
        step.slot = slot[row]
        count += 1
    return count


@kernel
def take_events(
    hold: Array[F64, "signals"],
    device: Array[I32, "rows"],
    slot: Array[I32, "rows"],
    time: Array[F64, "rows"],
    values: Array[F64, "rows signals"],
    verdicts: Array[I8, "rows"],
    steps: Array[Step, "rows"],
    inputs: Array[F64, "rows signals"],
    ages: Array[F64, "rows signals"],
) -> int:
    """Each row is a step by itself."""
    for row, step in enumerate(steps):
        given = lacking = 0
        for j, value in enumerate(values[row]):
            valid = math.isfinite(value)
            inputs[row, j] = value if valid else math.nan
            ages[row, j] = 0.0
            given += valid
            lacking += not valid and hold[j] > 0
        step.quality = PARTIAL if lacking else GOOD
        if not given:
            step.quality = MISSING
        step.time = time[row]
        step.gap = 0.0
        step.row = row
        step.device = device[row]
        step.slot = slot[row]
        verdicts[row] = GOOD
    return len(steps)


class Aligner:
    def __init__(self, model: Model, width: int) -> None:
        """It begins the table of all the model's matrices, which has this `width`."""
        timing = model.timing
        names = [signal.name for signal in model.inputs]
        if timing.batch and timing.batch not in names:
            raise ModelError(f'its batch column "{timing.batch}" is not among its inputs')
        self.batch_column = names.index(timing.batch) if timing.batch else -1
        self._events = timing.events
        self._signals = len(names)
        self._lasting = np.flatnonzero([signal.lasting is True for signal in model.inputs]).astype(np.int32)
        self._carried = StateTable(len(self._lasting) * Reading.layout.cells({}))  # by device
        hold = np.array([0.0 if signal.optional else max(signal.hold, 1e-9) for signal in model.inputs])
        if timing.events:
            self._kernel = take_events.bind(hold=hold)
            self.initial_state = np.zeros(0)
        else:
            period = timing.period or math.nan
            pacing = Pacing.pack(period=period, spacing=timing.spacing, batch=self.batch_column)
            self._kernel = align.bind(pacing=pacing, hold=hold, lasting=self._lasting)
            self.initial_state = np.full(Stream.layout.cells({"signals": len(names)}), np.nan)
            stream = Stream.view(self.initial_state, signals=len(names))
            stream.sends_whole = stream.on_our_clock = stream.strays.rows = stream.signals.fresh = 0
        self.state = StateTable(len(self.initial_state))
        self._kernel.windows = {"inputs": Window(0, width), "ages": Window(len(names), width)}

    def admit(self, device: int) -> None:
        self._carried.put(device, np.nan)

    def resume(self, device: int, slot: int) -> None:
        """From the state of an earlier run, whose steady clock was another."""
        if not self._events:
            stream = Stream.view(self.state.rows[slot], signals=self._signals)
            stream.strays.rows = 0
            stream.heard = stream.moved = np.nan
            self._carried.put(device, cells_of(stream.signals.last[self._lasting]).ravel())

    def run(
        self, device: Indices, slot: Indices, time: Floats, values: Floats, clocks: Clocks, table: Floats
    ) -> tuple[NDArray[np.int8], Steps]:
        """Begins a row of `table` for each step. A row's verdict is GOOD if it made a step, else why not."""
        rows = len(slot)
        verdicts = np.empty(rows, np.int8)
        steps = np.empty((rows, STEP_CELLS))
        memory = () if self._events else (self.state.rows, self._carried.rows, *clocks)
        count = self._kernel.call(*memory, device, slot, time, values, verdicts, steps, table, table)
        return verdicts, Steps(steps[:count])
