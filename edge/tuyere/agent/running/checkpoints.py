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
MODELS_KEPT = 3  # a plan's latest, each on a shelf of its own, so that a rollback finds what it left
DAMAGE = DecodeError, zlib.error, ModelError


class Checkpoint(Struct, array_like=True):
    source: str
    state: bytes
    expected: bool  # its silence would be an alarm
    patience: float
    follows: int  # the checksum of the device's first-format checkpoint, if it has one
    inputs: int = 0  # the checksum of their names


class FirstCheckpoint(Struct, array_like=True):
    """As 0.2.0 keeps it, on one shelf for all a plan's models. It is left there, for `flash --back`."""

    fingerprint: str
    source: str
    state: bytes


class Checkpoints(PerDevice):
    ARRAYS = "_due", "_interval", "_kept_at_step"

    def __init__(self, database: Database, plan: Plan, monitor: Monitor, sources: list[str]) -> None:
        self._database = database
        self._plan = plan
        self._monitor = monitor
        self._sources = sources
        listed = msgpack.decode(database.get("fingerprints", plan.key) or b"\x90", type=list[str])
        self._fingerprints = list(dict.fromkeys([plan.fingerprint, *listed]))  # the latest first
        self._listed = self._fingerprints == listed
        self._first_shelf = f"checkpoints/{plan.key}"
        self._follows: dict[str, int] = {}  # by device
        self._inputs = 0 if plan.model.timing.batch else zlib.crc32(msgpack.encode(plan.live_names))
        self._age = 0.0
        self._due = np.zeros(0)  # the age at which each device is next kept
        self._interval = np.zeros(0)
        self._kept_at_step = np.zeros(0)

    def _shelf(self, fingerprint: str) -> str:
        return f"checkpoints-2/{self._plan.key}/{fingerprint}"

    def restore(self) -> None:
        """Devices that only another model knew are still expected, but its stages start afresh."""
        monitor = self._monitor
        self._follows = {
            str(name): zlib.crc32(kept) for name, kept in self._database.items(self._first_shelf)
        }
        restored = set()
        for fingerprint in reversed(self._fingerprints):
            for name, content in self._database.items(self._shelf(fingerprint)):
                with suppress(*DAMAGE):
                    kept = msgpack.decode(content, type=Checkpoint)
                    device = self._admit(str(name), kept.source, kept.expected, kept.patience)
                    own = fingerprint == self._plan.fingerprint
                    if device is not None and own and self._follows.get(str(name), 0) in (0, kept.follows):
                        monitor.pipeline.restore(device, _cells(kept.state))
                        if not self._listed:
                            monitor.pipeline.cool(device)
                        restored.add(name)
                    elif device is not None and not own and kept.inputs == self._inputs != 0:
                        self._restore_stream(device, _cells(kept.state))
        for name, content in self._database.items(self._first_shelf):
            if name not in restored:
                with suppress(*DAMAGE):
                    self._restore_first(str(name), msgpack.decode(content, type=FirstCheckpoint))

    def _admit(self, name: str, source: str, expected: bool = True, patience: float = 0.0) -> int | None:
        device = self._monitor.admit(name, self._sources.index(source) if source in self._sources else 0)
        if device is not None and expected:
            self._monitor.silence.expect(device, patience)
        return device

    def _restore_stream(self, device: int, checkpoint: Floats) -> None:
        """The last readings and their times, so that a resend is known for one under the new model too."""
        aligner = self._monitor.pipeline.aligner
        width = len(aligner.initial_state)
        if len(checkpoint) > width:
            aligner.state.put(device, checkpoint[1 : 1 + width])
            aligner.resume(device, device)

    def _restore_first(self, name: str, kept: FirstCheckpoint) -> None:
        pipeline = self._monitor.pipeline
        device = self._admit(name, kept.source)
        if device is not None and kept.fingerprint == self._plan.fingerprint:
            pipeline.restore(device, pipeline.aligner.widened(_cells(kept.state)))
        elif device is not None and kept.fingerprint == self._plan.model.former_fingerprint:
            pipeline.restore(device, self._migrate(_cells(kept.state)))

    @cached_property
    def _migrate(self) -> Callable[[Floats], Floats]:
        from tuyere.migration import checkpoint_migration  # late, since few agents need it

        return checkpoint_migration(self._plan.model)

    def keep(self, device: int, urgent: bool = False) -> int:
        """Gives the bytes written."""
        if not self._listed:
            self._list_shelf()
        monitor = self._monitor
        name = monitor.pipeline.devices[device]
        kept = Checkpoint(
            source=self._sources[monitor.source[device]],
            state=zlib.compress(monitor.pipeline.checkpoint(device).tobytes(), 1),
            expected=monitor.silence.expects(device),
            patience=monitor.silence.patience(device),
            follows=self._follows.get(name, 0),
            inputs=self._inputs,
        )
        self._database.put(self._shelf(self._plan.fingerprint), name, msgpack.encode(kept), urgent)
        return len(kept.state)

    def _list_shelf(self) -> None:
        """The oldest gives way, but a device that only it has must still be missed."""
        for shelf in map(self._shelf, self._fingerprints[MODELS_KEPT:]):
            self._pass_on(shelf, self._shelf(self._fingerprints[MODELS_KEPT - 1]))
        del self._fingerprints[MODELS_KEPT:]
        self._database.put("fingerprints", self._plan.key, msgpack.encode(self._fingerprints))
        self._listed = True

    def _pass_on(self, shelf: str, heir: str) -> None:
        """Its devices, without their state."""
        for name, content in self._database.items(shelf):
            self._database.delete(shelf, name)
            with suppress(*DAMAGE):
                stateless = structs.replace(msgpack.decode(content, type=Checkpoint), state=b"")
                if not self._database.get(heir, name):
                    self._database.put(heir, name, msgpack.encode(stateless))

    def keep_changed(self, result: Result) -> None:
        """So that after a crash, readings that changed a condition are known for repeats."""
        if not self._plan.model.timing.events:
            switched = (change for change in result.changes if change.is_announced or not change.on)
            for device in {int(result.steps.device[change.step]) for change in switched}:
                self.keep(device)

    def forget(self, name: str) -> None:
        self._follows.pop(name, None)
        for shelf in self._first_shelf, *map(self._shelf, self._fingerprints):
            self._database.delete(shelf, name, urgent=True)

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
        worth = monitor.history.written != self._kept_at_step
        if not self._plan.keeps_strays:
            worth &= monitor.silence.regular
        due = np.flatnonzero(worth & (self._due <= age))
        in_turn: list[int] = due[np.argsort(self._due[due], kind="stable")].tolist()
        return in_turn


def _cells(state: bytes) -> Floats:
    return np.frombuffer(zlib.decompress(state))
