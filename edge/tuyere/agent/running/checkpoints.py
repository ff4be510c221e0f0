"""Checkpoints of what each model remembers of each device, on a budget that spares an SD card."""

import math
import time
import zlib
from contextlib import suppress

import msgspec
import numpy as np

from tuyere.agent.plans import Plan
from tuyere.engine.monitor import STEPS_TO_EXPECT_MORE, Monitor
from tuyere.engine.state import with_length
from tuyere.errors import ModelError
from tuyere.store.database import Database

FIRST_INTERVAL = 2.0  # seconds; it doubles, so that a new device's baseline is soon kept
LAST_INTERVAL = 512.0
DAILY_BYTES = 150_000  # for each device; a larger state is kept less often
DAILY_BYTES_IN_ALL = 200e6


class Checkpoint(msgspec.Struct, array_like=True):
    fingerprint: str
    source: str
    state: bytes


class Checkpoints:
    def __init__(self, database: Database, plan: Plan, monitor: Monitor, sources: list[str]) -> None:
        self._database, self._plan, self._monitor, self._sources = database, plan, monitor, sources
        self._shelf = f"checkpoints/{plan.key}"
        self._age = 0.0
        self._due = self._interval = self._kept_at_step = np.zeros(0)

    def restore(self) -> None:
        """Devices that another model knew are still expected, but start afresh."""
        monitor = self._monitor
        for key, content in self._database.items(self._shelf):
            with suppress(msgspec.DecodeError, zlib.error, ModelError):
                kept = msgspec.msgpack.decode(content, type=Checkpoint)
                source = self._sources.index(kept.source) if kept.source in self._sources else 0
                if (device := monitor.admit(str(key), source)) is not None:
                    monitor.expected[device] = True
                    if kept.fingerprint == self._plan.fingerprint:
                        monitor.pipeline.restore(device, np.frombuffer(zlib.decompress(kept.state)))

    def keep(self, device: int, urgent: bool = False) -> int:
        """Gives the bytes written."""
        monitor = self._monitor
        state = zlib.compress(monitor.pipeline.checkpoint(device).tobytes(), 1)
        kept = Checkpoint(self._plan.fingerprint, self._sources[monitor.source[device]], state)
        self._database.put(
            self._shelf, monitor.pipeline.devices[device], msgspec.msgpack.encode(kept), urgent
        )
        return len(state)

    def forget(self, name: str) -> None:
        self._database.delete(self._shelf, name, urgent=True)

    def hurry(self, device: int) -> None:
        """It is learning anew."""
        self._catch_up()
        self._due[device], self._interval[device] = 0, 0

    def tick(self, elapsed: float, deadline: float = math.inf) -> None:
        """Keeps those that are due, longest due first: one, and more until the steady clock's `deadline`."""
        self._age += elapsed
        budget = min(DAILY_BYTES, DAILY_BYTES_IN_ALL / max(1, len(self._monitor.index)))
        for device in self._changed(self._age):
            size = self.keep(device)
            self._kept_at_step[device] = self._monitor.history.written[device]
            longest = LAST_INTERVAL * 2 ** max(
                0, math.ceil(math.log2(size * 86_400 / budget / LAST_INTERVAL))
            )
            interval = self._interval[device] = min(2 * self._interval[device] or FIRST_INTERVAL, longest)
            self._due[device] = (self._age // interval + 1) * interval  # the same moment for all: few commits
            if time.monotonic() > deadline:
                break

    def keep_all(self) -> None:
        for device in self._changed(np.inf):
            self.keep(device)

    def _changed(self, by: float) -> list[int]:
        monitor = self._monitor
        if monitor.model.timing.events:  # nothing is learnt from events, and hosts come and go
            return []
        self._catch_up()
        written = monitor.history.written
        worth = (written != self._kept_at_step) & (monitor.expected | (written >= STEPS_TO_EXPECT_MORE))
        due = np.flatnonzero(worth & (self._due <= by))
        in_turn: list[int] = due[np.argsort(self._due[due], kind="stable")].tolist()
        return in_turn

    def _catch_up(self) -> None:
        tables, rows = (self._due, self._interval, self._kept_at_step), len(self._monitor.history.written)
        self._due, self._interval, self._kept_at_step = (with_length(table, rows) for table in tables)
