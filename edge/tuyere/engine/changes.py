"""One alarm condition of a model, and what is said when it comes on or goes off."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from string import Template

from msgspec import Struct
from msgspec.structs import replace

from tuyere.block import Floats
from tuyere.engine.explaining import Cause, Explainer, finite, format_reading
from tuyere.errors import ModelError
from tuyere.model.schema import AlarmRule, Priority
from tuyere.stages import Chain
from tuyere.times import format_duration

IF_LASTED = "${if_lasted}"  # where a message takes its rule's clause of that name, if not at its end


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
    news: bool = False  # it was on already
    renews: bool = False  # and is to be announced again
    advisory: bool = False  # it does not put its device in alarm

    @property
    def is_announced(self) -> bool:
        return self.on and (self.renews or not self.news)


@dataclass(frozen=True, slots=True)
class Condition:
    rule: AlarmRule
    signal: str | None
    limit: float
    column: int  # of its level, in the table of the model's matrices
    place: int  # among those of its rule; -1 if it is about the whole device
    edition: int  # a column, or -1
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

    def raised(self, device: str, time: float, row: Floats, step: int, waited: float | None) -> Change:
        """Without the time `waited`, it does not say how long the condition has held."""
        rule = self.rule
        level = row[self.column]
        details = {name: row[column] for name, column in self.details.items()}
        causes, why = self.explainer.explain(row, self.place) if self.explainer else ((), "")
        if not causes and self.signal:
            causes = (Cause(self.signal, finite(details.get("value", math.nan))),)
        words = {name: format_reading(value) for name, value in details.items()}
        for name, choices in rule.words.items():
            index = details.get(name, math.nan)
            words[name] = choices[int(index)] if 0 <= index < len(choices) else ""
        words["causes"] = why or "; ".join(map(str, causes))
        words["duration"] = format_duration(0 if waited is None else details.get("duration", waited))
        message = self._message(device, level, words)
        change = Change(
            device, rule.name, self.signal, True, time, rule.priority, finite(level), causes, message
        )
        return replace(change, step=step, advisory=rule.advisory is True)

    def news(self, device: str, time: float, row: Floats, step: int) -> Change | None:
        """None if no signal is named any more, as while it waits to clear."""
        if self.explainer and not self.explainer.explain(row, self.place)[0]:
            return None
        return replace(self.raised(device, time, row, step, None), news=True, renews=self.rule.renews is True)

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
    editions = range(chain.width)[chain.place_of(rule.edition)] if rule.edition else [-1]
    sizes = {len(each) for each in (editions, *details.values())}
    if len(limits) != len(signals) or sizes - {1, len(signals)}:
        raise ModelError(f'the parts of alarm "{rule.name}" differ in length')
    explainer = Explainer(rule.explanation, chain) if rule.explanation else None
    for j, (signal, limit) in enumerate(zip(signals, limits, strict=True)):
        own = {name: each[j % len(each)] for name, each in details.items()}
        place = j if rule.signals else -1
        yield Condition(
            rule, signal, limit, levels.start + j, place, editions[j % len(editions)], own, explainer
        )
