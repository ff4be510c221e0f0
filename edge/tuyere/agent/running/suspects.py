"""One alarm for all of a model's devices that may have learnt a fault as normal, or never end their warm-up.

Acknowledging it accepts the baselines. When more devices join, it is raised anew, so that none is accepted
unseen. Devices that warm up together are waited for, and so make one alarm.
"""

import math
import shlex
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import islice

import numpy as np
from msgspec import DecodeError, Struct, msgpack

from tuyere.agent.dispatch import Dispatch
from tuyere.agent.plans import Plan
from tuyere.alarms import Event, Key, State
from tuyere.block import Floats, RowNumbers
from tuyere.engine import Cause, Change
from tuyere.engine.monitor import Monitor
from tuyere.engine.state import PerDevice
from tuyere.quality import WARMING_UP
from tuyere.text import counted
from tuyere.times import SECONDS, format_duration

SUSPECT_BASELINE = "suspect-baseline"
FORMAT = 1
WHOLE_DEVICE = ""  # in place of a signal
SHOWN = 3  # devices in a message, and signals of each
GATHER = 3.0  # seconds for which others may join the first
TOGETHER = 0.1  # of a warm-up; so long is a device waited for that is as near to its end
OVERDUE = 3  # times as long as a warm-up should take
LEAST_PATIENCE = 3600.0  # seconds
IDLE = 0.25  # of that patience; a device that has been silent for longer is not warming up


class Suspect(Struct, omit_defaults=True):
    doubts: dict[str, str] = {}  # by signal
    accepted: set[str] = set()
    waited: float = 0.0  # seconds of warm-up, as at the last stop
    overdue: bool = False
    told: bool = False


