"""The runner of a plant state, such as cleaning, which suppresses alarms while it holds."""

from collections.abc import Iterable, Sequence

from tuyere.agent.dispatch import Dispatch
from tuyere.agent.plans.plan import StatePlan
from tuyere.agent.running.runner import Runner
from tuyere.agent.settings import GATEWAY
from tuyere.alarms import Key, State
from tuyere.engine import Change, Result
from tuyere.engine.monitor import Monitor, matches


class StateRunner(Runner):
    def __init__(self, plan: StatePlan, monitor: Monitor, dispatch: Dispatch) -> None:
        super().__init__(plan, monitor, dispatch)
        self.name = plan.model.alarms[0].name
        self._settings = plan.suppression
        self._holds_for: set[str] = set()  # the devices that are in it

    def resume(self) -> set[Key]:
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
