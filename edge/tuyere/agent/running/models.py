"""The runners of trained models."""

from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import replace

from tuyere.agent.dispatch import Dispatch
from tuyere.agent.plans import Plan, stage_classes
from tuyere.agent.running.notices import Notice
from tuyere.agent.running.runners import AlarmRunner
from tuyere.engine import Change, Result, drift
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

    def _report(self, changes: Iterable[Change], result: Result | None) -> None:
        super()._report((self._with_remarks(change, result) for change in changes), result)

    def _with_remarks(self, change: Change, result: Result | None) -> Change:
        if not (result and change.on) or change.signal:
            return change
        stages = (link.stage for link in self.monitor.pipeline.chain.links)
        remarks = [it.remark(change.device, result.matrices[it.spec.writes][change.step]) for it in stages]
        return replace(change, message=". ".join(filter(None, [change.message, *remarks])))

    def rebaseline(self, name: str, now: float) -> None:
        """Learn anew what is normal for one of its devices, and clear the alarms of its rules."""
        device = self.monitor.index[name]
        self.monitor.pipeline.rebaseline(device)
        for key in self._book.of_device(name):
            if not key.is_silence and self._switch(key, False):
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
        found = list(drift.findings(self.monitor, device))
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
