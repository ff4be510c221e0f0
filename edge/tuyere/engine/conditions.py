"""A model's alarm rules at work: which conditions hold for each device."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats, Indices
from tuyere.engine.changes import Change, Condition, conditions_of
from tuyere.engine.state import StateTable, with_row
from tuyere.kernels import latch
from tuyere.model import Model
from tuyere.stages.steps import Matrices, Steps


class Latches:
    """The conditions that read one matrix, which one kernel call serves."""

    def __init__(self, conditions: list[Condition], width: int, longest_gap: float) -> None:
        self.conditions, self.matrix = conditions, conditions[0].matrix
        columns = np.array([condition.column for condition in conditions], np.int32)
        settings = np.array([_settings(condition) for condition in conditions], np.float64)
        self.latch = latch.latch.bind(len(conditions), columns, settings, width, longest_gap)
        self.state = StateTable(len(conditions) * latch.FIELDS)
        self.standing = np.zeros(0, np.int32)

    def admit(self, device: int) -> None:
        self.state.put(device, np.zeros(self.state.rows.shape[1]))
        self.standing = with_row(self.standing, device)
        self.standing[device] = 0

    def of(self, device: int) -> Floats:
        """A view with a row for each condition."""
        return np.reshape(self.state.rows[device], (-1, latch.FIELDS))

    def switch(self, device: int, which: int, on: bool, peak: float = -math.inf) -> None:
        self.of(device)[which] = on, 0, 0, peak
        self.standing[device] = np.count_nonzero(self.of(device)[:, latch.ON])


def _settings(condition: Condition) -> list[float]:
    rule, limit = condition.rule, condition.sign * condition.limit
    delays = rule.on_delay, rule.off_delay, rule.on_rows, rule.off_rows
    return [condition.sign, limit, limit - rule.deadband, *delays, rule.needs_level]


class Conditions:
    def __init__(self, model: Model, widths: dict[str, int], names: list[str]) -> None:
        self._names, rules = names, model.alarms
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

    def run(self, device: Indices, steps: Steps, matrices: Matrices) -> tuple[NDArray[np.int8], list[Change]]:
        rows = len(device)
        alarm, changes = np.zeros(rows, np.int8), []
        for group in self._groups:
            found = np.empty((rows * len(group.conditions), latch.CHANGE))
            count = group.latch(
                group.state.rows, group.standing, rows, device, steps.gap, steps.quality,
                matrices[group.matrix], alarm, found,
            )  # fmt: skip
            for row, which, on, _, waited, peak in found[:count].tolist() if count else ():
                step, condition = int(row), group.conditions[int(which)]
                name, time = self._names[device[step]], float(steps.time[step])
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
                for which in np.flatnonzero(state[:, latch.ON]).tolist():
                    condition, peak = group.conditions[which], float(state[which, latch.PEAK])
                    expired = (
                        condition.rule.expires is not None and silent_for[device] >= condition.rule.expires
                    )
                    if expired:
                        group.switch(device, which, False)
                    if expired or (peaks and condition.rule.reports_peak):
                        yield condition.at_peak(self._names[device], not expired, time, peak)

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
