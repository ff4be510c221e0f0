"""The runners of limits and plant states, which judge every reading."""

import time
from collections.abc import Iterable, Sequence

import numpy as np

from tuyere.agent.dispatch import Dispatch
from tuyere.agent.plans import Plan
from tuyere.agent.running.late_readings import LateRunner, shelf_of
from tuyere.agent.running.runners import AlarmRunner, Runner
from tuyere.agent.running.stale import MISSED_BY
from tuyere.agent.settings import GATEWAY
from tuyere.alarms import Key, State
from tuyere.block import Block, Mask
from tuyere.engine import Change, Result
from tuyere.engine.clocks import Clocks
from tuyere.engine.every_reading import EveryReading
from tuyere.engine.monitor import Monitor, matches


class EveryReadingRunner(Runner):
    aligner = EveryReading

    def __init__(self, plan: Plan, monitor: Monitor, dispatch: Dispatch) -> None:
        super().__init__(plan, monitor, dispatch)
        assert isinstance(monitor.pipeline.aligner, EveryReading)
        self._aligner = monitor.pipeline.aligner

    def _take(self, result: Result, clocks: Clocks, source: int) -> None:
        if self._aligner.joint:  # a restart must find the readings that stand beside the next
            self.monitor.pipeline.conditions.retimed.update(self._aligner.take_news())
        super()._take(result, clocks, source)

    def run_out(self, clocks: Clocks, deaf: Sequence[int]) -> None:
        if self._aligner.joint:
            for result in self.monitor.end_rounds(self._aligner.overdue(clocks.steady), clocks):
                super()._take(result, clocks, 0)
        super().run_out(clocks, deaf)


class LimitRunner(EveryReadingRunner, AlarmRunner):
    """It has the present. Older readings go to a second runner, which is made when the first comes."""

    _late: LateRunner | None = None

    @property
    def late(self) -> LateRunner:
        self._late = self._late or LateRunner(self, self._aligner, self._dispatch)
        return self._late

    def start(self, old: Runner | None) -> set[Key]:
        resumed = super().start(old)
        if self._dispatch.database.sizes(shelf_of(self.plan)):
            self.late.restore(Clocks(time.time(), time.monotonic()))
        return resumed

    def _switch(self, key: Key, on: bool, level: float | None = None) -> bool:
        """A silence that another plan found is left to that, since this one may go on hearing the device."""
        finder = self._dispatch.database.get(MISSED_BY, key.device) if on and key.is_silence else None
        return finder in (None, self.plan.key.encode()) and super()._switch(key, on, level)

    def run(self, block: Block, clocks: Clocks, source: int) -> None:
        """A retained message may be of any age, so it is the present only where nothing else is known."""
        if block.retained:
            known = self._has_present(block)
            if known.any():
                self.late.take(block.only(known), clocks, source)
            block = block.only(~known)
        super().run(block, clocks, source)

    def _has_present(self, block: Block) -> Mask:
        monitor = self.monitor
        own = np.array(
            [monitor.index.get(monitor.devices.names[each], -1) for each in block.device.tolist()], int
        )
        read_at = self._aligner.streams.signals.last.read_at
        known = own >= 0
        values = block.values[known][:, [block.names.index(name) for name in monitor.live_names]]
        known[known] = (~np.isnan(values + read_at[own[known]])).any(axis=1)
        return known

    def _take(self, result: Result, clocks: Clocks, source: int) -> None:
        super()._take(result, clocks, source)
        if result.verdicts.any():
            self.late.take_rejects(result, clocks, source)
        if self._late and result.changes:
            self._late.keep(clocks)

    def _report(self, changes: Iterable[Change], result: Result | None) -> None:
        changes = list(changes)
        if self._late:
            self._late.yield_to(changes)
        super()._report(changes, result)

    def run_out(self, clocks: Clocks, deaf: Sequence[int]) -> None:
        super().run_out(clocks, deaf)
        if self._late:
            self._late.run_out(clocks, deaf)

    def forget(self, name: str, now: float) -> None:
        super().forget(name, now)
        if self._late:
            self._late.forget(name)


class StateRunner(EveryReadingRunner):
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

    def suppressor(self, key: Key) -> str | None:
        settings = self._settings
        covers = (
            (settings.of or key.device) in self._holds_for
            and matches(key.device, settings.devices)
            and (matches(key.name, settings.alarms) if settings.alarms else key.model != GATEWAY)
        )
        return self.name if covers else None

    def run_out(self, clocks: Clocks, deaf: Sequence[int]) -> None:
        super().run_out(clocks, ())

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
