"""Checkpoints of what each model remembers of each device, on a budget that spares an SD card."""

import math
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import numpy as np
from msgspec import DecodeError, Struct, msgpack, structs

from tuyere.agent.plans import Plan
from tuyere.block import Floats
from tuyere.engine import Result
from tuyere.engine.monitor import Monitor
from tuyere.engine.state import PerDevice
from tuyere.errors import ModelError
from tuyere.store.database import Database

FIRST_INTERVAL = 2.0  # seconds; it doubles, so that a new device's baseline is soon kept
LAST_INTERVAL = 512.0
DAILY_BYTES = 150_000  # for each device; a larger state is kept less often
DAILY_BYTES_IN_ALL = 200e6


class Checkpoint(Struct, array_like=True, omit_defaults=True):
    """One from before its model's migration is kept for `flash --back`, whose release ignores `later`."""

    fingerprint: str
    source: str
    state: bytes
    later: "Checkpoint | None" = None


class Checkpoints(PerDevice):
    ARRAYS = "_due", "_interval", "_kept_at_step"

    def __init__(self, database: Database, plan: Plan, monitor: Monitor, sources: list[str]) -> None:
        self._database = database
        self._plan = plan
        self._monitor = monitor
        self._sources = sources
        self._shelf = f"checkpoints/{plan.key}"
        self._former: dict[str, Checkpoint] = {}  # by device
        self._age = 0.0
        self._due = np.zeros(0)  # the age at which each device is next kept
        self._interval = np.zeros(0)
        self._kept_at_step = np.zeros(0)

    def restore(self) -> None:
        """Devices that another model knew are still expected, but start afresh."""
        monitor = self._monitor
        for key, content in self._database.items(self._shelf):
            with suppress(DecodeError, zlib.error, ModelError):
                kept = msgpack.decode(content, type=Checkpoint)
                source = self._sources.index(kept.source) if kept.source in self._sources else 0
                device = monitor.admit(str(key), source)
                if device is not None:
                    monitor.silence.expected[device] = True
                    self._restore(device, kept)

    def _restore(self, device: int, kept: Checkpoint) -> None:
        pipeline = self._monitor.pipeline
        former = kept.fingerprint == self._plan.model.former_fingerprint
        if former:
            self._former[pipeline.devices[device]] = kept
        newest = kept.later or kept
        if newest.fingerprint == self._plan.fingerprint:
            pipeline.restore(device, np.frombuffer(zlib.decompress(newest.state)))
        elif former:
            pipeline.restore(device, self._migrate(np.frombuffer(zlib.decompress(kept.state))))

    @cached_property
    def _migrate(self) -> Callable[[Floats], Floats]:
        from tuyere.migration import checkpoint_migration  # late, since few agents need it

        return checkpoint_migration(self._plan.model)

    def keep(self, device: int, urgent: bool = False) -> int:
        """Gives the bytes written."""
        monitor = self._monitor
        state = zlib.compress(monitor.pipeline.checkpoint(device).tobytes(), 1)
        kept = Checkpoint(self._plan.fingerprint, self._sources[monitor.source[device]], state)
        name = monitor.pipeline.devices[device]
        if former := self._former.get(name):
            kept = structs.replace(former, source=kept.source, later=kept)
        self._database.put(self._shelf, name, msgpack.encode(kept), urgent)
        return len(state) + (len(former.state) if former else 0)

    def keep_changed(self, result: Result) -> None:
        """So that after a crash, readings that changed a condition are known for repeats."""
        if not self._plan.model.timing.events:
            for device in {int(result.steps.device[change.step]) for change in result.changes}:
                self.keep(device)

    def forget(self, name: str) -> None:
        self._former.pop(name, None)
        self._database.delete(self._shelf, name, urgent=True)

    def hurry(self, device: int) -> None:
        """It is learning anew."""
        self.grow_to(len(self._monitor.source))
        self._due[device] = self._interval[device] = 0

    def tick(self, elapsed: float, deadline: float) -> None:
        """Keeps those that are due, longest due first: one, and more until the steady clock's `deadline`."""
        self._age += elapsed
        budget = min(DAILY_BYTES, DAILY_BYTES_IN_ALL / max(1, len(self._monitor.index)))
        for device in self._due_by(self._age):
            size = self.keep(device)
            self._kept_at_step[device] = self._monitor.history.written[device]
            doublings = math.ceil(math.log2(size * 86_400 / budget / LAST_INTERVAL))  # to stay in budget
            longest = LAST_INTERVAL * 2 ** max(0, doublings)
            interval = min(2 * self._interval[device] or FIRST_INTERVAL, longest)
            self._interval[device] = interval
            self._due[device] = (self._age // interval + 1) * interval  # the same moment for all: few commits
            if time.monotonic() > deadline:
                break

    def keep_all(self) -> None:
        for device in self._due_by(math.inf):
            self.keep(device)

    def _due_by(self, age: float) -> list[int]:
        monitor = self._monitor
        if monitor.model.timing.events:  # nothing is learnt from events, and hosts come and go
            return []
        self.grow_to(len(self._monitor.source))
        worth = (monitor.history.written != self._kept_at_step) & monitor.silence.regular
        due = np.flatnonzero(worth & (self._due <= age))
        in_turn: list[int] = due[np.argsort(self._due[due], kind="stable")].tolist()
        return in_turn
