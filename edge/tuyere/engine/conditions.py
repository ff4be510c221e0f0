"""A model's alarm rules at work: which conditions hold for each device."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats
from tuyere.engine.changes import Change, Condition, conditions_of
from tuyere.engine.latches import Latch, Switching, Threshold, latch
from tuyere.engine.state import PerDevice
from tuyere.model import Model
from tuyere.stages import Chain, Steps

LATCH_CELLS = Latch.layout.cells({})
SWITCHING_CELLS = Switching.layout.cells({})


class Conditions(PerDevice):
    ARRAYS = "standing", "_latches"

    def __init__(self, model: Model, chain: Chain, names: list[str]) -> None:
        self._names = names
        self._conditions = [condition for rule in model.alarms for condition in conditions_of(rule, chain)]
        self._timed = any(rule.expires is not None or rule.reports_peak for rule in model.alarms)
        self.standing = np.zeros(0, np.int32)  # how many of each device's conditions are on
        self._latches = np.zeros((0, len(self._conditions), LATCH_CELLS))
        self._found = np.empty((0, SWITCHING_CELLS))
        if self._conditions:
            longest_gap = model.timing.silence or max(signal.hold for signal in model.inputs)
            thresholds = np.array([_threshold(condition) for condition in self._conditions])
            self._latch = latch.bind({"width": chain.width}, thresholds=thresholds, longest_gap=longest_gap)

    def admit(self, device: int) -> None:
        self.make_room(device)
        self._latches[device] = self.standing[device] = 0

    def run(self, steps: Steps, table: Floats) -> tuple[NDArray[np.int8], list[Change]]:
        """Also gives, for each step, whether any condition holds."""
        alarm = np.zeros(len(steps.cells), np.int8)
        if not self._conditions:
            return alarm, []
        room = len(alarm) * len(self._conditions)
        if room > len(self._found):  # kept, since a large block that comes and goes costs page faults
            self._found = np.empty((room, SWITCHING_CELLS))
        found = self._found
        count = self._latch.call(self._latches, self.standing, steps.cells, table, alarm, found)
        changes = []
        for row, which, on, _, waited, peak in found[:count].tolist() if count else ():
            step = int(row)
            condition = self._conditions[int(which)]
            name = self._names[steps.device[step]]
            time = float(steps.time[step])
            if on:
                changes.append(condition.raised(name, time, table[step], step, waited))
            else:
                changes.append(condition.at_peak(name, False, time, peak, step))
        return alarm, changes

    def tick(self, silent_for: Floats, time: float, peaks: bool) -> Iterator[Change]:
        """Clear the conditions that have expired, and with `peaks` give news of those that report theirs."""
        for device in np.flatnonzero(self.standing).tolist() if self._timed else ():
            latches = Latch.view(self._latches[device])
            for which in np.flatnonzero(latches.on).tolist():
                condition = self._conditions[which]
                peak = float(latches.peak[which])
                rule = condition.rule
                expired = rule.expires is not None and silent_for[device] >= rule.expires
                if expired:
                    self._set(device, which, False)
                if expired or (peaks and rule.reports_peak):
                    yield condition.at_peak(self._names[device], not expired, time, peak)

    def count_devices_in_alarm(self) -> int:
        return int(np.count_nonzero(self.standing))

    def switch(
        self, device: int, name: str, signal: str | None, on: bool, level: float | None = None
    ) -> bool:
        """Set a condition from outside, as after a restart. False if there is none of that name."""
        for which, condition in enumerate(self._conditions):
            if (condition.rule.name, condition.signal) == (name, signal):
                self._set(device, which, on, -math.inf if level is None else condition.sign * level)
                return True
        return False

    def _set(self, device: int, which: int, on: bool, peak: float = -math.inf) -> None:
        self._latches[device, which] = Latch.pack(on=on, peak=peak)
        self.standing[device] = np.count_nonzero(Latch.view(self._latches[device]).on)


def _threshold(condition: Condition) -> np.ndarray:
    rule = condition.rule
    limit = condition.sign * condition.limit
    shared = ("on_delay", "off_delay", "on_rows", "off_rows", "needs_level")
    own = {name: getattr(rule, name) for name in shared}
    return Threshold.pack(
        sign=condition.sign, limit=limit, clear=limit - rule.deadband, column=condition.column, **own
    )
