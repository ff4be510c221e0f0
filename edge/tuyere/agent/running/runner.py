"""One plan at work: its monitor's results become alarms, predictions, journal entries and checkpoints."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from itertools import repeat

from tuyere import quality
from tuyere.agent.plans import Plan
from tuyere.agent.running.captures import Captures
from tuyere.agent.running.checkpoints import Checkpoints
from tuyere.agent.settings import GATEWAY
from tuyere.alarms import AlarmBook, Event, Key, State
from tuyere.block import Block, Devices
from tuyere.engine import Change, Result
from tuyere.engine.aligner import Clocks
from tuyere.engine.changes import finite
from tuyere.engine.monitor import Monitor, matches
from tuyere.sinks.sink import Value
from tuyere.store.database import Database
from tuyere.store.journal import Journal


@dataclass(frozen=True)
class Surroundings:
    """What all runners share."""

    devices: Devices
    zone: tzinfo | None
    sources: list[str]
    database: Database
    journal: Journal
    book: AlarmBook
    publish: Callable[[list[Value]], None]


class Runner:
    def __init__(self, plan: Plan, around: Surroundings) -> None:
        self.plan, self._around = plan, around
        self.monitor = Monitor(plan.model, plan.live_names, around.devices, plan.devices, around.zone)
        self.checkpoints = Checkpoints(around.database, plan, self.monitor, around.sources)
        self.captures = Captures(self.monitor, around.journal)
        self.latest: dict[str, Value] = {}
        self.holds_for: set[str] = set()  # for a plant state: the devices that are in it
        self.raised: deque[tuple[float, str]] = deque(maxlen=1000)  # time and device of its latest own alarms

    def resume(self, on: Sequence[Key]) -> set[Key]:
        """Take up checkpoints, and conditions that were on. Gives those of them that are its own."""
        monitor, own = self.monitor, set()
        self.checkpoints.restore()
        if self.plan.suppression:
            self._resume_state(self.plan.suppression.of)
        for key in on if not self.plan.suppression else ():
            if key.model == self.plan.name and (device := monitor.admit(key.device)) is not None:
                score = self._around.book.standing[key].score
                if (key.name, key.signal) == ("stale", None):
                    if monitor.expected[device]:
                        monitor.stale[device] = True
                        own.add(key)
                elif monitor.pipeline.conditions.switch(device, key.name, key.signal, True, score):
                    own.add(key)
        return own

    def _resume_state(self, teller: str | None) -> None:
        """A plant state that was suppressing goes on until its signals or their silence end it."""
        state = self.plan.model.alarms[0].name
        for key, alarm in self._around.book.standing.items():
            if (alarm.state, alarm.by) == (State.SUPPRESSED, state):
                name = teller or key.device
                if (device := self.monitor.admit(name)) is not None:
                    self.monitor.pipeline.conditions.switch(device, state, None, True)
                    self.holds_for.add(name)

    def suppresses(self, key: Key) -> str | None:
        """The name of its plant state, if that now covers the alarm."""
        state = self.plan.suppression
        covered = (
            state
            and (state.of or key.device) in self.holds_for
            and matches(key.device, state.devices)
            and matches(key.name, state.alarms)
            and (state.alarms or key.model != GATEWAY)
        )
        return self.plan.model.alarms[0].name if covered else None

    def run(self, block: Block, clocks: Clocks, source: int) -> None:
        for result in self.monitor.run(block, clocks, source):
            if result.changes:
                self._report(result)
            if "value" in self.plan.model.outputs and len(result.row):
                self._publish(result)

    def _report(self, result: Result) -> None:
        for change in result.changes:
            if occurrence := self._tell(change):
                self.captures.begin(occurrence, result, change.step)
                self.raised.append((change.time, change.device))
        # So that after a crash these readings, sent again, are known for repeats.
        for device in {int(result.device[change.step]) for change in result.changes}:
            if not self.plan.model.timing.events:
                self.checkpoints.keep(device)

    def _tell(self, change: Change) -> str | None:
        book = self._around.book
        if self.plan.suppression:
            (self.holds_for.add if change.on else self.holds_for.discard)(change.device)
            book.review_suppression(change.time, None if self.plan.suppression.of else change.device)
            return None
        alarm = book.report(self.plan.name, change)
        return alarm.occurrence if alarm else None

    def _publish(self, result: Result) -> None:
        model, pipeline, steps = self.plan.model, self.monitor.pipeline, result.steps
        numbers = [
            map(finite, pipeline.output(result, name).tolist()) if name in model.outputs else repeat(None)
            for name in ("value", "low", "high")
        ]
        devices = map(pipeline.devices.__getitem__, result.device.tolist())
        marks = map(quality.NAMES.__getitem__, steps.quality.tolist())
        names = repeat(self.plan.name), repeat(model.target or "value")
        values = list(map(Value, devices, *names, steps.time.tolist(), *numbers, marks))
        self.latest.update((value.device, value) for value in values)
        self._around.publish(values)

    def needed(self, full: bool) -> set[str]:
        """The devices that must keep their places."""
        return self.monitor.needed(full) | self.holds_for | self.captures.devices

    def tick(self, elapsed: float, now: float, sources_out: Sequence[int], slow: bool) -> None:
        """`slow` is set every few seconds, for what need not be prompt."""
        excused = () if self.plan.suppression else sources_out  # a state that cannot be heard is unknown
        for change in self.monitor.tick(elapsed, now, excused, slow):
            if self._said_already(change):
                device = self.monitor.index[change.device]
                self.monitor.stale[device], self.monitor.silent_for[device] = False, 0
            else:
                self._tell(change)

    def _said_already(self, change: Change) -> bool:
        """A silent device is one alarm, however many models miss it."""
        if not change.on or (change.name, change.signal) != ("stale", None):
            return False
        book = self._around.book
        return any(
            key[2:] == ("stale", None) and book.standing[key].on for key in book.of_device(change.device)
        )

    def rebaseline(self, name: str, now: float) -> bool:
        device = self.monitor.index.get(name)
        if device is None or self.plan.model.task != "anomaly":
            return False
        self.monitor.pipeline.rebaseline(device)
        for key in self._conditions_on(name):
            if self.monitor.pipeline.conditions.switch(device, key.name, key.signal, False):
                self._tell(Change(name, key.name, key.signal, False, now))
        self.checkpoints.keep(device, urgent=True)
        self.checkpoints.hurry(device)
        return True

    def forget(self, name: str, now: float) -> bool:
        """Stop expecting a device that has been taken out of service."""
        device = self.monitor.index.get(name)
        if device is None:
            return False
        for key in self._conditions_on(name):
            own = self.monitor.pipeline.conditions.switch(device, key.name, key.signal, False)
            if own or (key.name, key.signal) == ("stale", None):
                self._around.book.act(key, Event.REMOVE, now)
        self.monitor.forget(device)
        self.checkpoints.forget(name)
        self.latest.pop(name, None)
        return True

    def _conditions_on(self, name: str) -> list[Key]:
        return [key for key in self._around.book.of_device(name) if key.model == self.plan.name]
