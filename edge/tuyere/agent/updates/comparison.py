"""Two models on the same readings, of which only one is heard: a shadow, or a probation."""

import time
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from itertools import takewhile

import numpy as np

from tuyere import quality
from tuyere.agent.plans import Plan
from tuyere.agent.running.runner import Runner
from tuyere.agent.updates.orders import Difference
from tuyere.alarms import AlarmBook, Key
from tuyere.block import Block
from tuyere.engine import Change
from tuyere.engine.aligner import Clocks
from tuyere.engine.monitor import Monitor
from tuyere.times import format_duration

OLD, NEW = 0, 1
SAME_EVENT = 60.0, 10  # alarms on one device match if within so many seconds, or so many periods
MAX_UNMATCHED = 1000
FLOOD, FLOOD_SECONDS = 10, 600.0  # ISA-18.2's: more than 10 alarms in 10 minutes
TIMES_THE_OLD = 3  # in an upset the old model floods too, and the new one is not to blame
LEAST_ROWS = 100
LEAST_SECONDS = 60.0
FIRST_ROWS = 3  # of each device, which a model may need before it can use one


class Side:
    """Takes a runner's place in a feed. What its model throws is kept, and ends only that model."""

    def __init__(self, plan: Plan, monitor: Monitor) -> None:
        self.plan, self.monitor = plan, monitor
        self.failure: str | None = None
        self.guarded = False
        self.usable = 0  # steps that had the model's inputs
        self._written = monitor.history.written.copy()

    def count_usable(self) -> None:
        """Each device's steps since the last count are judged by the last of them."""
        history = self.monitor.history
        fresh = history.written - np.pad(self._written, (0, len(history.written) - len(self._written)))
        self.usable += int(fresh[(fresh > 0) & (history.quality < quality.MISSING)].sum())
        self._written = history.written.copy()

    def run(self, block: Block, clocks: Clocks, source: int) -> None:
        try:
            if not self.failure:
                self._run(block, clocks, source)
        except Exception as error:
            if not self.guarded:
                raise
            self.failure = f"it failed on live readings: {type(error).__name__}: {error}"[:300]

    def _run(self, block: Block, clocks: Clocks, source: int) -> None:
        raise NotImplementedError

    def tick(self, elapsed: float, sources_out: Sequence[int]) -> list[tuple[float, str]]:
        """The time and device of each alarm since the last tick."""
        raise NotImplementedError

    def alarmed(self) -> set[str]:
        raise NotImplementedError


def _standing(book: AlarmBook, model: str) -> set[Key]:
    """Without those of silence, which is no model's doing."""
    return {
        k for k, alarm in book.standing.items() if alarm.on and k.model == model and k[2:] != ("stale", None)
    }


class Heard(Side):
    def __init__(self, runner: Runner, book: AlarmBook) -> None:
        super().__init__(runner.plan, runner.monitor)
        self._runner, self._book = runner, book
        self._last = runner.raised[-1] if runner.raised else None

    def _run(self, block: Block, clocks: Clocks, source: int) -> None:
        self._runner.run(block, clocks, source)

    def tick(self, elapsed: float, sources_out: Sequence[int]) -> list[tuple[float, str]]:
        fresh = list(takewhile(lambda alarm: alarm is not self._last, reversed(self._runner.raised)))
        self._last = fresh[0] if fresh else self._last
        return fresh[::-1]

    def alarmed(self) -> set[str]:
        return {key.device for key in _standing(self._book, self.plan.name)}