class Suspects(PerDevice):
    ARRAYS = ("_waited",)

    def __init__(self, plan: Plan, monitor: Monitor, dispatch: Dispatch, warm_rows: int) -> None:
        period = plan.model.timing.period
        self.warm_up = warm_rows * (period or 0.0)  # seconds
        self._patience = max(OVERDUE * self.warm_up, LEAST_PATIENCE) if period else SECONDS["day"]
        self._warm_rows = warm_rows
        self._plan = plan
        self._monitor = monitor
        self._database = dispatch.database
        self._book = dispatch.book
        self._gateway = dispatch.settings.name
        self._shelf = f"suspects/{FORMAT}/{plan.key}"
        self._listed: dict[str, Suspect] = {}  # those with doubts, or overdue
        self._key: Key | None = None  # of the alarm
        self._changed = False
        self._gathered = 0.0  # seconds since the first that has not been told of
        self._waited = np.zeros(0)

    def start(self, applies: Callable[[int], bool]) -> set[Key]:
        """Doubts rest while a model runs that was trained on the device. Gives the alarm, if it stands."""
        for key, alarm in self._book.standing.items():
            if (key.model, key.name) == (self._plan.name, SUSPECT_BASELINE) and alarm.on:
                self._key = key
        for name in [str(key) for key, _ in self._database.items(self._shelf)]:
            device = self._monitor.admit(name)
            if device is not None:
                suspect = self._read(name)
                if applies(device):
                    suspect.told &= self._key is not None
                    self._write(name, suspect)
                    self.make_room(device)
                    self._waited[device] = suspect.waited
                elif suspect.told:
                    suspect.told = False
                    self._database.put(self._shelf, name, msgpack.encode(suspect))
        self._changed = True
        return {self._key} if self._key else set()

    def _read(self, name: str) -> Suspect:
        with suppress(DecodeError):
            return msgpack.decode(self._database.get(self._shelf, name) or b"", type=Suspect)
        return Suspect()

    def _write(self, name: str, suspect: Suspect) -> None:
        self._changed |= self._listed.pop(name, None) is not None
        if suspect.doubts or suspect.overdue:
            self._listed[name] = suspect
        else:
            suspect.told = False
        if suspect == Suspect():
            self._database.delete(self._shelf, name)
        elif (content := msgpack.encode(suspect)) != self._database.get(self._shelf, name):
            self._database.put(self._shelf, name, content)

    def judge(self, name: str, doubts: dict[str, str]) -> None:
        """The device has learnt something, or must do so in doubt."""
        suspect = self._read(name)
        for signal in doubts:
            if signal not in suspect.accepted and signal not in suspect.doubts:
                suspect.doubts[signal] = doubts[signal]
                suspect.told = False
        self._end_wait(name, suspect)

    def drop(self, name: str, signals: Collection[str] = ()) -> None:
        """These signals, or else all, are to be learnt anew or not at all."""
        suspect = self._read(name) if signals else Suspect()
        suspect.doubts = {signal: doubt for signal, doubt in suspect.doubts.items() if signal not in signals}
        suspect.accepted.difference_update(signals)
        self._end_wait(name, suspect)

    def _end_wait(self, name: str, suspect: Suspect) -> None:
        device = self._monitor.index[name]
        self.make_room(device)
        self._waited[device] = suspect.waited = 0.0
        suspect.overdue = False
        self._write(name, suspect)

    def save(self) -> None:
        for device in np.flatnonzero(self._waited).tolist():
            self._keep_wait(device)

    def _keep_wait(self, device: int) -> None:
        name = self._monitor.pipeline.devices[device]
        suspect = self._read(name)
        suspect.waited = float(self._waited[device])
        if suspect.waited > self._patience and not suspect.overdue:
            suspect.overdue = True
            suspect.told = False
        self._write(name, suspect)

    def tick(self, elapsed: float, now: float, due: Floats) -> None:
        """`due` is each device's count of steps at which it may end its warm-up."""
        history = self._monitor.history
        warming = np.flatnonzero(history.quality == WARMING_UP)
        if len(warming):
            self.grow_to(len(history.quality))
            silence = self._monitor.silence
            heard = (silence.seconds[warming] < IDLE * self._patience) & ~silence.on[warming]
            warming = warming[heard & silence.regular[warming]]  # a stray's wait would be kept for ever
            self._wait(warming, elapsed)
        if not (self._listed or self._key):
            return
        self._accept_if_acknowledged()
        if all(suspect.told for suspect in self._listed.values()):
            self._gathered = 0.0
        else:
            self._gathered += elapsed
            known = warming[warming < len(due)]
            rows_left = np.min(due[known] - history.written[known], initial=math.inf)
            others_near = rows_left <= TOGETHER * self._warm_rows
            if self._gathered >= max(GATHER, TOGETHER * self.warm_up * others_near):
                self._raise(now)
        if self._changed and self._key:
            self._report(self._key, now)
        self._changed = False

    def _wait(self, devices: RowNumbers, elapsed: float) -> None:
        """Kept at each quarter of the patience, so that kills do not put the alarm off for ever."""
        quarter = self._patience / 4
        before = np.maximum(np.ceil(self._waited[devices] / quarter), 1)
        self._waited[devices] += elapsed
        for device in devices[self._waited[devices] > before * quarter].tolist():
            self._keep_wait(device)

    def _accept_if_acknowledged(self) -> None:
        """A device that is still not watched stays in the alarm."""
        alarm = self._book.standing.get(self._key) if self._key else None
        if alarm and alarm.state == State.ACKNOWLEDGED:
            for name, suspect in list(self._listed.items()):
                if suspect.told and suspect.doubts:
                    suspect.accepted.update(suspect.doubts)
                    suspect.doubts = {}
                    self._write(name, suspect)

    def _raise(self, now: float) -> None:
        if self._key:
            self._book.act(self._key, Event.REMOVE, now, "raised anew")
        for name, suspect in list(self._listed.items()):
            suspect.told = True
            self._write(name, suspect)
        device = next(iter(self._listed)) if len(self._listed) == 1 else self._gateway
        self._key = Key(device, self._plan.name, SUSPECT_BASELINE, None)
        self._changed = True

    def _report(self, key: Key, now: float) -> None:
        told = {name: suspect for name, suspect in sorted(self._listed.items()) if suspect.told}
        signals = dict.fromkeys(signal for each in told.values() for signal in each.doubts if signal)
        causes = tuple(map(Cause, islice(signals, SHOWN)))
        message = self._message(told) if told else ""
        self._book.report(
            key.model, Change(key.device, key.name, None, bool(told), now, causes=causes, message=message)
        )
        self._key = key if told else None

    def _message(self, told: dict[str, Suspect]) -> str:
        doubted = {name: suspect.doubts for name, suspect in told.items() if suspect.doubts}
        overdue = [name for name, suspect in told.items() if suspect.overdue]
        sentences = []
        if doubted:
            devices = [f"{name} ({_doubts_text(doubts)})" for name, doubts in doubted.items()]
            name = shlex.quote(next(iter(doubted))) if len(doubted) == 1 else "NAME"
            sentences += [
                f"{_devices_text(devices)} may have learnt a fault as normal",
                "If that is how it should run, acknowledge this alarm",
                f"If not, mend it and run `tuyere alarms rebaseline {name}`",
            ]
        if overdue:
            waited = format_duration(self._patience)
            sentences += [
                f"{_devices_text(overdue)} cannot be watched: still warming up after {waited}",
                "Check that readings come at the pace of training, or train again with a record of its own",
            ]
        return ". ".join(sentences)


def _first(items: list[str], separator: str) -> str:
    more = len(items) - SHOWN
    return separator.join(items[:SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def _doubts_text(doubts: dict[str, str]) -> str:
    return _first([f"{signal} {doubt}".strip() for signal, doubt in doubts.items()], "; ")


def _devices_text(devices: list[str]) -> str:
    return devices[0] if len(devices) == 1 else f"{counted(len(devices), 'device')}, {_first(devices, ', ')},"
