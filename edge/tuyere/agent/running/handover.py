"""Holds the alarms that a model takes over from another, until it has seen enough to clear them.

Its averages and counts start cold, so at first it finds every device sound. An alarm about one input is held
until that input has a new value, and any other until the slowest chart has caught up.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
from msgspec import DecodeError, msgpack

from tuyere.agent.dispatch import Dispatch
from tuyere.agent.plans import Plan
from tuyere.alarms import Key
from tuyere.engine import Change, Result
from tuyere.engine.monitor import Monitor
from tuyere.quality import NOT_RUNNING

SHELF = "handovers"  # for each model of the settings: its fingerprint, and the alarms that it holds
SETTLING_ROWS = 48


class Handover:
    def __init__(self, plan: Plan, monitor: Monitor, dispatch: Dispatch) -> None:
        self.held: set[Key] = set()
        self._plan = plan
        self._monitor = monitor
        self._database = dispatch.database
        self._book = dispatch.book
        self._averaged = {rule.name for rule in plan.model.alarms if rule.explanation}
        self._inputs = {signal.name: j for j, signal in enumerate(plan.model.inputs)}

    def start(self, resumed: set[Key]) -> None:
        """After the checkpoints are restored."""
        last = self._plan.fingerprint
        held: set[Key] = set()
        with suppress(DecodeError):
            content = self._database.get(SHELF, self._plan.key) or b""
            last, held = msgpack.decode(content, type=tuple[str, set[Key]])
        another = last != self._plan.fingerprint
        self.held = {
            key
            for key in resumed
            if not key.is_silence and (another or key in held or self._is_cold(key.device))
        }
        self._save()

    def _is_cold(self, name: str) -> bool:
        states = self._monitor.pipeline.states(self._monitor.index[name])
        return all(
            np.array_equal(state, stage.initial_state(name), equal_nan=True) for stage, state in states
        )

    def _save(self) -> None:
        self._database.put(SHELF, self._plan.key, msgpack.encode((self._plan.fingerprint, self.held)))

    def release(self) -> None:
        """Those that need no more holding."""
        done = {key for key in self.held if self._is_settled(key, None)}
        if done:
            self.held -= done
            self._save()

    def sift(self, changes: Iterable[Change], result: Result | None) -> Iterator[Change]:
        """Leaves out each clearing that comes too soon, and switches its condition on again."""
        last: dict[Key, Change] = {}
        for change in changes:
            key = Key(change.device, self._plan.name, change.name, change.signal)
            if key not in self.held or self._is_settled(key, result, change.step):
                last.pop(key, None)
                yield change
            else:
                last[key] = change
        for key, change in last.items():
            if change.on:
                continue
            if self._is_settled(key, result) or (result and result.steps.quality[change.step] == NOT_RUNNING):
                yield change
            else:
                self._monitor.switch(self._monitor.index[key.device], key.name, key.signal, True)

    def _is_settled(self, key: Key, result: Result | None, step: int | None = None) -> bool:
        """By this step of a result that has not yet joined the history, or by its last."""
        alarm = self._book.standing.get(key)
        device = self._monitor.index.get(key.device)
        if not (alarm and alarm.on) or device is None:
            return True
        if self._plan.model.timing.events:  # each row is judged alone, so nothing is cold
            return True
        history = self._monitor.history
        fresh = np.zeros((0, len(self._inputs)))
        if result:
            rows = slice(None if step is None else step + 1)
            fresh = result.matrices["inputs"][rows][result.steps.device[rows] == device]
        column = self._inputs.get(key.signal or "")
        if column is None or key.name in self._averaged:
            return bool(history.written[device] + len(fresh) >= SETTLING_ROWS)
        values = [it.value for it in alarm.causes if it.signal == key.signal and it.value is not None]
        with np.errstate(over="ignore"):  # the history has single precision
            readings = np.r_[history.recent(device)[1][:, column], fresh[:, column]].astype(np.float32)
            return bool((np.isfinite(readings) & ~np.isin(readings, np.array(values, np.float32))).any())
