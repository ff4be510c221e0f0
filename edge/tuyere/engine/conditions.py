"""A model's alarm rules at work: which conditions hold for each device."""

import math
from collections.abc import Iterator

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tuyere.block import Floats, Mask
from tuyere.engine.changes import Change, Condition, conditions_of
from tuyere.engine.clocks import Clocks
from tuyere.engine.latches import Latch, Switching, Threshold, Timer, latch, says_otherwise
from tuyere.engine.state import PerDevice
from tuyere.model import Model
from tuyere.stages import Chain, Steps

LATCH_CELLS = Latch.layout.cells({})
TIMER_CELLS = Timer.layout.cells({})
SWITCHING_CELLS = Switching.layout.cells({})
DUE = Timer.layout.offset("due", {})


class Delay(Struct, array_like=True):
    """One that is running, in a form that outlasts a restart and a change to its rule."""

    name: str
    signal: str | None
    raises: bool  # else it will clear
    level: float
    began: float  # by the steps' clock
    time: float  # at which it began, by the readings' own times
    arrival: float  # and by our wall clock


class Conditions(PerDevice):
    ARRAYS = "standing", "_latches", "_timers"

    def __init__(self, model: Model, chain: Chain, names: list[str]) -> None:
        self._names = names
        self._width = chain.width
        self._conditions = [condition for rule in model.alarms for condition in conditions_of(rule, chain)]
        self._keys = [(each.rule.name, each.signal) for each in self._conditions]
        self._places = {key: which for which, key in enumerate(self._keys)}
        self._counted = np.array([each.rule.advisory is not True for each in self._conditions])
        self._ticked = any(rule.expires is not None or rule.reports_peak for rule in model.alarms)
        self.timed = [which for which, each in enumerate(self._conditions) if each.has_timer]
        self.retimed: set[int] = set()  # devices whose delays have started or stopped, until this is cleared
        self.standing = np.zeros(0, np.int32)  # how many of each device's conditions are on
        self._latches = np.zeros((0, len(self._conditions), LATCH_CELLS))
        self._timers = np.zeros((0, len(self.timed), TIMER_CELLS))
        self._found = np.empty((0, SWITCHING_CELLS))
        self._most_per_step = len(self._conditions) + len(self.timed) + bool(self.timed)
        if self._conditions:
            longest_gap = model.timing.silence or max(signal.hold for signal in model.inputs)
            timers = {which: place for place, which in enumerate(self.timed)}
            thresholds = [
                _threshold(each, timers.get(which, -1)) for which, each in enumerate(self._conditions)
            ]
            sizes = {"width": chain.width, "timed": len(self.timed)}
            self._latch = latch.bind(sizes, thresholds=np.array(thresholds), longest_gap=longest_gap)

    def admit(self, device: int) -> None:
        known = len(self._timers)
        self.make_room(device)
        self._latches[device] = self.standing[device] = 0
        self._timers[known:] = self._timers[device] = math.inf

    def run(self, steps: Steps, table: Floats, arrival: float) -> tuple[NDArray[np.int8], list[Change]]:
        """Also gives, for each step, whether any condition holds."""
        alarm = np.zeros(len(steps.cells), np.int8)
        if not self._conditions:
            return alarm, []
        room = len(alarm) * self._most_per_step
        if room > len(self._found):  # kept, since a large block that comes and goes costs page faults
            self._found = np.empty((room, SWITCHING_CELLS))
        found = self._found
        memory = self._latches, self._timers, self.standing
        count = self._latch.call(arrival, *memory, steps.cells, table, alarm, found)
        if not count:
            return alarm, []
        changes: list[Change] = []
        devices = steps.device
        for row, which, time, level, is_news, on, _, waited, peak, _ in found[:count].tolist():
            step = int(row)
            device = int(devices[step])
            if which < 0:
                self.retimed.add(device)
                continue
            condition = self._conditions[int(which)]
            name = self._names[device]
            if is_news:
                changes += filter(None, [condition.news(name, time, table[step], step)])
            elif on:
                cells = self._with_level(condition, level) if condition.has_timer else table[step]
                changes.append(condition.raised(name, time, cells, step, waited))
            else:
                changes.append(condition.at_peak(name, False, time, peak, step))
        return alarm, changes

    def _with_level(self, condition: Condition, level: float) -> Floats:
        """Stands in for the row that the level came in, which may be long gone."""
        cells = np.full(self._width, np.nan)
        cells[condition.column] = condition.sign * level
        return cells

    def run_out(self, steady: float, held_back: Mask | bool = False) -> Iterator[Change]:
        """Switch the conditions whose delays have run out since their last readings."""
        for device, place in np.argwhere(held_back < (self._timers[..., DUE] <= steady).T)[:, ::-1].tolist():
            which = self.timed[place]
            condition = self._conditions[which]
            _, _, level, time = self._timers[device, place].tolist()
            on = not Latch.view(self._latches[device, which]).on
            self._set(device, which, on, level)
            self.retimed.add(device)
            name = self._names[device]
            if on:
                yield condition.raised(
                    name, time, self._with_level(condition, level), -1, condition.delay(on)
                )
            else:
                yield condition.at_peak(name, False, time, level)

    def delays(self, device: int, clocks: Clocks) -> list[Delay]:
        """Those that are running."""
        found = []
        for which, (began, due, level, time) in zip(self.timed, self._timers[device].tolist(), strict=True):
            if due < math.inf:
                condition = self._conditions[which]
                raises = not Latch.view(self._latches[device, which]).on
                delay = condition.delay(raises)
                times = began, time - delay, due - delay + clocks.wall - clocks.steady
                found.append(
                    Delay(condition.rule.name, condition.signal, raises, condition.sign * level, *times)
                )
        return found

    def resume_delay(self, device: int, delay: Delay, clocks: Clocks) -> None:
        """Unless its rule is gone, or would no longer be switched by its level."""
        which = self._places.get((delay.name, delay.signal))
        if which is None or which not in self.timed:
            return
        condition = self._conditions[which]
        held = Latch.view(self._latches[device, which])
        level = condition.sign * delay.level
        if bool(held.on) != delay.raises and says_otherwise(
            Threshold.view(_threshold(condition, 0)), held, level
        ):
            held.rows = 1
            wait = condition.delay(delay.raises)
            passed = max(0.0, clocks.wall - delay.arrival)  # our clock may have fallen back
            due = clocks.steady + wait - passed
            timer = Timer.pack(began=delay.began, due=due, level=level, time=delay.time + wait)
            self._timers[device, self.timed.index(which)] = timer

    def engaged(self, device: int) -> dict[tuple[str, str | None], bool]:
        """The conditions that are on, as true, and those whose delay is running."""
        latches = Latch.view(self._latches[device])
        found = np.flatnonzero(latches.on + latches.rows).tolist()
        return {self._keys[which]: bool(latches.on[which]) for which in found}

    def tick(self, silent_for: Floats, time: float, peaks: bool) -> Iterator[Change]:
        """Clear the conditions that have expired, and with `peaks` give news of those that report theirs."""
        for device in np.flatnonzero(self.standing).tolist() if self._ticked else ():
            latches = Latch.view(self._latches[device])
            for which in np.flatnonzero(latches.on).tolist():
                condition = self._conditions[which]
                peak = float(latches.peak[which])
                rule = condition.rule
                expired = rule.expires is not None and silent_for[device] >= rule.expires
                if expired:
                    self._set(device, which, False)
                if expired or (peaks and rule.reports_peak):
                    yield condition.at_peak(self._names[device], not expired, time, peak)

    def level(self, row: Floats, name: str, signal: str) -> float:
        """Of one condition, in a row of the model's table."""
        return float(row[self._conditions[self._places[name, signal]].column])

    def count_devices_in_alarm(self) -> int:
        return int(np.count_nonzero(self.standing))

    def switch(
        self, device: int, name: str, signal: str | None, on: bool, level: float | None = None
    ) -> bool:
        """Set a condition from outside, as after a restart. False if there is none of that name."""
        which = self._places.get((name, signal))
        if which is not None:
            sign = self._conditions[which].sign
            self._set(device, which, on, -math.inf if level is None else sign * level)
        return which is not None

    def _set(self, device: int, which: int, on: bool, peak: float = -math.inf) -> None:
        self._latches[device, which] = Latch.pack(on=on, peak=peak, edition=math.nan)
        self.standing[device] = np.count_nonzero(Latch.view(self._latches[device]).on * self._counted)
        if which in self.timed:
            self._timers[device, self.timed.index(which)] = math.inf


def _threshold(condition: Condition, timer: int) -> np.ndarray:
    rule = condition.rule
    limit = condition.sign * condition.limit
    shared = ("on_delay", "off_delay", "on_rows", "off_rows", "needs_level")
    own = {name: getattr(rule, name) for name in shared}
    return Threshold.pack(
        sign=condition.sign,
        limit=limit,
        clear=limit - rule.deadband,
        column=condition.column,
        timer=timer,
        edition=condition.edition,
        counts=rule.advisory is not True,
        **own,
    )
