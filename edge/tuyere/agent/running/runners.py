"""A runner for each kind of plan. It feeds the plan's monitor, acts on its conditions and keeps its state."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import repeat

from tuyere import quality
from tuyere.agent.dispatch import Dispatch
from tuyere.agent.plans import Plan
from tuyere.agent.running.captures import Captures
from tuyere.agent.running.checkpoints import Checkpoints
from tuyere.agent.running.notices import Notice, Notices
from tuyere.agent.settings import GATEWAY
from tuyere.alarms import Event, Key, State
from tuyere.block import Block
from tuyere.engine import Change, Result
from tuyere.engine.changes import finite
from tuyere.engine.clocks import Clocks
from tuyere.engine.monitor import Monitor, matches
from tuyere.sinks.sink import Value


class Runner(ABC):
    """A subclass says what its plan's conditions mean: alarms, or a state of the plant."""

    def __init__(self, plan: Plan, monitor: Monitor, dispatch: Dispatch) -> None:
        self.plan = plan
        self.monitor = monitor
        self.checkpoints = Checkpoints(dispatch.database, plan, monitor, list(dispatch.settings.sources))
        self.notices = Notices(plan, monitor, self._examine)
        self.latest: dict[str, Value] = {}  # each device's last prediction
        self._predicts = "value" in plan.model.outputs
        self._dispatch = dispatch
        self._book = dispatch.book

    def start(self, old: "Runner | None") -> set[Key]:
        """Take up what was kept, perhaps in place of an `old` one. Gives the alarms that it answers for."""
        if old:
            self.monitor.steps = old.monitor.steps
            self.monitor.history.tally[:] = old.monitor.history.tally
        self.checkpoints.restore()
        return self._resume()

    @abstractmethod
    def _resume(self) -> set[Key]:
        """Switch on the conditions that the book shows were on. Gives the alarms that it answers for."""

    @abstractmethod
    def _report(self, changes: Iterable[Change], result: Result | None) -> None:
        """Act on changes of its conditions. They come from a result, or else from the passing of time."""

    def _examine(self, device: int) -> list[Notice]:
        return []

    def tick(self, elapsed: float, now: float, sources_out: Sequence[int], slow: bool) -> None:
        """`slow` is set every few seconds, for what need not be prompt."""
        self._report(self.monitor.tick(elapsed, now, sources_out, slow, self._book.reports_silent), None)

    def run(self, block: Block, clocks: Clocks, source: int) -> None:
        for result in self.monitor.run(block, clocks, source):
            if result.changes:
                self._report(result.changes, result)
                self.checkpoints.keep_changed(result)
            if self._predicts and len(result.steps):
                self._publish(result)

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

    def needed(self, full: bool) -> set[str]:
        """The devices that must keep their places."""
        return self.monitor.needed(full)

    def forget(self, name: str, now: float) -> None:
        """Stop expecting one of its devices, which has been taken out of service."""
        self.monitor.forget(self.monitor.index[name])
        self.checkpoints.forget(name)
        self.latest.pop(name, None)


class StateRunner(Runner):
    """Its condition is a state of the plant, such as cleaning, which suppresses alarms while it holds."""

    def __init__(self, plan: Plan, monitor: Monitor, dispatch: Dispatch) -> None:
        super().__init__(plan, monitor, dispatch)
        self.name = plan.model.alarms[0].name
        self._settings = dispatch.settings.suppress[self.name]
        self._holds_for: set[str] = set()  # the devices that are in it

    def _resume(self) -> set[Key]:
        """A state that was suppressing goes on until its signals or their silence end it."""
        for key, alarm in self._book.standing.items():
            if alarm.state == State.SUPPRESSED and alarm.by == self.name:
                name = self._settings.of or key.device
                device = self.monitor.admit(name)
                if device is not None:
                    self.monitor.switch(device, self.name, None, True)
                    self._holds_for.add(name)
        return set()

    def suppresses(self, key: Key) -> bool:
        settings = self._settings
        return (
            (settings.of or key.device) in self._holds_for
            and matches(key.device, settings.devices)
            and (matches(key.name, settings.alarms) if settings.alarms else key.model != GATEWAY)
        )

    def tick(self, elapsed: float, now: float, sources_out: Sequence[int], slow: bool) -> None:
        """A source that is out is no excuse: a state that cannot be heard is unknown."""
        super().tick(elapsed, now, (), slow)

    def _report(self, changes: Iterable[Change], result: Result | None) -> None:
        for change in changes:
            if change.on:
                self._holds_for.add(change.device)
            else:
                self._holds_for.discard(change.device)
            self._book.review_suppression(change.time, None if self._settings.of else change.device)

    def needed(self, full: bool) -> set[str]:
        return super().needed(full) | self._holds_for


class AlarmRunner(Runner):
    """Its conditions are alarms. Limits need no more than this."""

    def __init__(self, plan: Plan, monitor: Monitor, dispatch: Dispatch) -> None:
        super().__init__(plan, monitor, dispatch)
        self.captures = Captures(monitor, dispatch.journal)
        self.raised: deque[tuple[float, str]] = deque(maxlen=1000)  # time and device of its latest alarms

    def _resume(self) -> set[Key]:
        return {
            key
            for key, alarm in self._book.standing.items()
            if alarm.on and self._switch(key, True, alarm.score)
        }

    def _switch(self, key: Key, on: bool, level: float | None = None) -> bool:
        """False if the alarm's condition is not one of its own."""
        device = self.monitor.admit(key.device) if key.model == self.plan.name else None
        return device is not None and self.monitor.switch(device, key.name, key.signal, on, level)

    def _report(self, changes: Iterable[Change], result: Result | None) -> None:
        for change in changes:
            alarm = self._book.report(self.plan.name, change)
            if alarm and result:
                self.captures.begin(alarm.occurrence, result, change.step)
                self.raised.append((change.time, change.device))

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
        super().forget(name, now)
