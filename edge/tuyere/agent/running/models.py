"""The runners of trained models."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from tuyere.agent.dispatch import Dispatch
from tuyere.agent.plans import Plan, stage_classes
from tuyere.agent.running.learning import Learning
from tuyere.agent.running.notices import Notice
from tuyere.agent.running.runners import AlarmRunner, Runner
from tuyere.agent.running.suspects import SUSPECT_BASELINE
from tuyere.alarms import Key
from tuyere.engine import Change, Result, mismatch
from tuyere.engine.monitor import Monitor
from tuyere.stages.recommender.ranker import Ranker
from tuyere.times import SECONDS

MANY_ALARMS_A_DAY = 10
TOO_OFTEN = "alarms far more often than training promised; take a new baseline, or train on recent data"


class ModelRunner(AlarmRunner):
    """What it can do follows from its model's outputs and stages."""

    def __init__(self, plan: Plan, monitor: Monitor, dispatch: Dispatch) -> None:
        super().__init__(plan, monitor, dispatch)
        stages = stage_classes(plan.model)
        unlike_a_detector = any(stage.classifies or stage.advises for stage in stages)
        self.has_baseline = "score" in plan.model.outputs and not unlike_a_detector
        self.takes_lab_results = any(stage.takes_lab_results for stage in stages)
        learns = any(stage.learns_baselines for stage in stages)
        self.learning = Learning(plan, monitor, dispatch) if learns else None

    def start(self, old: Runner | None) -> set[Key]:
        resumed = super().start(old)
        return resumed | self.learning.start(resumed) if self.learning else resumed

    def _switch(self, key: Key, on: bool, level: float | None = None) -> bool:
        return key.name != SUSPECT_BASELINE and super()._switch(key, on, level)

    def _report(self, changes: Iterable[Change], result: Result | None) -> None:
        super()._report(self.learning.review(changes, result) if self.learning else changes, result)

    def tick(self, elapsed: float, now: float, sources_out: Sequence[int], slow: bool) -> None:
        super().tick(elapsed, now, sources_out, slow)
        if self.learning:
            self.learning.tick(elapsed, now, slow)

    def save_due(self, elapsed: float, deadline: float) -> None:
        if self.learning:
            self.learning.save_due(deadline)
        super().save_due(elapsed, deadline)

    def save_all(self) -> None:
        if self.learning:
            self.learning.save_all()
        super().save_all()

    def forget(self, name: str, now: float) -> None:
        super().forget(name, now)
        if self.learning:
            self.learning.forget(name)

    @property
    def baseline_signals(self) -> list[str]:
        """Those that can be given a new baseline singly."""
        return self.learning.signals if self.learning else []

    def rebaseline(self, name: str, now: float, signals: Collection[str] = ()) -> None:
        """Learn anew what is normal for these signals of a device, or else for all, and clear their alarms.

        While other signals are watched, an alarm about the whole device is left to their readings.
        """
        device = self.monitor.index[name]
        if set(signals) >= set(self.baseline_signals):
            signals = ()
        if self.learning:
            self.learning.rebaseline(name, signals)
        else:
            self.monitor.pipeline.rebaseline(device)
        for key in self._book.of_device(name):
            if (key.signal in signals if signals else not key.is_silence) and self._switch(key, False):
                self._book.report(key.model, Change(name, key.name, key.signal, False, now))
        self.checkpoints.keep(device, urgent=True)
        self.checkpoints.hurry(device)

    def take_lab_result(self, name: str, sampled: float, value: float) -> bool:
        """False if the model could not use it."""
        device = self.monitor.index[name]
        used = self.monitor.pipeline.tell(device, "lab", sampled, value)
        if used:
            self.checkpoints.keep(device, urgent=True)
        return used

    def _examine(self, device: int) -> list[Notice]:
        found = list(mismatch.findings(self.monitor, device))
        if self.has_baseline and len(self.raised) >= MANY_ALARMS_A_DAY:
            name = self.monitor.pipeline.devices[device]
            (newest,), _ = self.monitor.history.recent(device, 1)
            count = sum(abs(newest - at) < SECONDS["day"] for at, each in self.raised if each == name)
            promised = float(self.plan.model.summary.get("promised_alarms_a_week") or 1) / 7
            if count >= max(MANY_ALARMS_A_DAY, 10 * promised):
                found.append(("it", TOO_OFTEN))
        return found


class RecommenderRunner(ModelRunner):
    """No source feeds it. It is only asked."""

    @cached_property
    def ranker(self) -> Ranker:
        return Ranker.of(self.plan.model)
