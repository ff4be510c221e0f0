"""One alarm condition of a model, and what is said when it comes on or goes off."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from string import Template

import numpy as np
from msgspec import Struct

from tuyere.block import Floats
from tuyere.errors import ModelError
from tuyere.model.schema import AlarmRule, Explanation, Priority
from tuyere.stages import Chain
from tuyere.times import format_duration

MAX_CAUSES = 3
LEAST_CONTRIBUTION = 0.5  # as a share of the worst signal's, to be named beside it
IF_LASTED = "${if_lasted}"  # where a message takes its rule's clause of that name, if not at its end


class Cause(Struct, frozen=True):
    signal: str
    value: float | None = None
    expected: float | None = None

    def __str__(self) -> str:
        value = "" if self.value is None else f" {format_reading(self.value)}"
        expected = "" if self.expected is None else f", expected {format_reading(self.expected)}"
        return self.signal + value + expected


class Change(Struct, frozen=True):
    """A condition came on or went off; or, if it was on already, it has news."""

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


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


class Explainer:
    def __init__(self, explanation: Explanation, chain: Chain) -> None:
        self._signals = explanation.signals
        references = explanation.contribution, explanation.actual, explanation.expected
        self._places = [chain.place_of(each, len(self._signals)) for each in references if each]
        if not (explanation.contribution and explanation.actual):
            raise ModelError("an alarm's explanation is incomplete")

    def causes(self, row: Floats) -> tuple[Cause, ...]:
        contributions, *readings = (row[place] for place in self._places)
        worst = np.argsort(-contributions, kind="stable")[:MAX_CAUSES]  # NaN sorts last
        least = LEAST_CONTRIBUTION * contributions[worst[0]]
        named = [j for j in worst if contributions[j] > 0 and contributions[j] >= least]
        return tuple(Cause(self._signals[j], *(finite(each[j]) for each in readings)) for j in named)


@dataclass(frozen=True, slots=True)
class Condition:
    rule: AlarmRule
    signal: str | None
    limit: float
    column: int  # of its level, in the table of the model's matrices
    details: dict[str, int]
    explainer: Explainer | None

    @property
    def sign(self) -> int:
        return -1 if self.rule.below else 1

    @property
    def has_timer(self) -> bool:
        return self.rule.timed is True and (self.rule.on_delay > 0 or self.rule.off_delay > 0)

    def delay(self, to_raise: bool) -> float:
        return self.rule.on_delay if to_raise else self.rule.off_delay

    def raised(self, device: str, time: float, row: Floats, step: int, waited: float) -> Change:
        rule = self.rule
        level = row[self.column]
        details = {name: row[column] for name, column in self.details.items()}
        causes = self.explainer.causes(row) if self.explainer else ()
        if not causes and self.signal:
            causes = (Cause(self.signal, finite(details.get("value", math.nan))),)
        words = {name: format_reading(value) for name, value in details.items()}
        for name, choices in rule.words.items():
            index = details.get(name, math.nan)
            words[name] = choices[int(index)] if 0 <= index < len(choices) else ""
        words["causes"] = "; ".join(map(str, causes))
        words["duration"] = format_duration(details.get("duration", waited))
        message = self._message(device, level, words)
        return Change(
            device, rule.name, self.signal, True, time, rule.priority, finite(level), causes, message, step
        )

    def at_peak(self, device: str, on: bool, time: float, peak: float, step: int = -1) -> Change:
        """Going off; or, for a rule that reports its peak, still on."""
        rule = self.rule
        level = self.sign * peak if rule.reports_peak else math.nan
        message = self._message(device, level, {}) if math.isfinite(level) else ""
        return Change(
            device, rule.name, self.signal, on, time, rule.priority, finite(level), (), message, step
        )

    def _message(self, device: str, level: float, words: dict[str, str]) -> str:
        lasted = words.get("duration") != format_duration(0)
        clause = self.rule.if_lasted if lasted and self.rule.if_lasted else ""
        message = self.rule.message
        message = message.replace(IF_LASTED, clause) if IF_LASTED in message else message + clause
        return Template(message).safe_substitute(
            words,
            device=device,
            signal=self.signal or self.rule.name,
            level=format_reading(level),
            limit=format_reading(self.limit),
        )


def conditions_of(rule: AlarmRule, chain: Chain) -> Iterator[Condition]:
    signals: Sequence[str | None] = rule.signals or [None]
    levels = chain.place_of(rule.reads, len(signals))
    limits = rule.limit if isinstance(rule.limit, list) else [rule.limit] * len(signals)
    details = {name: range(chain.width)[chain.place_of(where)] for name, where in rule.details.items()}
    if len(limits) != len(signals) or any(len(each) not in (1, len(signals)) for each in details.values()):
        raise ModelError(f'the parts of alarm "{rule.name}" differ in length')
    explainer = Explainer(rule.explanation, chain) if rule.explanation else None
    for j, (signal, limit) in enumerate(zip(signals, limits, strict=True)):
        own = {name: each[j % len(each)] for name, each in details.items()}
        yield Condition(rule, signal, limit, levels.start + j, own, explainer)
