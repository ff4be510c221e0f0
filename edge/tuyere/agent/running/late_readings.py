"""Judges the readings that reach a limit after newer ones: a backlog, a resend, or a clock that was set back.

They cannot be told apart when they come, so they run through a copy of the limit. It may raise an alarm that
the journal does not already have, and clears only what it raised. Once the present has been heard and no more
late readings come, the copy is given the present's, until it has nothing left on or pending.
"""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from msgspec import Struct, msgpack
from msgspec.structs import replace

from tuyere.agent.dispatch import Dispatch
from tuyere.agent.plans import Plan
from tuyere.agent.running.captures import Captures
from tuyere.agent.running.checkpoints import DAMAGE
from tuyere.agent.running.runners import Runner
from tuyere.alarms import Key
from tuyere.block import Block, Mask
from tuyere.engine import Change, Result
from tuyere.engine.clocks import Clocks
from tuyere.engine.conditions import Delay
from tuyere.engine.every_reading import AnyOrder, EveryReading
from tuyere.engine.monitor import Monitor
from tuyere.engine.silence import STALE
from tuyere.quality import LATE, MISSING, REPEAT
from tuyere.store.journal import SAME_TIME

TOGETHER = 2.0  # seconds within which readings belong to one upload
SLOWEST_UPLOAD = 300.0  # seconds between the readings of a backlog that is sent a little at a time


@dataclass(slots=True)
class Upload:
    """A device's latest run of late readings. Moments are by the steady clock."""

    arrival: float  # of the last
    pause: float  # after which it has ended
    time: float  # of the last that the copy was given
    began: float = math.nan  # when the first came, of those that were not retained
    followed: float = math.nan  # when the copy was last given the present


class Kept(Struct, array_like=True):
    """A device for which the copy has something on or pending. A sender of changes will not say it again."""

    source: int
    time: float
    state: bytes
    on: list[tuple[str, str | None]]
    raised: list[Key]
    delays: list[Delay]


def shelf_of(plan: Plan) -> str:
    return f"late/{plan.key}"


