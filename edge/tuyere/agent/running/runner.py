"""What every runner does: it feeds a plan's monitor, publishes its predictions and keeps its state."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import repeat

from tuyere import quality
from tuyere.agent.dispatch import Dispatch
from tuyere.agent.plans import Plan
from tuyere.agent.running.checkpoints import Checkpoints
from tuyere.agent.running.notices import Notices
from tuyere.alarms import Key
from tuyere.block import Block
from tuyere.engine import Change, Result
from tuyere.engine.changes import finite
from tuyere.engine.clocks import Clocks
from tuyere.engine.monitor import Monitor
from tuyere.sinks.sink import Value


class Runner(ABC):
    """A subclass says what its plan's conditions mean: alarms, or a state of the plant."""

    def __init__(self, plan: Plan, monitor: Monitor, dispatch: Dispatch) -> None:
        self.plan = plan
        self.monitor = monitor
        self.checkpoints = Checkpoints(dispatch.database, plan, monitor, list(dispatch.settings.sources))
        self.notices = Notices(plan, monitor)
        self.latest: dict[str, Value] = {}  # each device's last prediction
        self._predicts = "value" in plan.model.outputs
        self._dispatch = dispatch
        self._book = dispatch.book

    @abstractmethod
    def resume(self) -> set[Key]:
        """Switch on the conditions that the book shows were on. Gives the alarms that it answers for."""

    @abstractmethod
    def _report(self, changes: Iterable[Change], result: Result | None) -> None:
        """Act on changes of its conditions. They come from a result, or else from the passing of time."""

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
