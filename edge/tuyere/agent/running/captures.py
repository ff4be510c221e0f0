"""The readings around each alarm, on their way to the journal. In a storm, alarms go ahead of them."""

import time
from dataclasses import dataclass

import numpy as np

from tuyere.block import Floats
from tuyere.engine import Result
from tuyere.engine.monitor import Monitor
from tuyere.store.journal import Journal

MAX_CAPTURES = 1000
PROMPT = 10  # so many in each tick are committed with their alarms


@dataclass(slots=True)
class Capture:
    device: int
    times: Floats
    rows: np.ndarray
    seen: int  # the device's count of steps when `times` was last added to
    wanted: int  # steps still to come
    written: bool = False


class Captures:
    def __init__(self, monitor: Monitor, journal: Journal) -> None:
        self._monitor = monitor
        self._journal = journal
        self._open: dict[str, Capture] = {}  # by occurrence
        self._begun = 0  # since the last tick

    @property
    def devices(self) -> set[str]:
        return {self._monitor.pipeline.devices[capture.device] for capture in self._open.values()}

    def begin(self, occurrence: str, result: Result, step: int) -> None:
        """The result is not yet in the history."""
        history = self._monitor.history
        device = int(result.steps.device[step])
        times, rows, wanted = history.around(result, step)
        seen = int(history.written[device] + np.count_nonzero(result.steps.device == device))
        self._begin(occurrence, Capture(device, times, rows, seen, wanted))

    def begin_now(self, occurrence: str, device: int) -> None:
        """Of an alarm that came between readings."""
        history = self._monitor.history
        seen = int(history.written[device])
        self._begin(occurrence, Capture(device, *history.recent(device), seen, history.depth // 2))

    def _begin(self, occurrence: str, capture: Capture) -> None:
        if len(self._open) >= MAX_CAPTURES:
            oldest = next(iter(self._open))
            self.settle(oldest)
            del self._open[oldest]
        self._open[occurrence] = capture
        self._begun += 1
        if self._begun <= PROMPT:
            self._write(occurrence, capture)

    def tick(self, deadline: float) -> None:
        """Each is written soon after it begins, and again once it is whole."""
        self._begun = 0
        for capture in self._open.values():
            steps = self._monitor.history.written[capture.device] - capture.seen
            if capture.wanted and (steps >= capture.wanted or self._monitor.silence.on[capture.device]):
                self._gather(capture)
                capture.wanted = 0
        for occurrence, capture in list(self._open.items()):
            wrote = self._write(occurrence, capture)
            if not capture.wanted:
                del self._open[occurrence]
            if wrote and time.monotonic() > deadline:
                break

    def settle(self, only: str | None = None) -> None:
        """Write what has been captured so far, of one occurrence or of all."""
        for occurrence in self._open if only is None else self._open.keys() & {only}:
            self._gather(self._open[occurrence])
            self._write(occurrence, self._open[occurrence])

    def _gather(self, capture: Capture) -> None:
        history = self._monitor.history
        new = int(history.written[capture.device]) - capture.seen
        if capture.wanted and new > 0:
            times, rows = (part[: capture.wanted] for part in history.recent(capture.device, new))
            capture.times = np.r_[capture.times, times]
            capture.rows = np.r_[capture.rows, rows]
            capture.seen += new
            capture.wanted -= len(times)
            capture.written = False

    def _write(self, occurrence: str, capture: Capture) -> bool:
        if capture.written:
            return False
        self._journal.add_readings(occurrence, self._monitor.history.readings(capture.times, capture.rows))
        capture.written = True
        return True
