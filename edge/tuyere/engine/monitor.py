"""One model on a gateway: it picks its devices and columns out of live blocks, and runs them."""

from collections.abc import Callable, Iterator, Sequence
from datetime import tzinfo
from fnmatch import fnmatchcase

import numpy as np

from tuyere.block import Block, Devices, Floats, Indices
from tuyere.engine import picking
from tuyere.engine.aligner import Aligner
from tuyere.engine.changes import Change
from tuyere.engine.clocks import Clocks
from tuyere.engine.history import History
from tuyere.engine.pipeline import Pipeline, Result
from tuyere.engine.silence import CONDITION, Silence
from tuyere.engine.state import PerDevice
from tuyere.errors import PayloadError
from tuyere.model import Model

SCRATCH_CELLS = 2**17  # small enough to stay in the processor's cache


def matches(name: str, patterns: Sequence[str]) -> bool:
    return not patterns or any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


class Monitor(PerDevice):
    """Its own device indices are those of its pipeline. `live_names` are its inputs, as sources call them.

    Monitors that take turns may share a `scratch` of SCRATCH_CELLS, which spares a flood its page faults. A
    result then holds only until the next.
    """

    ARRAYS = ("source",)

    def __init__(
        self,
        model: Model,
        live_names: Sequence[str],
        devices: Devices,
        patterns: Sequence[str],
        zone: tzinfo | None,
        scratch: Floats | None = None,
        aligner: type[Aligner] | None = None,
    ) -> None:
        self.model = model
        self.live_names = tuple(live_names)
        self.pipeline = Pipeline(model, zone, aligner)
        self.history = History(self.pipeline)
        self.silence = Silence(model.timing, self.history, self.pipeline.devices)
        self.index: dict[str, int] = {}
        self.steps = 0
        self.source = np.zeros(0, np.int16)  # the number of the source that it was last heard on
        self._block_rows = self.pipeline.rows_within(SCRATCH_CELLS)
        self._scratch = scratch if self._block_rows * self.pipeline.cells_per_row <= SCRATCH_CELLS else None
        self.devices = devices
        self._patterns = patterns
        self._releases = devices.releases
        self._own = np.full(devices.limit, picking.UNSEEN, np.int32)
        self._free: list[int] = []
        self._pickers: dict[int, tuple[tuple[str, ...], Callable[..., int]]] = {}  # by source

    def admit(self, name: str, source: int = 0) -> int | None:
        if name not in self.index:
            if not matches(name, self._patterns):
                return None
            try:
                self.devices.index(name)  # one that is known from before a restart keeps its place
            except PayloadError:
                return None
            device = self.index[name] = self.pipeline.admit(name, self._free.pop() if self._free else None)
            self.history.admit(device)
            self.silence.admit(device)
            self.make_room(device)
            self.source[device] = source
        return self.index[name]

    def run(self, block: Block, clocks: Clocks, source: int) -> Iterator[Result]:
        """Each result joins the history once the caller has dealt with it."""
        self._follow_releases()
        pick = self._picker(block.names, source)
        rows = len(block.device)
        own = np.empty(rows, np.int32)
        time = np.empty(rows)
        values = np.empty((rows, len(self.live_names)))
        while (count := pick(block.device, block.time, block.values, own, time, values)) < 0:
            self._meet(block.device, source)
        if len(self._pickers) > 1:
            self.source[own[:count]] = source
        return self._run_own(own[:count], time[:count], values[:count], clocks)

    def _run_own(self, device: Indices, time: Floats, values: Floats, clocks: Clocks) -> Iterator[Result]:
        for start in range(0, len(device), self._block_rows):
            part = slice(start, start + self._block_rows)
            result = self.pipeline.run(device[part], time[part], values[part], clocks, self._scratch)
            self.steps += len(result.steps)
            yield result
            self.history.add(result)

    def end_rounds(self, device: Indices, clocks: Clocks) -> Iterator[Result]:
        """Gives these devices a blank row, at which a limit stops waiting for the rest of a round."""
        blanks = np.full((len(device), len(self.live_names)), np.nan)
        return self._run_own(device, np.full(len(device), np.nan), blanks, clocks)

    def _picker(self, names: tuple[str, ...], source: int) -> Callable[..., int]:
        known = self._pickers.get(source)
        if known is None or (known[0] is not names and known[0] != names):
            places = {name: j for j, name in enumerate(names)}
            columns = np.array([places[name] for name in self.live_names], np.int32)
            shared = names != self.live_names
            pick = picking.pick.bind({"width": len(names)}, columns=columns, shared=shared, own=self._own)
            known = self._pickers[source] = names, pick.call
        return known[1]

    def _meet(self, device: Indices, source: int) -> None:
        for each in dict.fromkeys(device[self._own[device] == picking.NEW].tolist()):
            admitted = self.admit(self.devices.names[each], source)
            self._own[each] = picking.UNWANTED if admitted is None else admitted
            if admitted is not None:
                self.source[admitted] = source

    def _follow_releases(self) -> None:
        if self._releases != self.devices.releases:
            self._releases = self.devices.releases
            self._own[:] = picking.UNSEEN
            for name in self.index.keys() - self.devices.known.keys():
                device = self.index.pop(name)
                self.forget(device)
                self._free.append(device)

    def tick(
        self,
        elapsed: float,
        now: float,
        sources_out: Sequence[int],
        peaks: bool = False,
        reported: Callable[[str], bool] = lambda device: False,
    ) -> Iterator[Change]:
        """What time alone changes. `reported` says whether a device's silence is an alarm already."""
        self._follow_releases()
        if self.index:
            audible = ~np.isin(self.source, sources_out) if sources_out else 1
            heard = self.silence.count(elapsed * audible)
            yield from self.pipeline.conditions.tick(self.silence.seconds, now, peaks)
            yield from self.silence.judge(heard, now, reported)

    def switch(
        self, device: int, name: str, signal: str | None, on: bool, level: float | None = None
    ) -> bool:
        """Set a condition from outside, as after a restart. False if the device has no such condition."""
        if (name, signal) == CONDITION:
            return self.silence.switch(device, on)
        return self.pipeline.conditions.switch(device, name, signal, on, level)

    def learn_from(self, other: "Monitor") -> None:
        """Take over what another monitor of the same model remembers. Nothing is learnt from events."""
        if self.model.timing.events:
            return
        for name, theirs in other.index.items():
            device = self.admit(name, int(other.source[theirs]))
            if device is not None and other.history.written[theirs]:
                self.pipeline.restore(device, other.pipeline.checkpoint(theirs))

    def needed(self, full: bool) -> set[str]:
        gone = self.silence.gone(full).tolist()
        return {name for name, device in self.index.items() if not gone[device]}

    def forget(self, device: int) -> None:
        self.history.written[device] = self.history.heard[device] = 0
        self.silence.forget(device)
