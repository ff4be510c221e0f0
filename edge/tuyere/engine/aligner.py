"""Turns readings, however they arrive, into steps: one row of all a device's signals at one time.

Each signal's last reading is held for a while. A step is made once the signals that are due have come, so one
signal to a message gives the steps that whole messages would.

Readings that come faster than in training are merged, so that a model sees the pace that it learnt. But a
detector is given the few readings after any leap, since an excursion may be over before the next step is due.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats, Indices, Mask
from tuyere.engine.clocks import USUAL_GAPS, Clocks, Reading, Stream, follow_clock
from tuyere.engine.state import StateTable, with_length
from tuyere.errors import ModelError
from tuyere.kernels import F64, I8, I32, Array, BoundKernel, Record, Window, cells_of, inline, kernel
from tuyere.kernels.layout import Records
from tuyere.model import Input, Model
from tuyere.quality import GOOD, MERGED, MISSING, PARTIAL
from tuyere.stages.steps import STEP_CELLS, Step, Steps

BUNCHED = 0.15  # seconds: undated messages this close together were held up on the way, as in a backlog
UNPACED_GAP = 60.0  # seconds: without a period, a longer gap is a break in the stream
LEAP = 6.0  # usual changes, which is nearly five deviations of white noise's
RANGE_MARGIN = 0.1  # of the range in training
SURE_ROWS = 2  # leaping in a row, between steps: a fast feed has more lone spikes than training had
PROMPT_ROWS = 3  # after a leap; they fill the median that a detector takes
MOST_EXTRA_STEPS = 12  # in hand. Each step on time earns one, so a restless signal at most doubles the pace
IN_ROUND, MERGED_ROUND = 1, 2


class Usual(Record):
    """A reading has leapt if it has changed by more than this since the last step, or has left this range."""

    change: float
    low: float
    high: float


class Lookout(Record):
    leapt_rows: float  # in a row
    prompt_rows: float  # still to be taken
    extra_steps: float  # spent, and not yet earned back
    stepped: Array[F64, "watched"]  # each signal's value at the last step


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
        overtaken = overtaken or signal.fresh == IN_ROUND
        if since > 0:
            last.interval = stream.pace = since
        last.value = value
        last.read_at = time
        signal.fresh = IN_ROUND
    if whole or (batch >= 0 and given > 1 and not math.isnan(values[batch])):
        stream.sends_whole = 1
    # A device that can send everything at once has left out what it does not have.
    return stream.sends_whole != 0 or overtaken or not more_is_due(stream, hold, time)


@inline
def advance(stream: Stream, time: float, longest_gap: float) -> None:
    unheard = time - stream.newest - longest_gap
    if unheard > 0:  # no signal is to blame for its device's silence
        for signal in stream.signals:
            signal.last.valid_at += unheard
    if not stream.newest > time:
        stream.newest = time


@inline
def is_taken(stream: Stream, usuals: Usual, lookout: Lookout, early: bool) -> bool:
    """Whether a complete row makes a step. One that comes `early` does only soon after a leap."""
    leapt = False
    for j, usual in enumerate(usuals):
        value = stream.signals[j].last.value
        before = lookout.stepped[j]
        left = value > usual.high >= before or value < usual.low <= before
        if math.isfinite(value - before) and (left or abs(value - before) > usual.change):
            leapt = True
    lookout.leapt_rows = lookout.leapt_rows + 1 if leapt else 0
    if lookout.leapt_rows >= (SURE_ROWS if early else 1):
        lookout.prompt_rows = PROMPT_ROWS
    if early and not (lookout.prompt_rows > 0 and lookout.extra_steps < MOST_EXTRA_STEPS):
        lookout.prompt_rows = 0
        for signal in stream.signals:  # so that the next round is waited for, and not joined to this one
            signal.fresh = MERGED_ROUND if signal.fresh else 0
        return False
    lookout.leapt_rows = 0
    lookout.prompt_rows = max(lookout.prompt_rows - 1, 0.0)
    lookout.extra_steps = max(lookout.extra_steps + (1 if early else -1), 0.0)
    for j in range(len(usuals)):
        lookout.stepped[j] = stream.signals[j].last.value
    return True


@inline
def write_inputs(stream: Stream, hold: F64, paced: bool, until_stale: bool, inputs: F64, ages: F64) -> int:
    """Write each signal's held value and age, and give the step's quality.

    A hold that lasts `until_stale` is, like the age, not used up by a break in the whole stream.
    """
    needed = missing = 0
    for j, signal in enumerate(stream.signals):
        last = signal.last
        limit = hold[j]
        if not paced and limit > 0 and USUAL_GAPS * last.interval > limit:
            limit = USUAL_GAPS * last.interval
        held_for = stream.newest - (last.valid_at if until_stale else last.read_at)
        expired = signal.fresh == 0 and (held_for > limit or limit == 0)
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
    usuals: Array[Usual, "watched"],
    state: Array[Stream, "slots"],
    lookouts: Array[Lookout, "slots"],
    carried: Array[Reading, "devices lasting"],
    leads: Array[F64, "devices"],
    now: float,
    arrival: float,
    undated: int,
    deaf: float,
    device: Array[I32, "rows"],
    slot: Array[I32, "rows"],
    time: Array[F64, "rows"],
    values: Array[F64, "rows signals"],
    verdicts: Array[I8, "rows"],
    steps: Array[Step, "rows"],
    inputs: Array[F64, "rows signals"],
    ages: Array[F64, "rows signals"],
) -> int:
    """Gives the number of steps.

    `carried` has each device's last readings, in whichever batch they came, and `leads` how far ahead of our
    clock its last row was.
    """
    paced = not math.isnan(pacing.period)
    usual_gap = pacing.period if paced else 1.0
    longest_gap = USUAL_GAPS * pacing.period if paced else UNPACED_GAP
    count = 0
    for row, when in enumerate(time):
        stream = state[slot[row]]
        verdicts[row] = follow_clock(stream, values[row], when, now, leads[device[row]], arrival, usual_gap)
        if verdicts[row] != GOOD:
            continue
        leads[device[row]] = when - now if when > now else 0.0
        advance(stream, when, longest_gap)
        gap = stream.newest - stream.stepped
        for k, reading in enumerate(carried[device[row]]):
            signal = stream.signals[lasting[k]]
            if reading.read_at <= when and not reading.read_at <= signal.last.read_at:
                signal.last = reading
        complete = take_readings(stream, hold, pacing.batch, values[row], when)
        for k, column in enumerate(lasting):
            carried[device[row], k] = stream.signals[column].last
        if undated and stream.pace < BUNCHED and (gap < pacing.spacing or (deaf and not paced)):
            gap = usual_gap
        if not (complete and is_taken(stream, usuals, lookouts[slot[row]], gap < pacing.spacing)):
            verdicts[row] = MERGED
            continue
        step = steps[count]
        step.quality = write_inputs(stream, hold, paced, False, inputs[count], ages[count])
        step.time = stream.stepped = stream.newest
        step.gap = 0.0 if math.isnan(gap) else gap
        step.clock = math.nan
        step.row = row
        step.device = device[row]
        step.slot = slot[row]
        count += 1
    return count


@kernel
def take_events(
    hold: Array[F64, "signals"],
    heard: Array[I8, "signals"],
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
            heard[j] |= valid
            given += valid
            lacking += not valid and hold[j] > 0
        step.quality = PARTIAL if lacking else GOOD
        if not given:
            step.quality = MISSING
        step.time = time[row]
        step.gap = 0.0
        step.clock = math.nan
        step.row = row
        step.device = device[row]
        step.slot = slot[row]
        verdicts[row] = GOOD
    return len(steps)


def holds_of(model: Model) -> Floats:
    return np.array([0.0 if signal.optional else max(signal.hold, 1e-9) for signal in model.inputs])


def blank_stream(signals: int) -> Floats:
    cells = np.full(Stream.layout.cells({"signals": signals}), np.nan)
    stream = Stream.view(cells, signals=signals)
    stream.sends_whole = stream.on_our_clock = stream.strays.rows = stream.signals.fresh = 0
    return cells


class Aligner:
    """Begins the table of all a model's matrices, which has this `width`. As it is, each row is a step."""

    steps_per_row = 1  # at most

    def __init__(self, model: Model, width: int) -> None:
        self.initial_state = np.zeros(0)
        self._signals = len(model.inputs)
        self._kernel = self._bind(model)
        self._kernel.windows = {"inputs": Window(0, width), "ages": Window(self._signals, width)}
        self.state = StateTable(len(self.initial_state))  # by slot; it is checkpointed

    def _bind(self, model: Model) -> BoundKernel:
        self._heard = np.zeros(self._signals, np.int8)
        return take_events.bind(hold=holds_of(model), heard=self._heard)

    def _memory(self, clocks: Clocks) -> tuple[Any, ...]:
        """The kernel's arguments before the rows."""
        return ()

    def admit(self, device: int) -> None:
        pass

    def open(self, slot: int) -> None:
        self.state.put(slot, self.initial_state)

    def resume(self, device: int, slot: int) -> None:
        """From the state of an earlier run, whose steady clock was another."""

    def widened(self, checkpoint: Floats) -> Floats:
        """One of the first format, with any cells that this aligner has gained since."""
        return checkpoint

    def unheard(self, device: int | None = None) -> Mask:
        """For each signal, whether this device, or every one, has never had it, valid or not."""
        never: Mask = self._heard == 0
        return never

    def run(
        self, device: Indices, slot: Indices, time: Floats, values: Floats, clocks: Clocks, table: Floats
    ) -> tuple[NDArray[np.int8], Steps]:
        """Begins a row of `table` for each step. A row's verdict is GOOD if it made a step, else why not."""
        verdicts = np.empty(len(slot), np.int8)
        steps = np.empty((len(table), STEP_CELLS))
        memory = self._memory(clocks)
        count = self._kernel.call(*memory, device, slot, time, values, verdicts, steps, table, table)
        return verdicts, Steps(steps[:count])


