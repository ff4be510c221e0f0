"""What each device has lately sent and scored: for plots, the journal, and notices."""

import numpy as np
from msgspec import Struct

from tuyere import quality
from tuyere.block import Floats
from tuyere.engine.pipeline import Pipeline, Result
from tuyere.engine.state import PerDevice
from tuyere.kernels import F32, F64, I8, I32, I64, Array, kernel
from tuyere.quality import GOOD
from tuyere.stages import Step

CELLS = 1200  # for each device, so that a wide model keeps fewer steps
LEAST_DEPTH = 24
MOST_DEPTH = 240


class Readings(Struct):
    """A stretch of one device's steps. `values` has a list for each of `names`, with NaN for missing, which
    is None once it has been through JSON.
    """

    names: list[str]
    time: list[float]
    values: list[list[float | None]]


@kernel
def remember(
    output_column: int,
    tally: Array[I64, "verdicts"],
    heard: Array[I64, "devices"],
    last_verdict: Array[I8, "devices"],
    written: Array[I64, "devices"],
    last_quality: Array[I8, "devices"],
    times: Array[F64, "devices depth"],
    ring: Array[F32, "devices depth kept"],
    device: Array[I32, "given"],
    verdicts: Array[I8, "given"],
    steps: Array[Step, "rows"],
    table: Array[F64, "rows width"],  # of the model's matrices, which begins with the inputs
) -> None:
    """A row of the ring is the inputs and one output. `tally` counts rows that made no step, by reason."""
    for row, verdict in enumerate(verdicts):
        heard[device[row]] += 1
        last_verdict[device[row]] = verdict
        if verdict != GOOD:
            tally[verdict] += 1
    for row, step in enumerate(steps):
        place = written[step.device] % len(times[0])
        written[step.device] += 1
        last_quality[step.device] = step.quality
        times[step.device, place] = step.time
        kept = ring[step.device, place]
        for j in range(len(kept) - 1):
            kept[j] = table[row, j]
        kept[len(kept) - 1] = table[row, output_column]


class History(PerDevice):
    ARRAYS = "heard", "verdict", "written", "quality", "_times", "_ring"

    def __init__(self, pipeline: Pipeline) -> None:
        model = pipeline.model
        self.output = next((name for name in ("value", "score") if name in model.outputs), None)
        self._column = pipeline.outputs[self.output] if self.output else 0
        self._names = [signal.name for signal in model.inputs] + ([self.output] if self.output else [])
        self._shown = [j for j, signal in enumerate(model.inputs) if not signal.text]
        self._shown += [len(model.inputs)] if self.output else []
        width = len(model.inputs)
        self._sizes = {"width": pipeline.chain.width}
        self.depth = (
            LEAST_DEPTH if model.timing.events else min(max(CELLS // (width + 3), LEAST_DEPTH), MOST_DEPTH)
        )
        self.tally = np.zeros(len(quality.NAMES), np.int64)
        self.heard = np.zeros(0, np.int64)  # each device's count of rows
        self.verdict = np.zeros(0, np.int8)  # of its last
        self.written = np.zeros(0, np.int64)  # each device's count of steps
        self.quality = np.zeros(0, np.int8)  # of its last
        self._times = np.zeros((0, self.depth))
        self._ring = np.zeros((0, self.depth, width + 1), np.float32)
        self._bind()

    def _bind(self) -> None:
        self._remember = remember.bind(
            self._sizes,
            output_column=self._column,
            tally=self.tally,
            heard=self.heard,
            last_verdict=self.verdict,
            written=self.written,
            last_quality=self.quality,
            times=self._times,
            ring=self._ring,
        )

    def admit(self, device: int) -> None:
        if self.make_room(device):
            self._bind()

    def add(self, result: Result) -> None:
        self._remember.call(result.given[0], result.verdicts, result.steps.cells, result.matrices.table)

    def recent(self, device: int, count: int = MOST_DEPTH) -> tuple[Floats, np.ndarray]:
        """Times, and rows of the inputs and the output, oldest first."""
        end = int(self.written[device])
        places = np.arange(end - min(end, self.depth, count), end) % self.depth
        return self._times[device, places], self._ring[device, places]

    def around(self, result: Result, step: int) -> tuple[Floats, np.ndarray, int]:
        """The steps before and after one of a result not yet added, and how many more should follow."""
        device = int(result.steps.device[step])
        after = self.depth // 2
        theirs = np.flatnonzero(result.steps.device == device)
        later = int(np.count_nonzero(theirs > step))
        theirs = theirs[: len(theirs) - max(0, later - after)]
        fresh = np.c_[result.matrices["inputs"][theirs], result.matrices.table[theirs, self._column]]
        times, rows = self.recent(device)
        kept = slice(-self.depth - min(later, after), None)
        return np.r_[times, result.steps.time[theirs]][kept], np.r_[rows, fresh][kept], max(0, after - later)

    def readings(self, times: Floats, rows: np.ndarray) -> Readings:
        values = _to_seven_digits(rows.T[self._shown].astype(float))
        return Readings([self._names[j] for j in self._shown], times.tolist(), values.tolist())


def _to_seven_digits(values: Floats) -> Floats:
    """All that the ring holds, so that 20.1 is not written as 20.100000381."""
    with np.errstate(all="ignore"):
        places = 6 - np.floor(np.log10(np.abs(values)))
        up = 10 ** np.maximum(places, 0)
        down = 10 ** np.maximum(-places, 0)
        return np.where(values == 0, 0.0, np.round(values * up / down) * down / up)
