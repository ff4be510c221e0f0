"""Folds a flood of `stale` alarms into one, as when a hub fails. The rate is ISA-18.2's for a flood."""

import time
from collections import deque

from tuyere.agent.unwatched.groups import Group
from tuyere.alarms import AlarmBook, Key
from tuyere.engine import Change
from tuyere.engine.silence import STALE
from tuyere.mqtt import topics
from tuyere.store.database import Database
from tuyere.text import counted, listed

FLOOD = 10  # alarms
WINDOW = 600.0  # seconds
STRAGGLERS = 60.0  # seconds after a flood, in which further alarms are taken for part of it
MANY_STALE = "many-stale"
NAMED = 20


class Floods:
    def __init__(self, gateway: str, book: AlarmBook, database: Database) -> None:
        self._book = book
        book.folded = self.folded
        self.group = Group(gateway, MANY_STALE, book, database, self._describe)
        self._folded: dict[str, set[Key]] = {}  # by device
        for member in self.group.members:
            device, model, *signal = map(topics.unescape, member.split("/"))
            self._folded.setdefault(device, set()).add(Key(device, model, STALE, next(iter(signal), None)))
        self._age = 0.0
        self._raised: deque[float] = deque([-WINDOW] * FLOOD, maxlen=FLOOD)  # the ages of the latest
        self._flood_ends = 0.0

    def folded(self, device: str | None = None) -> list[Key]:
        """Of one device, or of all."""
        if device is not None:
            return list(self._folded.get(device, ()))
        return [key for keys in self._folded.values() for key in keys]

    def sift(self, model: str, changes: list[Change]) -> list[Change]:
        """The changes that are not folded."""
        keys = [Key(change.device, model, change.name, change.signal) for change in changes]
        loud = {
            key
            for key, change in zip(keys, changes, strict=True)
            if change.is_announced and key.name == STALE and not self._book.suppressor(key)
        }
        recent = sum(self._age - raised < WINDOW for raised in self._raised)
        flood = bool(loud) and (self._age < self._flood_ends or recent + len(loud) > FLOOD)
        if flood:
            self._flood_ends = self._age + STRAGGLERS
        else:
            self._raised += [self._age] * len(loud)
        kept = []
        for key, change in zip(keys, changes, strict=True):
            if flood and change.is_announced and key in loud:
                self._folded.setdefault(key.device, set()).add(key)
                self.group.add(_member(key))
                continue
            if key in self._folded.get(key.device, ()):
                if change.news:
                    continue
                self.unfold(key)
            kept.append(change)
        if flood and not self.group.on:  # later members wait for the tick, since a message reads them all
            self.group.tick(0.0, time.time())
        return kept

    def unfold(self, key: Key) -> None:
        self._folded[key.device].remove(key)
        if not self._folded[key.device]:
            del self._folded[key.device]
        self.group.discard(_member(key))

    def tick(self, elapsed: float, now: float) -> None:
        self._age += elapsed
        self.group.tick(elapsed, now)

    def _describe(self, members: list[str]) -> str:
        parts = [member.split("/") for member in members]
        devices = list(dict.fromkeys(device for device, *_ in parts))
        signals = list(dict.fromkeys(signal for _, _, *own in parts for signal in own))
        what = f"no valid {listed(map(topics.unescape, signals), 5)}" if signals else "no readings"
        if signals and any(len(each) < 3 for each in parts):
            what += ", or no readings at all,"
        return (
            f"{what} from {counted(len(devices), 'device')}: {listed(map(topics.unescape, devices), NAMED)}"
        )


def _member(key: Key) -> str:
    return topics.join(key.device, key.model, key.signal)