class Silent(Side):
    """It publishes nothing and keeps nothing. With `book`, it takes over the conditions that stand there."""

    def __init__(self, plan: Plan, monitor: Monitor, book: AlarmBook | None = None) -> None:
        super().__init__(plan, monitor)
        self.guarded = True
        self._on = _standing(book, plan.name) if book else set()
        self._raised: list[tuple[float, str]] = []

    def _run(self, block: Block, clocks: Clocks, source: int) -> None:
        for result in self.monitor.run(block, clocks, source):
            self._note(result.changes)

    def _note(self, changes: Iterable[Change]) -> None:
        for change in changes:
            key = Key(change.device, self.plan.name, change.name, change.signal)
            if not change.on:
                self._on.discard(key)
            elif change.step >= 0 and key not in self._on:
                self._on.add(key)
                self._raised.append((change.time, change.device))

    def tick(self, elapsed: float, sources_out: Sequence[int]) -> list[tuple[float, str]]:
        self._note(self.monitor.tick(elapsed, time.time(), sources_out, False))
        raised, self._raised = self._raised, []
        return raised

    def alarmed(self) -> set[str]:
        return {key.device for key in self._on}


class Trial:
    """Its clock runs only once readings have come, so that a model which saw none proves nothing."""

    def __init__(self, old: Side, new: Side) -> None:
        self.sides = self.old, self.new = old, new
        new.guarded = True
        self.seconds = 0.0
        self._steps_before, self._steps = old.monitor.steps, old.monitor.steps
        self._tolerance = max(SAME_EVENT[0], SAME_EVENT[1] * (old.plan.model.timing.period or 0))
        self._totals, self._both = [0, 0], 0
        self._unmatched: list[deque[tuple[float, str]]] = [deque(maxlen=MAX_UNMATCHED) for _ in self.sides]
        self._lately: list[deque[tuple[float, int]]] = [deque() for _ in self.sides]
        self._in_alarm: Counter[int] = Counter()  # rows, weighted by the share of devices in alarm

    @property
    def rows(self) -> int:
        return self._steps - self._steps_before

    def tick(self, elapsed: float, sources_out: Sequence[int]) -> None:
        fresh, self._steps = self.old.monitor.steps - self._steps, self.old.monitor.steps
        for side in self.sides:
            side.count_usable()
        self.seconds += elapsed if self.old.usable or self.new.usable else 0
        for number, side in enumerate(self.sides):
            raised, lately = side.tick(elapsed, sources_out), self._lately[number]
            for alarm in raised:
                self._match(number, *alarm)
            if raised:
                lately.append((self.seconds, len(raised)))
            while lately and lately[0][0] < self.seconds - FLOOD_SECONDS:
                lately.popleft()
            self._in_alarm[number] += fresh * len(side.alarmed()) // max(1, len(side.monitor.index))

    def _match(self, number: int, when: float, device: str) -> None:
        self._totals[number] += 1
        others = self._unmatched[1 - number]
        twin = next(
            (each for each in others if each[1] == device and abs(each[0] - when) <= self._tolerance), None
        )
        if twin:
            others.remove(twin)
            self._both += 1
        else:
            self._unmatched[number].append((when, device))

    def difference(self) -> Difference:
        only_old, only_new = (total - self._both for total in self._totals)
        return Difference(
            seconds=round(self.seconds), rows=self.rows, both=self._both, only_old=only_old, only_new=only_new
        )

    def fault(self, ending: bool) -> str | None:
        """Why the new model must go, if it must."""
        if self.new.failure:
            return self.new.failure
        old, new = (sum(count for _, count in lately) for lately in self._lately)
        if new > max(FLOOD, TIMES_THE_OLD * old):
            span = format_duration(min(self.seconds, FLOOD_SECONDS))
            return f"it flooded: {new} alarms in {span}, where the old model gave {old}"
        patience = max(LEAST_SECONDS, *(signal.hold for signal in self.new.plan.model.inputs))
        tried = self.seconds > patience and self.old.usable > FIRST_ROWS * len(self.old.monitor.index)
        if tried and not self.new.usable:
            return (
                f"it could use none of {self.old.usable} rows that the old model did; check its inputs' names"
            )
        if self.rows >= LEAST_ROWS and (ending or self.seconds > LEAST_SECONDS):
            old_share, new_share = (self._in_alarm[number] / self.rows for number in (OLD, NEW))
            if new_share > 0.5 and old_share < 0.1:
                return f"it was in alarm for {new_share:.0%} of rows, and the old model for {old_share:.0%}"
        return None
