"""One alarm for the signals of a device that went stale, or stuck, at the same moment.

The first to be raised stands for the others and names them. If it clears before them, they are raised anew.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from tuyere.engine import Cause, Change, Result
from tuyere.engine.monitor import Monitor
from tuyere.engine.silence import STALE
from tuyere.text import listed
from tuyere.times import format_duration

# The level of each is the seconds for which it has been so.
MESSAGES = {
    STALE: "{signals} have had no valid reading for {lasted}",
    "stuck": "{signals} are stuck, for {lasted}",
}
TOGETHER = 1.5  # periods
NAMED = 6


class Dropouts:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._conditions = monitor.pipeline.conditions
        self._together = TOGETHER * (monitor.model.timing.period or 1.0)
        self._groups: dict[tuple[str, str], dict[str, list[str]]] = {}  # by device and name; by first signal

    def sift(self, changes: Iterable[Change], result: Result | None) -> list[Change]:
        """The changes that the book should hear."""
        kept: list[Change] = []
        for change in changes:
            if change.name in MESSAGES and change.signal:
                self._take(change, change.signal, result, kept)
            else:
                kept.append(change)
        return kept

    def _take(self, change: Change, signal: str, result: Result | None, kept: list[Change]) -> None:
        if not change.on:
            self.switch(change.device, change.name, signal, False)
            kept.append(change)
            return
        own = self._groups.setdefault((change.device, change.name), {})
        first = next((first for first in own if result and self._began_with(change, first, result)), None)
        if first is None:
            own[signal] = []
            kept.append(change)
            return
        own[first].append(signal)
        signals = [first, *own[first]]
        message = MESSAGES[change.name].format(
            signals=listed(signals, NAMED), lasted=format_duration(change.score or 0)
        )
        told = replace(change, signal=first, causes=tuple(map(Cause, signals)), message=message, news=True)
        key = change.device, change.name, first
        for place, earlier in enumerate(kept):
            if earlier.on and (earlier.device, earlier.name, earlier.signal) == key:
                kept[place] = replace(earlier, causes=told.causes, message=message)
                return
        kept.append(told)

    def _began_with(self, change: Change, other: str, result: Result) -> bool:
        lasted = self._conditions.level(result.matrices.table[change.step], change.name, other)
        return abs(lasted - (change.score or 0)) <= self._together

    def switch(self, device: str, name: str, signal: str | None, on: bool) -> None:
        """An alarm stands from before a restart, or is over. The next rows then raise those it stood for."""
        if name not in MESSAGES or not signal:
            return
        own = self._groups.setdefault((device, name), {})
        if on:
            own.setdefault(signal, [])
            return
        for other in own.pop(signal, ()):
            self._monitor.switch(self._monitor.index[device], name, other, False)
        for others in own.values():
            if signal in others:
                others.remove(signal)
        if not own:
            del self._groups[device, name]
