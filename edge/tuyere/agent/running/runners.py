"""A runner for each kind of plan. It feeds the plan's monitor, acts on its conditions and keeps its state."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import ClassVar

import numpy as np

from tuyere import quality
from tuyere.agent.dispatch import Dispatch
from tuyere.agent.plans import Plan
from tuyere.agent.running.captures import Captures
from tuyere.agent.running.checkpoints import Checkpoints
from tuyere.agent.running.delays import Delays
from tuyere.agent.running.notices import Notice, Notices
from tuyere.agent.running.stale import StaleAlarms
from tuyere.alarms import Event, Key
from tuyere.block import Block
from tuyere.engine import Change, Result
from tuyere.engine.aligner import Aligner
from tuyere.engine.clocks import Clocks
from tuyere.engine.explaining import finite
from tuyere.engine.monitor import Monitor
from tuyere.sinks.sink import Value


class Runner(ABC):
    """A subclass says what its plan's conditions mean: alarms, or a state of the plant."""

    aligner: ClassVar[type[Aligner] | None] = None  # else its model's timing says which

    def __init__(self, plan: Plan, monitor: Monitor, dispatch: Dispatch) -> None:
        self.plan = plan
        self.monitor = monitor
        self.checkpoints = Checkpoints(dispatch.database, plan, monitor, list(dispatch.settings.sources))
        self.delays = Delays(dispatch.database, plan, monitor, self.checkpoints)
        self.notices = Notices(plan, monitor, self._examine)
        self.latest: dict[str, Value] = {}  # each device's last prediction
        self._retimed = monitor.pipeline.conditions.retimed
        self._predicts = "value" in plan.model.outputs
        self._dispatch = dispatch
        self._book = dispatch.book

    def start(self, old: "Runner | None") -> set[Key]:
        """Take up what was kept, perhaps in place of an `old` one. Gives the alarms that it answers for."""
        if old:
            self.monitor.steps = old.monitor.steps
            self.monitor.history.tally[:] = old.monitor.history.tally
        self.checkpoints.restore()
        resumed = self._resume()
        self.delays.restore(Clocks(time.time(), time.monotonic()))
        return resumed

    @abstractmethod
    def _resume(self) -> set[Key]:
        """Switch on the conditions that the book shows were on. Gives the alarms that it answers for."""

    @abstractmethod
    def _report(self, changes: Iterable[Change], result: Result | None) -> None:
        """Act on changes of its conditions. They come from a result, or else from the passing of time."""

    def _examine(self, device: int) -> list[Notice]:
        return []

    def suppressor(self, key: Key) -> str | None:
        """The name of its plant state, if it has one that now covers this alarm."""
        return None

    def tick(self, elapsed: float, now: float, sources_out: Sequence[int], slow: bool) -> None:
        """`slow` is set every few seconds, for what need not be prompt."""
        self._report(self.monitor.tick(elapsed, now, sources_out, slow, self._book.reports_silent), None)

    def run(self, block: Block, clocks: Clocks, source: int) -> None:
        for result in self.monitor.run(block, clocks, source):
            self._take(result, clocks, source)

    def _take(self, result: Result, clocks: Clocks, source: int) -> None:
        if result.changes:
            self._report(result.changes, result)
            self.checkpoints.keep_changed(result)
        if self._retimed:
            self.delays.keep_changed(clocks)
        if self._predicts and len(result.steps):
            self._publish(result)

    def run_out(self, clocks: Clocks, deaf: Sequence[int]) -> None:
        """Lets delays run out, but not on the `deaf` sources, whose readings may have ended them."""
        conditions = self.monitor.pipeline.conditions
        if conditions.timed:
            held_back = np.isin(self.monitor.source, deaf) if deaf else False
            self._report(conditions.run_out(clocks.steady, held_back), None)
            self.delays.keep_changed(clocks)
        self.delays.keep_waiting(clocks)

    def _publish(self, result: Result) -> None:
        model = self.plan.model
        pipeline = self.monitor.pipeline
        numbers = [
            map(finite, pipeline.output(result, name).tolist()) if name in model.outputs else repeat(None)
            for name in ("value", "low", "high")
        ]
        devices = map(pipeline.devices.__getitem__, result.steps.device.tolist())
        qualities = map(quality.NAMES.__getitem__, result.steps.quality.tolist())
        names = repeat(self.plan.name), repeat(model.target or "value")
        values = list(map(Value, devices, *names, result.steps.time.tolist(), *numbers, qualities))
        self.latest.update((value.device, value) for value in values)
        self._dispatch.publish(values)

    def save_due(self, elapsed: float, deadline: float) -> None:
        """Write what is due, until the steady clock's `deadline`."""
        self.checkpoints.tick(elapsed, deadline)

    def save_all(self) -> None:
        self.checkpoints.keep_all()
        self.delays.keep_waiting(Clocks(time.time(), time.monotonic()), all_of_them=True)

    def expect(self, name: str, source: int = 0, patience: float = 0.0) -> None:
        """From now on its silence is an alarm, however little it has sent."""
        monitor = self.monitor
        device = monitor.admit(name, source)
        if (
            device is not None
            and monitor.model.timing.silence is not None
            and not monitor.silence.expected[device]
        ):
            monitor.silence.expect(device, patience)
            self.checkpoints.keep(device)

    def needed(self, full: bool) -> set[str]:
        """The devices that must keep their places."""
        return self.monitor.needed(full)

    def forget(self, name: str, now: float) -> None:
        """Stop expecting one of its devices, which has been taken out of service."""
        self.monitor.forget(self.monitor.index[name])
        self.erase(name)

    def erase(self, name: str) -> None:
        """All that is kept of a device which has left."""
        self.checkpoints.forget(name)
        self.delays.forget(name)
        self.latest.pop(name, None)


