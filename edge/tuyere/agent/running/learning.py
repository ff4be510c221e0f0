"""All that the runner of a model which learns baselines live does about them."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from tuyere.agent.dispatch import Dispatch
from tuyere.agent.plans import Plan
from tuyere.agent.running.baselines import Baselines, live_baselines
from tuyere.agent.running.handover import Handover
from tuyere.agent.running.suspects import SUSPECT_BASELINE, WHOLE_DEVICE, Suspects
from tuyere.alarms import Key
from tuyere.engine import Change, Result
from tuyere.engine.monitor import Monitor
from tuyere.engine.silence import STALE

LEARNS_IN_ALARM = "in alarm when a new model had to warm up on it"


class Learning:
    def __init__(self, plan: Plan, monitor: Monitor, dispatch: Dispatch) -> None:
        stages = [link.stage for link in monitor.pipeline.chain.links]
        blank = [(stage, stage.initial_state(None)) for stage in stages]
        found = [baseline for stage in stages if (baseline := stage.baseline("", blank))]
        self.signals = list(dict.fromkeys(name for baseline in found for name in baseline.signals))
        self._plan = plan
        self._monitor = monitor
        self._muted: list[Monitor] = []
        self._book = dispatch.book
        self._suspects = Suspects(plan, monitor, dispatch, max((it.warm_rows for it in found), default=0))
        self._baselines = Baselines(dispatch.database, plan, monitor, self._in_alarm, self._suspects.judge)
        self._handover = Handover(plan, monitor, dispatch)

    def _in_alarm(self, name: str) -> bool:
        keys = (key for key in self._book.of_device(name) if key.model == self._plan.name)
        alarms = (self._book.standing[key] for key in keys if key.name not in (STALE, SUSPECT_BASELINE))
        return any(alarm.on and not alarm.advisory for alarm in alarms)

    def start(self, resumed: set[Key]) -> set[Key]:
        """After the runner has resumed these alarms. Gives any more that it answers for."""
        self._handover.start(resumed)
        self.adopt()
        own = self._suspects.start(self._baselines.apply_to)
        for key in self._handover.held:
            baselines = live_baselines(self._monitor, self._monitor.index[key.device])
            if not key.signal and not all(any(baseline.figures()) for baseline in baselines):
                self._suspects.judge(key.device, {WHOLE_DEVICE: LEARNS_IN_ALARM})
        return own

    def adopt(self) -> None:
        self._baselines.give_to(self._plan, self._monitor)

    def share_with(self, plan: Plan, muted: Monitor) -> None:
        """A model that runs muted beside this one must judge by the same baselines."""
        self._muted = [muted]
        self._baselines.keep_all()
        self._baselines.give_to(plan, muted)

    def stop_sharing(self) -> None:
        self._muted = []

    def review(self, changes: Iterable[Change], result: Result | None) -> list[Change]:
        """The changes as they are to be reported."""
        return [self._raised(it) if it.on else it for it in self._handover.sift(changes, result)]

    def _raised(self, change: Change) -> Change:
        if change.name == STALE:
            return change
        device = self._monitor.index[change.device]
        self._baselines.look_soon(device)
        states = () if change.signal else self._monitor.pipeline.states(device)
        remarks = [remark for stage, state in states if (remark := stage.remark(change.device, state))]
        if not remarks or self._baselines.has_learnt(change.device):
            return change
        return replace(change, message=". ".join([change.message, *remarks]))

    def tick(self, elapsed: float, now: float, slow: bool) -> None:
        self._suspects.tick(elapsed, now, self._baselines.due)
        if slow:
            self._handover.release()

    def save_due(self, deadline: float) -> None:
        self._baselines.keep_due(deadline)

    def save_all(self) -> None:
        self._baselines.keep_all()
        self._suspects.save()

    def rebaseline(self, name: str, signals: Collection[str]) -> None:
        """With no signals, the device starts again like one never seen."""
        for monitor, device in self._places(name):
            if not signals:
                monitor.pipeline.rebaseline(device)
            for baseline in live_baselines(monitor, device):
                baseline.relearn(signals)
        self._baselines.renew(self._monitor.index[name], signals or self.signals)
        self._suspects.drop(name, signals)

    def forget(self, name: str) -> None:
        """Another device may come under its name."""
        for monitor, device in self._places(name):
            for stage, state in monitor.pipeline.states(device):
                state[:] = stage.initial_state(name)
        self._baselines.forget(self._monitor.index[name])
        self._suspects.drop(name)

    def _places(self, name: str) -> list[tuple[Monitor, int]]:
        return [(it, it.index[name]) for it in (self._monitor, *self._muted) if name in it.index]
