"""Things that an engineer should know, but that are no alarm."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable
from itertools import islice

import numpy as np

from tuyere.agent.plans import Plan
from tuyere.engine.mismatch import LEAST_STEPS
from tuyere.engine.monitor import Monitor
from tuyere.engine.state import PerDevice
from tuyere.text import listed

log = logging.getLogger(__name__)

DEVICES_AT_ONCE = 10
MAX_LINES = 50
REST = 60.0  # seconds between rounds of all the devices

Notice = tuple[str, str]  # its subject, and what is the matter with that


class Notices(PerDevice):
    """Examines a few of a runner's devices at each tick. New devices come first."""

    ARRAYS = ("_checked_at",)

    def __init__(self, plan: Plan, monitor: Monitor, examine: Callable[[int], list[Notice]]) -> None:
        self.found: dict[int, list[Notice]] = {}  # by device
        self.current: list[str] = []
        self._plan = plan
        self._monitor = monitor
        self._examine = examine
        self._checked_at = np.zeros(0, np.int64)  # each device's count of steps
        self._said: set[Notice] = set()
        self._round: list[int] = []  # the devices still to be examined, last first
        self._age = 0.0
        self._next_round = REST

    def tick(self, elapsed: float, deadline: float) -> None:
        self._age += elapsed
        if self._examine_some(deadline):
            self._sum_up()

    def _examine_some(self, deadline: float) -> bool:
        """True if any device's notices changed."""
        written = self._monitor.history.written
        self.grow_to(len(written))
        new = (self._checked_at < LEAST_STEPS) & (written >= LEAST_STEPS)
        due = np.flatnonzero(new)[:DEVICES_AT_ONCE].tolist()
        if not due:
            if not self._round and self._age > self._next_round:
                self._round = np.flatnonzero(written != self._checked_at)[::-1].tolist()
            due = self._round[-DEVICES_AT_ONCE:][::-1]
        changed = False
        for device in due:
            self._checked_at[device] = written[device]
            found = self._examine(device) if written[device] else []
            changed |= found != self.found.pop(device, [])
            if found:
                self.found[device] = found
            if self._round[-1:] == [device]:
                self._round.pop()
                self._next_round = self._age + REST
            if time.monotonic() > deadline:
                break
        return changed

    def _sum_up(self) -> None:
        plan = self._plan
        devices: dict[Notice, list[str]] = defaultdict(list)
        for device, found in self.found.items():
            for notice in found:
                devices[notice].append(self._monitor.pipeline.devices[device])
        lines = {
            (subject, matter): f"{plan.key} on {listed(names, most=1)}: {subject} {matter}"
            for (subject, matter), names in islice(devices.items(), MAX_LINES)
        }
        for notice in lines.keys() - self._said:
            log.warning("%s", lines[notice])
        self._said = set(lines)
        self.current = list(lines.values())
