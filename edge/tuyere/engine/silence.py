"""The condition that a whole device has fallen silent. Time switches it on, and any usable reading off."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from tuyere.block import Indices, Mask
from tuyere.engine.changes import Change
from tuyere.engine.history import History
from tuyere.engine.state import PerDevice, with_length
from tuyere.model import Timing
from tuyere.quality import GOOD, MERGED, MISSING
from tuyere.times import format_duration

STALE = "stale"
CONDITION = STALE, None  # its name and signal; a rule of the same name may watch single signals
STEPS_TO_EXPECT_MORE = 3  # a device that spoke once or twice may be a stray message
STRAY_SILENCE = 600.0  # seconds after which it is taken for one
SILENT_GAPS = 5  # where training had no clock, this many of a device's own gaps are silence
UNPACED_PATIENCE = 3600.0  # seconds, for a device whose pace is not known


class Silence(PerDevice):
    ARRAYS = "seconds", "expected", "on", "_written", "_vouched", "_patience", "_allowed"

    def __init__(self, timing: Timing, history: History, names: list[str]) -> None:
        self.seconds = np.zeros(0)  # not counting those for which its source was out
        self.expected = np.zeros(0, bool)  # it has been sending, so its silence means something
        self.on = np.zeros(0, bool)
        self._written = np.zeros(0, np.int64)  # at the last tick
        self._vouched = np.zeros(0, bool)  # since then
        self._patience = np.zeros(0)  # as last worked out; 0 once the device has been heard since
        self._allowed = np.zeros(0)  # its patience until it has shown its pace; 0 for the usual
        self._timing = timing
        self._history = history
        self._names = names

    @property
    def regular(self) -> Mask:
        """The devices that are neither stray messages nor the hosts of a flow log, which come and go."""
        if self._timing.events:
            return self.expected
        return self.expected | (self._history.written >= STEPS_TO_EXPECT_MORE)

    def expects(self, device: int) -> bool:
        return bool(self.expected[device] or self._history.written[device] >= STEPS_TO_EXPECT_MORE)

    def admit(self, device: int) -> None:
        self.make_room(device)
        self.seconds[device] = 0

    def forget(self, device: int) -> None:
        self.expected[device] = self.on[device] = False
        self._written[device] = self._allowed[device] = 0

    def expect(self, device: int, patience: float = 0.0) -> None:
        self.expected[device] = True
        self._allowed[device] = patience or self._allowed[device]

    def switch(self, device: int, on: bool) -> bool:
        """False if the device cannot be missed."""
        self.on[device] = on and self.expected[device] and self._timing.silence is not None
        return bool(self.on[device] == on)

    def vouch(self, devices: Indices) -> None:
        """Their last rows made no step here, but have been judged elsewhere."""
        self._vouched[devices] = True

    @contextmanager
    def overlooking(self) -> Iterator[None]:
        """The rows that come within it are no sign of life."""
        before = self._history.written.copy()
        vouched = self._vouched.copy()
        yield
        self._vouched = with_length(vouched, len(self._vouched))
        self._written += self._history.written - with_length(before, len(self._written))

    def count(self, elapsed: float | np.ndarray) -> Mask:
        """Let time pass, which may differ by device. Gives the devices heard since the last count."""
        heard: Mask = (self._history.written != self._written) | self._vouched
        self._history.verdict[self._vouched] = GOOD  # so that a later silence is not blamed on them
        self._vouched[:] = False
        self._written = self._history.written.copy()
        self.seconds += elapsed
        self.seconds[heard] = self._patience[heard] = 0
        return heard

    def judge(self, heard: Mask, now: float, reported: Callable[[str], bool]) -> Iterator[Change]:
        """A device is one alarm, however many models miss it: one already `reported` counts anew."""
        if self._timing.silence is None:
            return
        history = self._history
        # Rows that made no step count only if the last was dropped, since several may be parts of one.
        spoken = np.where(history.verdict > MERGED, history.heard, history.written)
        self.expected |= spoken >= STEPS_TO_EXPECT_MORE
        for device in np.flatnonzero(self.on & heard).tolist():
            if history.quality[device] != MISSING:
                self.on[device] = False
                yield Change(self._names[device], *CONDITION, False, now)
        overdue = self.expected & ~self.on & (self.seconds > np.maximum(self._patience, self._timing.silence))
        for device in np.flatnonzero(overdue).tolist():
            self._patience[device] = self.patience(device)
            if self.seconds[device] <= self._patience[device]:
                continue
            if reported(self._names[device]):
                self.seconds[device] = 0
            else:
                self.on[device] = True
                message = f"no readings for {format_duration(self.seconds[device])}"
                yield Change(self._names[device], *CONDITION, True, now, message=message)

    def patience(self, device: int) -> float:
        """How long the device may be silent."""
        least = self._timing.silence or 0.0
        if self._timing.period is not None or self._timing.firm_silence:
            return least
        gaps = np.diff(self._history.recent(device)[0])
        if len(gaps) < STEPS_TO_EXPECT_MORE - 1:
            return float(self._allowed[device]) or UNPACED_PATIENCE
        return max(least, SILENT_GAPS * float(np.quantile(gaps, 0.9, method="lower")))

    def gone(self, full: bool) -> Mask:
        """Hosts that have fallen silent and, if the table of devices is `full`, strays."""
        idle = self.seconds > max(STRAY_SILENCE, self._timing.silence or 0.0)
        brief = self._history.written < STEPS_TO_EXPECT_MORE
        return idle & ~self.expected & (self._timing.events or full & brief)
