"""Checkpoints of what each model remembers of each device, on a budget that spares an SD card."""

import zlib
from contextlib import suppress

import msgspec
import numpy as np

from tuyere.agent.plans import Plan
from tuyere.engine.monitor import STEPS_TO_EXPECT_MORE, Monitor
from tuyere.errors import ModelError
from tuyere.store.database import Database

FIRST_INTERVAL = 2.0  # seconds; it doubles, so that a new device's baseline is soon kept
LAST_INTERVAL = 512.0
DAILY_BYTES = 150_000  # for each device; a larger state is kept less often
MAX_AT_ONCE = 500


class Checkpoint(msgspec.Struct, array_like=True):
    fingerprint: str
    source: str
    state: bytes


class Memory:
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
        self._due[device], self._interval[device] = 0, FIRST_INTERVAL

    def tick(self, elapsed: float) -> None:
        self._age += elapsed
        for device in self._changed(self._age)[:MAX_AT_ONCE]:
            size = self.keep(device)
            self._kept_at_step[device] = self._monitor.history.written[device]
            longest = LAST_INTERVAL * 2 ** max(
                0, np.ceil(np.log2(size * 86_400 / DAILY_BYTES / LAST_INTERVAL))
            )
            interval = self._interval[device] = min(2 * self._interval[device], longest)
            self._due[device] = (self._age // interval + 1) * interval  # the same moment for all: one commit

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
        due: list[int] = np.flatnonzero(worth & (self._due <= by)).tolist()
        return due

    def _catch_up(self) -> None:
        if more := len(self._monitor.history.written) - len(self._due):
            self._due, self._kept_at_step = (
                np.r_[old, np.zeros(more)] for old in (self._due, self._kept_at_step)
            )
            self._interval = np.r_[self._interval, np.full(more, FIRST_INTERVAL / 2)]
