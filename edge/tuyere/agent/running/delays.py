"""Keeps the delays that are running, since a sender of changes will not say again that its door is open."""

from contextlib import suppress

from msgspec import DecodeError, msgpack

from tuyere.agent.plans import Plan
from tuyere.agent.running.checkpoints import Checkpoints
from tuyere.engine.clocks import OUR_CLOCK, Clocks
from tuyere.engine.conditions import Delay
from tuyere.engine.monitor import Monitor
from tuyere.store.database import Database

# A signal that hovers at its limit must not wear out an SD card. Past this rate, a device's writes wait.
BURST = 20
SPACING = 60.0  # seconds


class Delays:
    def __init__(self, database: Database, plan: Plan, monitor: Monitor, checkpoints: Checkpoints) -> None:
        self._database = database
        self._shelf = f"delays/{plan.key}"
        self._monitor = monitor
        self._conditions = monitor.pipeline.conditions
        self._checkpoints = checkpoints
        self._kept: set[str] = set()
        self._waiting: set[int] = set()
        self._offset = 0.0  # of the wall clock from the steady one
        self._paid_off: dict[int, float] = {}  # when each device's writes will be, by the steady clock

    def restore(self, clocks: Clocks) -> None:
        """After the conditions that were on have been switched on."""
        self._offset = clocks.wall - clocks.steady
        for name, content in self._database.items(self._shelf):
            self._kept.add(str(name))
            if (device := self._monitor.admit(str(name))) is not None:
                with suppress(DecodeError):
                    for delay in msgpack.decode(content, type=list[Delay]):
                        self._conditions.resume_delay(device, delay, clocks)

    def keep_changed(self, clocks: Clocks) -> None:
        """Before the readings that changed them are acknowledged."""
        retimed = self._conditions.retimed
        while retimed:
            device = retimed.pop()
            name = self._monitor.pipeline.devices[device]
            if name in self._kept:  # or a restart would take up a delay that has ended
                self.forget(name)
                self._checkpoints.keep(device)
            self._keep_if_allowed(device, clocks)

    def keep_waiting(self, clocks: Clocks, all_of_them: bool = False) -> None:
        """Also those that were kept by a wall clock which has since been set."""
        offset = clocks.wall - clocks.steady
        if not abs(offset - self._offset) < OUR_CLOCK:
            self._offset = offset
            self._waiting.update(
                self._monitor.index[name] for name in self._kept & self._monitor.index.keys()
            )
        if all_of_them:
            self._paid_off.clear()
        for device in list(self._waiting):
            self._keep_if_allowed(device, clocks)

    def forget(self, name: str) -> None:
        self._kept.discard(name)
        self._database.delete(self._shelf, name, urgent=True)

    def _keep_if_allowed(self, device: int, clocks: Clocks) -> None:
        paid_off = max(self._paid_off.get(device, clocks.steady), clocks.steady)
        if paid_off > clocks.steady + BURST * SPACING:
            self._waiting.add(device)
            return
        self._waiting.discard(device)
        self._paid_off[device] = paid_off + SPACING
        name = self._monitor.pipeline.devices[device]
        if name in self._monitor.index:
            self._checkpoints.keep(device, urgent=True)
            if delays := self._conditions.delays(device, clocks):
                self._kept.add(name)
                self._database.put(self._shelf, name, msgpack.encode(delays))