class LateRunner:
    def __init__(self, present: Runner, aligner: EveryReading, dispatch: Dispatch) -> None:
        plan = present.plan
        model = replace(plan.model, alarms=[rule for rule in plan.model.alarms if rule.name != STALE])
        self._name = plan.name
        self._patience = next((rule.limit for rule in plan.model.alarms if rule.name == STALE), 0.0)
        self._present = present.monitor
        self._aligner = aligner
        self._monitor = Monitor(model, plan.live_names, present.monitor.devices, (), None, aligner=AnyOrder)
        assert isinstance(self._monitor.pipeline.aligner, AnyOrder)
        self._own_aligner = self._monitor.pipeline.aligner
        self._conditions = self._monitor.pipeline.conditions
        self._captures = Captures(self._monitor, dispatch.journal)
        self._book = dispatch.book
        self._journal = dispatch.journal
        self._uploads: dict[str, Upload] = {}
        self._raised: set[Key] = set()  # the alarms that stand for its sake
        self._database = dispatch.database
        self._shelf = shelf_of(plan)
        self._changed: set[str] = set()  # the devices that are to be kept

    def restore(self, clocks: Clocks) -> None:
        """Takes back its own alarms from the present, which has resumed all that stand."""
        for key, content in self._database.items(self._shelf):
            name = str(key)
            self._changed.add(name)
            with suppress(*DAMAGE):
                kept = msgpack.decode(content, type=Kept)
                own = self._present.admit(name)
                device = None if own is None else self._monitor.admit(name, kept.source)
                if own is None or device is None:
                    continue
                self._monitor.pipeline.restore(device, np.frombuffer(kept.state))
                self._uploads[name] = Upload(clocks.steady, TOGETHER, kept.time)
                for condition in kept.on:
                    self._conditions.switch(device, *condition, True)
                for alarm in kept.raised:
                    self._raised.add(alarm)
                    self._present.switch(own, alarm.name, alarm.signal, False)
                for delay in kept.delays:
                    self._conditions.resume_delay(device, delay, clocks)

    def keep(self, clocks: Clocks) -> None:
        """Before the readings that changed it are acknowledged."""
        monitor = self._monitor
        self._changed.update(monitor.pipeline.devices[device] for device in self._conditions.retimed)
        self._conditions.retimed.clear()
        while self._changed:
            name = self._changed.pop()
            device = monitor.index.get(name)
            if device is not None and name in self._uploads and (engaged := self._conditions.engaged(device)):
                kept = Kept(
                    source=int(monitor.source[device]),
                    time=self._uploads[name].time,
                    state=monitor.pipeline.checkpoint(device).tobytes(),
                    on=[condition for condition, on in engaged.items() if on],
                    raised=[key for key in self._raised if key.device == name],
                    delays=self._conditions.delays(device, clocks),
                )
                self._database.put(self._shelf, name, msgpack.encode(kept), urgent=True)
            elif self._database.get(self._shelf, name):
                self._database.delete(self._shelf, name, urgent=True)

    def take_rejects(self, result: Result, clocks: Clocks, source: int) -> None:
        """The present's late rows; and its repeats, with which a resend ends."""
        device, time, values = result.given
        names = self._present.pipeline.devices
        late = result.verdicts == LATE
        if not (self._uploads or late.any()):
            return
        uploading = [self._present.index[name] for name in self._uploads.keys() & self._present.index.keys()]
        rows = late | (result.verdicts == REPEAT) & np.isin(device, np.r_[uploading, device[late]])
        if rows.any():
            known = self._present.devices.known
            shared = np.array([known[names[each]] for each in device[rows].tolist()], np.int32)
            block = Block(self._present.live_names, shared, time[rows], values[rows])
            self.take(block, clocks, source, live=True)

    def take(self, block: Block, clocks: Clocks, source: int, live: bool = False) -> None:
        names = self._present.devices.names
        for shared, time in dict(zip(block.device.tolist(), block.time.tolist(), strict=True)).items():
            name = names[shared]
            last = self._uploads.get(name)
            interval = clocks.steady - last.arrival if last else math.inf
            pause = TOGETHER + (2 * interval if interval < SLOWEST_UPLOAD else 0.0)
            began = last.began if last and not math.isnan(last.began) else clocks.steady
            self._uploads[name] = Upload(clocks.steady, pause, time, began if live else math.nan)
            if self._aligner.joint and not (last and math.isnan(last.followed)):
                self._lend_states(name, block, int(np.argmax(block.device == shared)))
        self._run(block, clocks, source, live)
        self.keep(clocks)

    def _lend_states(self, name: str, block: Block, row: int) -> None:
        """A backlog does not repeat a signal that is sent when it changes, so the present's must do."""
        own = self._aligner.timelines[self._present.index[name]]
        if name in self._monitor.index:
            theirs = self._own_aligner.streams[self._monitor.index[name]]
            if theirs.newest < block.time[row] and theirs.heard > np.nan_to_num(own.stream.heard):
                return  # it has had all that came since, from a clock that is not yet believed
        for j, signal in enumerate(self._present.live_names):
            column = block.names.index(signal)
            if math.isnan(block.values[row, column]) and not own.paces.regular[j]:
                last = own.stream.signals.last[j]
                overtook = last.read_at - last.interval <= block.time[row] < last.read_at
                block.values[row, column] = own.paces.before[j] if overtook else last.value

    def _run(self, block: Block, clocks: Clocks, source: int, live: bool = False) -> None:
        for result in self._monitor.run(block, Clocks(clocks.wall, clocks.steady), source):
            self._report(result.changes, result)
            if live and self._patience and len(result.steps):
                self._vouch(result)

    def _vouch(self, result: Result) -> None:
        """A device is not stale while all the signals that it has had are judged here.

        Old readings that come all at once may be sent by anyone, so they must have gone on coming.
        """
        names = [self._monitor.pipeline.devices[each] for each in result.steps.device.tolist()]
        own = np.array([self._present.index[name] for name in names], np.int32)
        lasting = np.array(
            [self._uploads[name].arrival - self._uploads[name].began > TOGETHER for name in names]
        )
        never_had = np.isnan(self._aligner.streams.signals.last.read_at[own])
        fresh = result.matrices["ages"] <= self._patience
        whole = (never_had | fresh).all(axis=1) & (result.steps.quality != MISSING)
        self._present.silence.vouch(own[whole & lasting])

    def _report(self, changes: Iterable[Change], result: Result | None) -> None:
        for change in changes:
            key = Key(change.device, self._name, change.name, change.signal)
            self._changed.add(change.device)
            if not change.on:
                if key in self._raised:
                    self._raised.remove(key)
                    if not self._on_at_present(key):
                        self._book.report(self._name, change)
            elif not (self._on_at_present(key) or self._journal.covers(key, change.time)):
                self._raised.add(key)
                alarm = self._book.report(self._name, change)
                if alarm and result:
                    self._captures.begin(alarm.occurrence, result, change.step)
                elif alarm:
                    self._captures.begin_now(alarm.occurrence, self._monitor.index[change.device])

    def _on_at_present(self, key: Key) -> bool:
        device = self._present.index.get(key.device)
        engaged = {} if device is None else self._present.pipeline.conditions.engaged(device)
        return engaged.get((key.name, key.signal), False)

    def yield_to(self, changes: Iterable[Change]) -> None:
        """An alarm that the present has raised or cleared is the present's."""
        keys = self._raised & {
            Key(change.device, self._name, change.name, change.signal) for change in changes
        }
        self._raised -= keys
        self._changed.update(key.device for key in keys)

    def run_out(self, clocks: Clocks, deaf: Sequence[int]) -> None:
        held_back = np.isin(self._monitor.source, deaf)
        for name, upload in list(self._uploads.items()):
            device = self._monitor.index.get(name)
            if device is None or name not in self._present.index:
                self.forget(name)
            elif self._conditions.engaged(device):
                held_back[device] |= self._follow_present(name, upload, clocks)
            elif clocks.steady - upload.arrival > SLOWEST_UPLOAD:
                del self._uploads[name]
        self._report(self._conditions.run_out(clocks.steady, held_back), None)
        self.keep(clocks)
        self._captures.tick(-math.inf)

    def _follow_present(self, name: str, upload: Upload, clocks: Clocks) -> bool:
        """True while it waits for more of what must be a backlog, since the present came with it."""
        own = self._aligner.timelines[self._present.index[name]]
        first = math.isnan(upload.followed)
        last = own.stream.signals.last
        heard: Mask = own.paces.heard > (upload.arrival - TOGETHER if first else upload.followed)
        if first:
            heard &= last.read_at >= min(upload.time + SAME_TIME, own.stream.newest)  # not the late ones
        if not heard.any():
            return False
        if clocks.steady - upload.arrival < upload.pause:
            return True
        values = [np.where(heard, last.value, np.nan)]
        if first:  # the last late reading stood until the next: one that is known, or else a usual gap on
            previous = last.read_at - last.interval
            earlier = heard & (previous > upload.time + SAME_TIME)
            known = float(np.where(earlier, previous, last.read_at)[heard].min())
            usual = float(np.where(own.paces.regular, own.paces.usual, np.inf)[heard].min())
            times = [max(upload.time, min(known, upload.time + usual))]
            if earlier.any():
                values.insert(0, np.where(earlier, own.paces.before, np.nan))
                times.append(times[0] + float(last.interval[earlier].max()))
        else:
            times = [upload.time + clocks.steady - upload.followed]
        upload.time = times[-1]
        upload.followed = clocks.steady
        shared = np.full(len(times), self._present.devices.known[name], np.int32)
        source = int(self._monitor.source[self._monitor.index[name]])
        self._run(Block(self._present.live_names, shared, np.array(times), np.array(values)), clocks, source)
        return False

    def forget(self, name: str) -> None:
        self._uploads.pop(name, None)
        self._changed.add(name)
        self._raised = {key for key in self._raised if key.device != name}
        if name in self._monitor.index:
            self._monitor.pipeline.admit(name, self._monitor.index[name])
