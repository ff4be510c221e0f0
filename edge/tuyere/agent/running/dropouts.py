"""One alarm for the signals of a device that went stale, or stuck, at the same moment.

The first to be raised stands for the others, and names those that are still out. If it clears before them,
they are raised anew.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from tuyere.alarms import Alarm, Key
from tuyere.engine import Cause, Change, Result
from tuyere.engine.monitor import Monitor
from tuyere.engine.silence import STALE
from tuyere.text import listed
from tuyere.times import format_duration

# Of one signal, and of several. The level of each condition is the seconds for which it has been so.
MESSAGES = {
    STALE: ("{} has had no valid reading for {}", "{} have had no valid reading for {}"),
    "stuck": ("{} is stuck, for {}", "{} are stuck, for {}"),
}
TOGETHER = 1.5  # periods
NAMED = 6


@dataclass(eq=False)
class Dropout:
    first: str
    causes: dict[str, Cause]  # by signal, beginning with the first
    lasted: float

    def told_by(self, change: Change) -> Change:
        message = MESSAGES[change.name][len(self.causes) > 1]
        return replace(
            change,
            signal=self.first,
            on=True,
            score=self.lasted,
            causes=tuple(self.causes.values()),
            message=message.format(listed(self.causes, NAMED), format_duration(self.lasted)),
        )


class Dropouts:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._conditions = monitor.pipeline.conditions
        self._together = TOGETHER * (monitor.model.timing.period or 1.0)
        self._standing: dict[tuple[str, str], list[Dropout]] = {}  # by device and name

    def sift(self, changes: Iterable[Change], result: Result | None) -> list[Change]:
        """The changes that the book should hear.

        The conditions already are as the last of these changes left them, so none is switched until then.
        """
        kept: list[Change] = []
        raised_at: dict[Dropout, int] = {}  # places in `kept`
        news: dict[Dropout, Change] = {}
        uncovered: set[tuple[str, str, str]] = (
            set()
        )  # conditions that are on, with no alarm to stand for them
        for change in changes:
            signal = change.signal
            if change.name not in MESSAGES or not signal:
                kept.append(change)
            elif not change.on:
                kept.append(change)
                dropout = self._leave(change.device, change.name, signal)
                uncovered.discard((change.device, change.name, signal))
                if dropout and dropout.first == signal:
                    uncovered.update((change.device, change.name, other) for other in dropout.causes)
                    news.pop(dropout, None)
                elif dropout:
                    dropout.lasted = max(dropout.lasted, self._lasted(dropout, change, result))
                    news[dropout] = change
            else:
                dropout = self._join(change, signal, result)
                if dropout.first == signal:
                    raised_at[dropout] = len(kept)
                    kept.append(change)
                elif dropout in raised_at:
                    kept[raised_at[dropout]] = dropout.told_by(kept[raised_at[dropout]])
                else:
                    news[dropout] = change
        for condition in uncovered:
            self._switch(*condition, on=False)
        return kept + [replace(dropout.told_by(change), news=True) for dropout, change in news.items()]

    def resume(self, key: Key, alarm: Alarm | None) -> None:
        """An alarm stands from before a restart or another model, and so do the conditions that it names."""
        if key.name not in MESSAGES or not key.signal:
            return
        dropout = Dropout(key.signal, {key.signal: Cause(key.signal)}, alarm.score or 0.0 if alarm else 0.0)
        for cause in alarm.causes if alarm else ():
            if cause.signal == key.signal or self._switch(key.device, key.name, cause.signal, on=True):
                dropout.causes[cause.signal] = cause
        self._standing.setdefault((key.device, key.name), []).append(dropout)

    def end(self, key: Key) -> None:
        """An alarm was ended from outside. The next rows raise those that it stood for."""
        dropout = self._leave(key.device, key.name, key.signal or "")
        for other in dropout.causes if dropout and dropout.first == key.signal else ():
            self._switch(key.device, key.name, other, on=False)

    def _join(self, change: Change, signal: str, result: Result | None) -> Dropout:
        """The dropout that began when this signal's did, or else a new one."""
        standing = self._standing.setdefault((change.device, change.name), [])
        lasted = change.score or 0.0
        for dropout in standing:
            if (
                signal in dropout.causes
                or abs(self._lasted(dropout, change, result) - lasted) <= self._together
            ):
                break
        else:
            standing.append(dropout := Dropout(signal, {}, lasted))
        dropout.causes[signal] = change.causes[0] if change.causes else Cause(signal)
        dropout.lasted = max(dropout.lasted, lasted)
        return dropout

    def _leave(self, device: str, name: str, signal: str) -> Dropout | None:
        """Gives the dropout that the signal was in, which is over if it was the first."""
        standing = self._standing.get((device, name), [])
        dropout = next((each for each in standing if signal in each.causes), None)
        if dropout:
            del dropout.causes[signal]
            if dropout.first == signal:
                standing.remove(dropout)
            if not standing:
                del self._standing[device, name]
        return dropout

    def _lasted(self, dropout: Dropout, change: Change, result: Result | None) -> float:
        """At the step of this change; NaN if that is not known."""
        if not result:
            return math.nan
        return self._conditions.level(result.matrices.table[change.step], change.name, dropout.first)

    def _switch(self, device: str, name: str, signal: str, on: bool) -> bool:
        return self._monitor.switch(self._monitor.index[device], name, signal, on)