class StreamAligner(Aligner):
    """Each row of its state begins with a `Stream`."""

    def __init__(self, model: Model, width: int) -> None:
        super().__init__(model, width)
        self._opened = 0

    @property
    def streams(self) -> Any:
        rows = self.state.rows[: self._opened]
        kind = Stream.layout.dtype({"signals": self._signals})
        return np.ndarray(len(rows), kind, rows, strides=rows.strides[:1]).view(Records)

    def open(self, slot: int) -> None:
        super().open(slot)
        self._opened = max(self._opened, slot + 1)

    def resume(self, device: int, slot: int) -> None:
        stream = self.streams[slot]
        stream.strays.rows = 0
        stream.heard = stream.moved = np.nan

    def unheard(self, device: int | None = None) -> Mask:
        streams = self.streams if device is None else self.streams[device : device + 1]
        never: Mask = np.isnan(streams.signals.last.read_at).all(axis=0)
        return never


class PacedAligner(StreamAligner):
    """For a trained model, which wants steps in order of time and at the pace of its training."""

    def _bind(self, model: Model) -> BoundKernel:
        timing = model.timing
        self._lasting = np.flatnonzero([signal.lasting is True for signal in model.inputs]).astype(np.int32)
        self._carried = StateTable(len(self._lasting) * Reading.layout.cells({}))  # by device
        self._leads = np.zeros(0)
        # A predictor's lags are counted in steps, so it takes none out of turn.
        watched = model.inputs if timing.spacing and "score" in model.outputs else []
        usuals = np.array([_usual(signal) for signal in watched]).reshape(-1, Usual.layout.cells({}))
        self._blank_lookout = np.r_[0.0, 0.0, 0.0, np.full(len(watched), np.nan)]
        self._lookouts = StateTable(len(self._blank_lookout))
        self.initial_state = blank_stream(self._signals)
        pacing = Pacing.pack(period=timing.period or math.nan, spacing=timing.spacing, batch=batch_of(model))
        return align.bind(pacing=pacing, hold=holds_of(model), lasting=self._lasting, usuals=usuals)

    def _memory(self, clocks: Clocks) -> tuple[Any, ...]:
        return self.state.rows, self._lookouts.rows, self._carried.rows, self._leads, *clocks

    def admit(self, device: int) -> None:
        self._carried.put(device, np.nan)
        self._leads = with_length(self._leads, len(self._carried.rows))
        self._leads[device] = 0.0

    def open(self, slot: int) -> None:
        super().open(slot)
        self._lookouts.put(slot, self._blank_lookout)

    def resume(self, device: int, slot: int) -> None:
        super().resume(device, slot)
        last = self.streams[slot].signals.last
        self._carried.put(device, cells_of(last[self._lasting]).ravel())
        stepped = self._lookouts.rows[slot, 3:]
        stepped[:] = last.value[: len(stepped)]


def batch_of(model: Model) -> int:
    """The column that names the batch, or -1."""
    names = [signal.name for signal in model.inputs]
    batch = model.timing.batch
    if batch and batch not in names:
        raise ModelError(f'its batch column "{batch}" is not among its inputs')
    return names.index(batch) if batch else -1


def _usual(signal: Input) -> np.ndarray:
    if signal.change is None or signal.low is None or signal.high is None:
        return Usual.pack(change=0 if signal.text else math.inf, low=-math.inf, high=math.inf)
    margin = RANGE_MARGIN * (signal.high - signal.low)
    return Usual.pack(change=LEAP * signal.change, low=signal.low - margin, high=signal.high + margin)
