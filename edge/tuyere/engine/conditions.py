"""A model's alarm rules at work: which conditions hold for each device, and why each came on."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from string import Template

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tuyere.block import Floats, Indices
from tuyere.engine.state import StateTable, with_row
from tuyere.engine.steps import Columns, Matrices, Steps
from tuyere.errors import ModelError
from tuyere.kernels import latch
from tuyere.model.schema import AlarmRule, Explanation, Priority
from tuyere.times import format_duration

MAX_CAUSES = 3
SHARE_OF_BLAME = 0.5  # of the worst signal's, to be named beside it


class Cause(Struct, frozen=True):
    signal: str
    value: float | None = None
    expected: float | None = None

    def __str__(self) -> str:
        value = "" if self.value is None else f" {format_reading(self.value)}"
        expected = "" if self.expected is None else f", expected {format_reading(self.expected)}"
        return self.signal + value + expected


class Change(Struct, frozen=True):
    """A condition came on or went off."""

    device: str
    name: str
    signal: str | None
    on: bool
    time: float
    priority: Priority = "medium"
    score: float | None = None
    causes: tuple[Cause, ...] = ()
    message: str = ""
    step: int = -1  # within its result; -1 if the passing of time caused it


def format_reading(value: float) -> str:
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


class Explainer:
    def __init__(self, explanation: Explanation, widths: dict[str, int]) -> None:
        self._signals = explanation.signals
        references = explanation.blame, explanation.actual, explanation.expected
        self._columns = [Columns.parse(each, widths, len(self._signals)) for each in references if each]

    def causes(self, matrices: Matrices, step: int) -> tuple[Cause, ...]:
        blame, *readings = (columns.of(matrices)[step] for columns in self._columns)
        worst = np.argsort(-blame, kind="stable")[:MAX_CAUSES]  # NaN sorts last
        named = [j for j in worst if blame[j] > 0 and blame[j] >= SHARE_OF_BLAME * blame[worst[0]]]
        return tuple(Cause(self._signals[j], *(_finite(each[j]) for each in readings)) for j in named)


@dataclass(frozen=True, slots=True)
class Condition:
    rule: AlarmRule
    signal: str | None
    limit: float
    matrix: str
    column: int
    details: dict[str, tuple[str, int]]
    explainer: Explainer | None

    def settings(self) -> list[float]:
        rule, sign = self.rule, -1 if self.rule.below else 1
        limit = sign * self.limit
        return [
            sign,
            limit,
            limit - rule.deadband,
            rule.on_delay,
            rule.off_delay,
            rule.on_rows,
            rule.off_rows,
        ]

    def cleared(self, device: str, time: float, level: float = math.nan, step: int = -1) -> Change:
        rule = self.rule
        return Change(device, rule.name, self.signal, False, time, rule.priority, _finite(level), step=step)

    def raised(self, device: str, time: float, matrices: Matrices, step: int, waited: float) -> Change:
        rule, level = self.rule, matrices[self.matrix][step, self.column]
        details = {name: matrices[matrix][step, column] for name, (matrix, column) in self.details.items()}
        causes = self.explainer.causes(matrices, step) if self.explainer else ()
        if not causes and self.signal:
            causes = (Cause(self.signal, _finite(details.get("value", math.nan))),)
        words = {name: format_reading(value) for name, value in details.items()} | {
            "signal": self.signal or rule.name,
            "level": format_reading(level),
            "limit": format_reading(self.limit),
            "causes": "; ".join(map(str, causes)),
            "duration": format_duration(details.get("duration", waited)),
        }
        message = Template(rule.message).safe_substitute(words)
        return Change(
            device, rule.name, self.signal, True, time, rule.priority, _finite(level), causes, message, step
        )


def _conditions_of(rule: AlarmRule, widths: dict[str, int]) -> Iterator[Condition]:
    signals: Sequence[str | None] = rule.signals or [None]
    levels = Columns.parse(rule.reads, widths, len(signals))
    limits = rule.limit if isinstance(rule.limit, list) else [rule.limit] * len(signals)
    details = {name: Columns.parse(reference, widths) for name, reference in rule.details.items()}
    if len(limits) != len(signals) or any(each.count not in (1, len(signals)) for each in details.values()):
        raise ModelError(f'the parts of alarm "{rule.name}" differ in length')
    explainer = Explainer(rule.explanation, widths) if rule.explanation else None
    for j, (signal, limit) in enumerate(zip(signals, limits, strict=True)):
        own = {name: (each.matrix, each.start + j % each.count) for name, each in details.items()}
        yield Condition(rule, signal, limit, levels.matrix, levels.start + j, own, explainer)


class Latches:
    """The conditions that read one matrix, which one kernel call serves."""

    def __init__(self, conditions: list[Condition], width: int) -> None:
        self.conditions, self.matrix = conditions, conditions[0].matrix
        columns = np.array([condition.column for condition in conditions], np.int32)
        settings = np.array([condition.settings() for condition in conditions], np.float64)
        self.latch = latch.latch.bind(len(conditions), columns, settings, width)
        self.state = StateTable(len(conditions) * latch.FIELDS)
        self.standing = np.zeros(0, np.int32)

    def put(self, device: int, state: Floats) -> None:
        self.state.put(device, state)
        self.standing = with_row(self.standing, device)
        self.standing[device] = np.count_nonzero(state[latch.ON :: latch.FIELDS])

    def on(self, device: int) -> list[int]:
        return np.flatnonzero(self.state.rows[device, latch.ON :: latch.FIELDS]).tolist()

    def switch(self, device: int, condition: int, on: bool) -> None:
        state = self.state.rows[device].copy()
        state[condition * latch.FIELDS :][: latch.FIELDS] = on, 0, 0
        self.put(device, state)


class Conditions:
    def __init__(self, rules: Sequence[AlarmRule], widths: dict[str, int], names: list[str]) -> None:
        self._names = names
        conditions = [condition for rule in rules for condition in _conditions_of(rule, widths)]
        matrices = dict.fromkeys(condition.matrix for condition in conditions)
        self._groups = [
            Latches([c for c in conditions if c.matrix == name], widths[name]) for name in matrices
        ]
        self._expiry = min((rule.expires for rule in rules if rule.expires is not None), default=math.inf)

    def admit(self, device: int) -> None:
        for group in self._groups:
            group.put(device, np.zeros(group.state.rows.shape[1]))

    def run(self, device: Indices, steps: Steps, matrices: Matrices) -> tuple[NDArray[np.int8], list[Change]]:
        rows = len(device)
        alarm, changes = np.zeros(rows, np.int8), []
        for group in self._groups:
            levels, found = matrices[group.matrix], np.empty((rows * len(group.conditions), 4))
            count = group.latch(
                group.state.rows, group.standing, rows, device, steps.gap, levels, alarm, found
            )
            for row, which, on, waited in found[:count].tolist() if count else ():
                step, condition = int(row), group.conditions[int(which)]
                name, time = self._names[device[step]], float(steps.time[step])
                if on:
                    changes.append(condition.raised(name, time, matrices, step, waited))
                else:
                    changes.append(condition.cleared(name, time, levels[step, condition.column], step))
        changes.sort(key=lambda change: change.step)
        return alarm, changes

    def expire(self, silent_for: Floats, time: float) -> Iterator[Change]:
        """Clear the conditions that last only while their device keeps sending."""
        for group in self._groups if self._expiry < math.inf else ():
            standing = group.standing[: len(silent_for)] > 0
            for device in np.flatnonzero(standing & (silent_for >= self._expiry)).tolist():
                for which in group.on(device):
                    condition = group.conditions[which]
                    if condition.rule.expires is not None and silent_for[device] >= condition.rule.expires:
                        group.switch(device, which, False)
                        yield condition.cleared(self._names[device], time)

    def switch(self, device: int, name: str, signal: str | None, on: bool) -> bool:
        """Set a condition from outside, as after a restart. False if there is none of that name."""
        for group in self._groups:
            for which, condition in enumerate(group.conditions):
                if (condition.rule.name, condition.signal) == (name, signal):
                    group.switch(device, which, on)
                    return True
        return False
