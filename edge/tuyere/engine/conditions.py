"""A model's alarm rules at work: which conditions hold for each device."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats
from tuyere.engine.changes import Change, conditions_of
from tuyere.engine.latches import Latches
from tuyere.model import Model
from tuyere.stages.columns import Matrices
from tuyere.stages.steps import Steps


class Conditions:
    def __init__(self, model: Model, widths: dict[str, int], names: list[str]) -> None:
        self._names = names
        rules = model.alarms
        longest_gap = model.timing.silence or max(signal.hold for signal in model.inputs)
        conditions = [condition for rule in rules for condition in conditions_of(rule, widths)]
        matrices = dict.fromkeys(condition.matrix for condition in conditions)
        self._groups = [
            Latches([c for c in conditions if c.matrix == name], widths[name], longest_gap)
            for name in matrices
        ]
        self._timed = any(rule.expires is not None or rule.reports_peak for rule in rules)

    def admit(self, device: int) -> None:
        for group in self._groups:
            group.admit(device)

    def run(self, steps: Steps, matrices: Matrices) -> tuple[NDArray[np.int8], list[Change]]:
        alarm = np.zeros(len(steps.cells), np.int8)
        changes = []
        for group in self._groups:
            for row, which, on, _, waited, peak in group.run(steps, matrices, alarm):
                step = int(row)
                condition = group.conditions[int(which)]
                name = self._names[steps.device[step]]
                time = float(steps.time[step])
                if on:
                    changes.append(condition.raised(name, time, matrices, step, waited))
                else:
                    changes.append(condition.at_peak(name, False, time, peak, step))
        if changes:
            changes.sort(key=lambda change: change.step)
        return alarm, changes

    def tick(self, silent_for: Floats, time: float, peaks: bool) -> Iterator[Change]:
        """Clear the conditions that have expired, and with `peaks` give news of those that report theirs."""
        for group in self._groups if self._timed else ():
            for device in np.flatnonzero(group.standing).tolist():
                state = group.of(device)
                for which in np.flatnonzero(state.on).tolist():
                    condition = group.conditions[which]
                    peak = float(state.peak[which])
                    rule = condition.rule
                    expired = rule.expires is not None and silent_for[device] >= rule.expires
                    if expired:
                        group.switch(device, which, False)
                    if expired or (peaks and rule.reports_peak):
                        yield condition.at_peak(self._names[device], not expired, time, peak)

    def count_devices_in_alarm(self) -> int:
        return int(np.count_nonzero(sum(group.standing for group in self._groups)))

    def switch(
        self, device: int, name: str, signal: str | None, on: bool, level: float | None = None
    ) -> bool:
        """Set a condition from outside, as after a restart. False if there is none of that name."""
        for group in self._groups:
            for which, condition in enumerate(group.conditions):
                if (condition.rule.name, condition.signal) == (name, signal):
                    group.switch(device, which, on, -math.inf if level is None else condition.sign * level)
                    return True
        return False