class AlarmRunner(Runner):
    """Its conditions are alarms."""

    def __init__(self, plan: Plan, monitor: Monitor, dispatch: Dispatch) -> None:
        super().__init__(plan, monitor, dispatch)
        self.captures = Captures(monitor, dispatch.journal)
        self.raised: deque[tuple[float, str]] = deque(maxlen=1000)  # time and device of its latest alarms
        self.stale = StaleAlarms(plan, monitor, dispatch)

    def _resume(self) -> set[Key]:
        levels = {key: alarm.score for key, alarm in self._book.standing.items() if alarm.on}
        levels |= dict.fromkeys(self._dispatch.floods.folded())
        return {key for key, level in levels.items() if self._switch(key, True, level)}

    def tick(self, elapsed: float, now: float, sources_out: Sequence[int], slow: bool) -> None:
        super().tick(elapsed, now, sources_out, slow)
        self.stale.review()

    def _switch(self, key: Key, on: bool, level: float | None = None) -> bool:
        """False if the alarm's condition is not one of its own."""
        device = self.monitor.admit(key.device) if key.model == self.plan.name else None
        if device is None or not self.monitor.switch(device, key.name, key.signal, on, level):
            return False
        if on:
            self.stale.dropouts.resume(key, self._book.standing.get(key))
        else:
            self.stale.dropouts.end(key)
        return True

    def _report(self, changes: Iterable[Change], result: Result | None) -> None:
        for change in self.stale.sift(changes, result):
            alarm = self._book.report(self.plan.name, change)
            if alarm and result:
                self.captures.begin(alarm.occurrence, result, change.step)
                self.raised.append((change.time, change.device))
            elif alarm and not alarm.key.is_silence:
                self.captures.begin_now(alarm.occurrence, self.monitor.index[change.device])

    def save_due(self, elapsed: float, deadline: float) -> None:
        self.captures.tick(deadline)
        super().save_due(elapsed, deadline)

    def save_all(self) -> None:
        self.captures.settle()
        super().save_all()

    def needed(self, full: bool) -> set[str]:
        return super().needed(full) | self.captures.devices

    def forget(self, name: str, now: float) -> None:
        for key in self._book.of_device(name):
            if self._switch(key, False):
                self._book.act(key, Event.REMOVE, now)
        for key in self._dispatch.floods.folded(name):
            if self._switch(key, False):
                self._dispatch.floods.unfold(key)
        self.monitor.pipeline.admit(name, self.monitor.index[name])  # if it comes back, it is as new
        super().forget(name, now)
