"""The runner whose conditions are alarms. Limits need no more than this, and models build on it."""

from collections import deque
from collections.abc import Iterable

from tuyere.agent.dispatch import Dispatch
from tuyere.agent.plans import Plan
from tuyere.agent.running.captures import Captures
from tuyere.agent.running.runner import Runner
from tuyere.alarms import Event, Key
from tuyere.engine import Change, Result
from tuyere.engine.monitor import Monitor


class AlarmRunner(Runner):
    def __init__(self, plan: Plan, monitor: Monitor, dispatch: Dispatch) -> None:
        super().__init__(plan, monitor, dispatch)
        self.captures = Captures(monitor, dispatch.journal)
        self.raised: deque[tuple[float, str]] = deque(maxlen=1000)  # time and device of its latest alarms

    def resume(self) -> set[Key]:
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
