"""The runner whose conditions are alarms. Limits need no more than this, and models build on it."""

from collections import deque
from collections.abc import Sequence

from tuyere.agent.plans import Plan
from tuyere.agent.running.captures import Captures
from tuyere.agent.running.runner import Runner, Shared
from tuyere.alarms import Event, Key
from tuyere.engine import Result


class AlarmRunner(Runner):
    def __init__(self, plan: Plan, shared: Shared) -> None:
        super().__init__(plan, shared)
        self.captures = Captures(self.monitor, shared.journal)
        self.raised: deque[tuple[float, str]] = deque(maxlen=1000)  # time and device of its latest alarms

    def resume(self) -> set[Key]:
        own = set()
        for key, alarm in self._book.standing.items():
            if alarm.on and key.model == self.plan.name:
                device = self.monitor.admit(key.device)
                if device is not None and self.monitor.switch(
                    device, key.name, key.signal, True, alarm.score
                ):
                    own.add(key)
        return own

    def tick(self, elapsed: float, now: float, sources_out: Sequence[int], slow: bool) -> None:
        for change in self.monitor.tick(elapsed, now, sources_out, slow, self._book.reports_silent):
            self._book.report(self.plan.name, change)

    def _report(self, result: Result) -> None:
        for change in result.changes:
            if alarm := self._book.report(self.plan.name, change):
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
            if key.model == self.plan.name and self.monitor.switch(
                self.monitor.index[name], key.name, key.signal, False
            ):
                self._book.act(key, Event.REMOVE, now)
        super().forget(name, now)
