"""Two models on the same readings, of which one is muted: a shadow, or a probation.

Two alarms are the same event if they are on one device and close in time; the rest are the difference that
is reported. A new model is at fault if it throws, floods, can use no rows, or is nearly always in alarm,
each judged against what the old one does with the same readings.
"""

import time
from collections import deque
from collections.abc import Sequence
from itertools import takewhile

from tuyere import quality
from tuyere.agent.plans import Plan
from tuyere.agent.running.runners import AlarmRunner
from tuyere.agent.updates.orders import Difference
from tuyere.block import Block
from tuyere.engine.clocks import Clocks
from tuyere.engine.monitor import Monitor
from tuyere.engine.state import with_length
from tuyere.times import format_duration

SAME_EVENT_SECONDS = 60.0  # alarms on one device match if they are within this,
SAME_EVENT_PERIODS = 10  # or within this
MAX_UNMATCHED = 1000
FLOOD = 10  # ISA-18.2's: more than 10 alarms in 10 minutes
FLOOD_SECONDS = 600.0
TIMES_THE_OLD = 3  # in an upset the old model floods too, and the new one is not to blame
LEAST_ROWS = 100
LEAST_SECONDS = 60.0
FIRST_ROWS = 3  # of each device, which a model may need before it can use one

Raised = tuple[float, str]  # an alarm's time and device


class Side:
    """Takes a runner's place in a feed. As it is, it is muted: it publishes nothing and keeps nothing."""

    def __init__(self, plan: Plan, monitor: Monitor) -> None:
        self.plan = plan
        self.monitor = monitor
        self.failure: str | None = None
        self.guarded = True  # what its model throws is kept, and ends only that model
        self.usable = 0  # steps that had the model's inputs
        self._written = monitor.history.written.copy()
        self._raised: list[Raised] = []

    def count_usable(self) -> None:
        """Each device's steps since the last count are judged by the last of them."""
        history = self.monitor.history
        fresh = history.written - with_length(self._written, len(history.written))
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
        for result in self.monitor.run(block, clocks, source):
            self._raised += [(change.time, change.device) for change in result.changes if change.is_announced]

    def tick(self, elapsed: float, sources_out: Sequence[int]) -> list[Raised]:
        """The alarms that readings raised since the last tick."""
        list(self.monitor.tick(elapsed, time.time(), sources_out))  # so that its conditions expire
        raised, self._raised = self._raised, []
        return raised


class LiveSide(Side):
    """The one that is heard, through its runner."""

    def __init__(self, runner: AlarmRunner) -> None:
        super().__init__(runner.plan, runner.monitor)
        self.guarded = False
        self._runner = runner
        self._last = runner.raised[-1] if runner.raised else None

    def _run(self, block: Block, clocks: Clocks, source: int) -> None:
        self._runner.run(block, clocks, source)

    def tick(self, elapsed: float, sources_out: Sequence[int]) -> list[Raised]:
        fresh = list(takewhile(lambda alarm: alarm is not self._last, reversed(self._runner.raised)))
        self._last = fresh[0] if fresh else self._last
        return fresh[::-1]


class Scorecard:
    """The alarms of one side in one comparison."""

    def __init__(self) -> None:
        self.total = 0
        self.unmatched: deque[Raised] = deque(maxlen=MAX_UNMATCHED)
        self.recent: deque[tuple[float, int]] = deque()  # when, and how many, in the last FLOOD_SECONDS
        self.rows_in_alarm = 0  # weighted by the share of devices in alarm


class Comparison:
    """Its clock runs only once readings have come, so that a model which saw none proves nothing."""

    def __init__(self, old: Side, new: Side) -> None:
        self.old = old
        self.new = new
        new.guarded = True
        self.seconds = 0.0
        self.rows = 0
        self._steps = old.monitor.steps
        self._tolerance = max(SAME_EVENT_SECONDS, SAME_EVENT_PERIODS * (old.plan.model.timing.period or 0))
        self._cards = Scorecard(), Scorecard()
        self._both = 0

    def tick(self, elapsed: float, sources_out: Sequence[int]) -> None:
        fresh = self.old.monitor.steps - self._steps
        self._steps += fresh
        self.rows += fresh
        self.old.count_usable()
        self.new.count_usable()
        if self.old.usable or self.new.usable:
            self.seconds += elapsed
        old, new = self._cards
        for side, own, other in ((self.old, old, new), (self.new, new, old)):
            raised = side.tick(elapsed, sources_out)
            for alarm in raised:
                self._match(alarm, own, other)
            own.total += len(raised)
            if raised:
                own.recent.append((self.seconds, len(raised)))
            while own.recent and own.recent[0][0] < self.seconds - FLOOD_SECONDS:
                own.recent.popleft()
            in_alarm = side.monitor.pipeline.conditions.count_devices_in_alarm()
            own.rows_in_alarm += fresh * in_alarm // max(1, len(side.monitor.index))

    def _match(self, alarm: Raised, own: Scorecard, other: Scorecard) -> None:
        raised, device = alarm
        for when, where in other.unmatched:
            if where == device and abs(when - raised) <= self._tolerance:
                other.unmatched.remove((when, where))
                self._both += 1
                return
        own.unmatched.append(alarm)

    def difference(self) -> Difference:
        only_old, only_new = (card.total - self._both for card in self._cards)
        return Difference(
            seconds=round(self.seconds), rows=self.rows, both=self._both, only_old=only_old, only_new=only_new
        )

    def fault(self, ending: bool) -> str | None:
        """Why the new model must go, if it must."""
        if self.new.failure:
            return self.new.failure
        old, new = (sum(count for _, count in card.recent) for card in self._cards)
        if new > max(FLOOD, TIMES_THE_OLD * old):
            span = format_duration(min(self.seconds, FLOOD_SECONDS))
            return f"it flooded: {new} alarms in {span}, where the old model gave {old}"
        patience = max(LEAST_SECONDS, *(signal.hold for signal in self.new.plan.model.inputs))
        usable = self.old.usable
        had_its_chance = self.seconds > patience and usable > FIRST_ROWS * len(self.old.monitor.index)
        if had_its_chance and not self.new.usable:
            return f"it could use none of {usable} rows that the old model did; check its inputs' names"
        if self.rows >= LEAST_ROWS and (ending or self.seconds > LEAST_SECONDS):
            old_share, new_share = (card.rows_in_alarm / self.rows for card in self._cards)
            if new_share > 0.5 and old_share < 0.1:
                return f"it was in alarm for {new_share:.0%} of rows, and the old model for {old_share:.0%}"
        return None
