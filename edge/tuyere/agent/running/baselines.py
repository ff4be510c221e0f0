"""Keeps the baselines that devices learn live, apart from any model, and gives them to the next one.

A checkpoint serves only the model that made it. Here each signal's figures are written once, when they are
learnt, and stay until an operator asks for new ones. So they are never older than a checkpoint, and win.
"""

import math
import time
from collections.abc import Callable, Collection
from contextlib import suppress

import numpy as np
from msgspec import DecodeError, Struct, msgpack

from tuyere.agent.plans import Plan
from tuyere.engine.monitor import Monitor
from tuyere.engine.silence import STEPS_TO_EXPECT_MORE
from tuyere.engine.state import PerDevice
from tuyere.stages.live_baseline import Learnt, LiveBaseline
from tuyere.store.database import Database

FORMAT = 1  # in the name of the shelf, so that a release which is gone back to finds its own
LEAST_ROWS = 8  # between two looks at a device that has something left to learn


class Kept(Struct, omit_defaults=True):
    learnt: Learnt = {}
    trained: Learnt = {}  # as at its last alarm, for a model that does not know the device
    asked: set[str] = set()  # the signals for which an operator has asked for a new baseline
    asked_of: str = ""  # the fingerprint of the model that ran then


def live_baselines(monitor: Monitor, device: int) -> list[LiveBaseline]:
    states = monitor.pipeline.states(device)
    name = monitor.pipeline.devices[device]
    return [found for stage, _ in states if (found := stage.baseline(name, states))]


class Baselines(PerDevice):
    """`judge` is told of what a device has just learnt, with its doubts about that, by signal."""

    ARRAYS = "due", "_seen_at_step"

    def __init__(
        self,
        database: Database,
        plan: Plan,
        monitor: Monitor,
        in_alarm: Callable[[str], bool],
        judge: Callable[[str, dict[str, str]], None],
    ) -> None:
        self.due = np.zeros(0)  # each device's count of steps at which it may have learnt more
        self._seen_at_step = np.zeros(0, np.int64)
        self._database = database
        self._plan = plan
        self._monitor = monitor
        self._in_alarm = in_alarm
        self._judge = judge
        self._shelf = f"baselines/{FORMAT}/{plan.key}"

    def _read(self, name: str) -> Kept:
        with suppress(DecodeError):
            return msgpack.decode(self._database.get(self._shelf, name) or b"", type=Kept)
        return Kept()

    def _write(self, name: str, kept: Kept, urgent: bool = False) -> None:
        content = msgpack.encode(kept, order="deterministic")
        if content != (self._database.get(self._shelf, name) or msgpack.encode(Kept())):
            self._database.put(self._shelf, name, content, urgent)

    def has_learnt(self, name: str) -> bool:
        return bool(self._read(name).learnt)

    def give_to(self, plan: Plan, monitor: Monitor) -> None:
        """To its own monitor, or to one that runs muted beside it."""
        # Those of its own devices that a full disk has not yet taken are not among the items.
        for name in {str(key) for key, _ in self._database.items(self._shelf)}.union(self._monitor.index):
            kept = self._read(name)
            if kept != Kept() and (device := monitor.admit(name)) is not None:
                self._give(kept, plan, monitor, device)

    def _give(self, kept: Kept, plan: Plan, monitor: Monitor, device: int) -> None:
        for baseline in live_baselines(monitor, device):
            if not _applies(kept, plan, baseline):
                continue
            if kept.asked and kept.asked_of != plan.fingerprint:  # its checkpoint may be from before that
                learnt, trained = baseline.figures()
                unknown = _not_yet(kept.learnt, trained | learnt, whole=True)
                baseline.relearn(kept.asked.intersection(unknown))
            spare = {signal: each for signal, each in kept.trained.items() if signal not in kept.asked}
            baseline.adopt(kept.learnt, spare, self._in_alarm(monitor.pipeline.devices[device]))

    def apply_to(self, device: int) -> bool:
        """False if the model was trained on the device since."""
        kept = self._read(self._monitor.pipeline.devices[device])
        return all(_applies(kept, self._plan, each) for each in live_baselines(self._monitor, device))

    def renew(self, device: int, signals: Collection[str]) -> None:
        """An operator has asked for these signals' baselines to be learnt again."""
        name = self._monitor.pipeline.devices[device]
        kept = self._read(name) if self.apply_to(device) else Kept()
        kept.learnt = {signal: each for signal, each in kept.learnt.items() if signal not in signals}
        kept.asked.update(signals)
        kept.asked_of = self._plan.fingerprint
        self._write(name, kept, urgent=True)
        self.look_soon(device)

    def forget(self, device: int) -> None:
        self._database.delete(self._shelf, self._monitor.pipeline.devices[device], urgent=True)
        self.look_soon(device)

    def look_soon(self, device: int) -> None:
        self.grow_to(len(self._monitor.source))
        self.due[device] = 0

    def keep_due(self, deadline: float) -> None:
        """One device, and more until the steady clock's `deadline`."""
        written = self._monitor.history.written
        self.grow_to(len(written))
        self.due[written < self._seen_at_step] = 0  # its place has gone to another
        self._keep_each(written >= self.due, deadline)

    def keep_all(self) -> None:
        self.grow_to(len(self._monitor.source))
        self._keep_each(self.due < math.inf, math.inf)

    def _keep_each(self, which: np.ndarray, deadline: float) -> None:
        monitor = self._monitor
        regular = monitor.silence.expected | (monitor.history.written >= STEPS_TO_EXPECT_MORE)
        for device in np.flatnonzero(which & regular).tolist():
            self._keep(device)
            if time.monotonic() > deadline:
                break

    def _keep(self, device: int) -> None:
        monitor = self._monitor
        name = monitor.pipeline.devices[device]
        kept = self._read(name)
        written = monitor.history.written[device]
        if written < self._seen_at_step[device] or (monitor.model.timing.events and not self.due[device]):
            self._give(kept, self._plan, monitor, device)  # it may be one that lost its place, and is back
        baselines = live_baselines(monitor, device)
        rows_left = min((baseline.rows_left() for baseline in baselines), default=math.inf)
        self.due[device] = written + max(rows_left, LEAST_ROWS)
        self._seen_at_step[device] = written
        in_alarm = self._in_alarm(name)
        for baseline in baselines:
            learnt, trained = baseline.figures()
            if in_alarm:
                for signal, figures in trained.items():
                    kept.trained.setdefault(signal, {}).update(figures)
            if learnt and baseline.trained and not kept.learnt:  # from a checkpoint of an earlier release
                kept.asked_of = self._plan.fingerprint
            if _applies(kept, self._plan, baseline) and (new := _not_yet(kept.learnt, learnt)):
                for signal in new:
                    kept.learnt[signal] = learnt[signal] | kept.learnt.get(signal, {})
                self._judge(name, baseline.doubts(new, kept.asked))
        self._write(name, kept)


def _applies(kept: Kept, plan: Plan, baseline: LiveBaseline) -> bool:
    """Training wins, unless an operator has overruled this very model."""
    return not baseline.trained or kept.asked_of in (plan.fingerprint, plan.model.former_fingerprint)


def _not_yet(kept: Learnt, found: Learnt, whole: bool = False) -> list[str]:
    """The signals of which some figure that was found is not kept, or with `whole` none is."""
    test = all if whole else any
    return [name for name, figures in found.items() if test(it not in kept.get(name, ()) for it in figures)]
