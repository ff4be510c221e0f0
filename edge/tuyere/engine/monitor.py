"""One model on a gateway: it picks its devices and columns out of live blocks, and notices silence."""

from collections.abc import Callable, Iterator, Sequence
from datetime import tzinfo
from fnmatch import fnmatchcase

import numpy as np

from tuyere.block import Block, Devices, Floats, Indices
from tuyere.engine import picking
from tuyere.engine.changes import Change
from tuyere.engine.clocks import Clocks
from tuyere.engine.history import History
from tuyere.engine.pipeline import MAX_ROWS, Pipeline, Result
from tuyere.engine.state import with_row
from tuyere.errors import PayloadError
from tuyere.model import Model
from tuyere.times import format_duration

STEPS_TO_EXPECT_MORE = 3  # a device that spoke once or twice may be a stray message
STRAY_SILENCE = 600.0  # seconds after which it is taken for one
SILENT_GAPS = 5  # where training had no clock, this many of a device's own gaps are silence


def matches(name: str, patterns: Sequence[str]) -> bool:
    return not patterns or any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


class Monitor:
    """Its own device indices are those of its pipeline. `live_names` are its inputs, as sources call them."""

    def __init__(
        self,
        model: Model,
        live_names: Sequence[str],
        devices: Devices,
        patterns: Sequence[str],
        zone: tzinfo | None,
    ) -> None:
        self.model, self.live_names = model, tuple(live_names)
        self.pipeline = Pipeline(model, zone)
        self.history = History(self.pipeline)
        self.index: dict[str, int] = {}
        self.steps = 0
        self.silent_for = np.zeros(0)  # seconds, not counting those for which its source was out
        self.expected = np.zeros(0, bool)  # it has been sending, so its silence means something
        self.stale = np.zeros(0, bool)
        self.source = np.zeros(0, np.int16)  # the number of the source that it was last heard on
        self._written = np.zeros(0, np.int64)  # at the last tick
        self._patience = np.zeros(0)  # as last worked out; 0 once the device has been heard since
        self._devices, self._patterns, self._releases = devices, patterns, devices.releases
        self._own = np.full(devices.limit, picking.UNSEEN, np.int32)
        self._free: list[int] = []
        self._pickers: dict[int, tuple[tuple[str, ...], Callable[..., int]]] = {}  # by source

    def admit(self, name: str, source: int = 0) -> int | None:
        if name not in self.index:
            if not matches(name, self._patterns):
                return None
            try:
                self._devices.index(name)  # one that is known from before a restart keeps its place
            except PayloadError:
                return None
            device = self.index[name] = self.pipeline.admit(name, self._free.pop() if self._free else None)
            self.history.admit(device)
            if device >= len(self.source):
                self.silent_for = with_row(self.silent_for, device)
                self._patience = with_row(self._patience, device)
                self.expected, self.stale = with_row(self.expected, device), with_row(self.stale, device)
                self.source, self._written = with_row(self.source, device), with_row(self._written, device)
            self.source[device], self.silent_for[device] = source, 0
        return self.index[name]

    def run(self, block: Block, clocks: Clocks, source: int) -> Iterator[Result]:
        """Each result joins the history once the caller has dealt with it."""
        self._follow_releases()
        pick, rows = self._picker(block.names, source), len(block.device)
        own, time, values = np.empty(rows, np.int32), np.empty(rows), np.empty((rows, len(self.live_names)))
        while (count := pick(block.device, block.time, block.values, own, time, values)) < 0:
            self._meet(block.device, source)
        if len(self._pickers) > 1:
            self.source[own[:count]] = source
        for start in range(0, count, MAX_ROWS):
            part = slice(start, min(count, start + MAX_ROWS))
            result = self.pipeline.run(own[part], time[part], values[part], clocks)
            self.steps += len(result.steps)
            yield result
            self.history.add(result)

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
            admitted = self.admit(self._devices.names[each], source)
            self._own[each] = picking.UNWANTED if admitted is None else admitted
            if admitted is not None:
                self.source[admitted] = source

    def _follow_releases(self) -> None:
        if self._releases != self._devices.releases:
            self._releases, self._own[:] = self._devices.releases, picking.UNSEEN
            for name in self.index.keys() - self._devices.known.keys():
                self._free.append(self.index.pop(name))
                self.forget(self._free[-1])

    def tick(self, elapsed: float, now: float, sources_out: Sequence[int], peaks: bool) -> Iterator[Change]:
        self._follow_releases()
        written, names = self.history.written[: len(self._written)], self.pipeline.devices
        heard, self._written = written != self._written, written.copy()
        self.silent_for += elapsed * ~np.isin(self.source, sources_out) if sources_out else elapsed
        self.silent_for[heard] = self._patience[heard] = 0
        yield from self.pipeline.conditions.tick(self.silent_for, now, peaks)
        silence = self.model.timing.silence
        if silence is None:
            return
        self.expected |= heard & (written >= STEPS_TO_EXPECT_MORE)
        for device in np.flatnonzero(self.stale & heard).tolist():
            self.stale[device] = False
            yield Change(names[device], "stale", None, False, now)
        overdue = self.expected & ~self.stale & (self.silent_for > np.maximum(self._patience, silence))
        for device in np.flatnonzero(overdue).tolist():
            self._patience[device] = self.patience(device)
            if self.silent_for[device] > self._patience[device]:
                self.stale[device] = True
                message = f"no readings for {format_duration(self.silent_for[device])}"
                yield Change(names[device], "stale", None, True, now, message=message)

    def needed(self, full: bool) -> set[str]:
        """Its devices, but for hosts that have fallen silent and, if the table is `full`, strays."""
        timing = self.model.timing
        idle = self.silent_for > max(STRAY_SILENCE, timing.silence or 0.0)
        brief = self.history.written < STEPS_TO_EXPECT_MORE
        gone = (idle & ~self.expected & (timing.events or full & brief)).tolist()
        return {name for name, device in self.index.items() if not gone[device]}

    def forget(self, device: int) -> None:
        self.expected[device] = self.stale[device] = False
        self.history.written[device] = self._written[device] = 0

    def patience(self, device: int) -> float:
        """How long the device may be silent."""
        timing = self.model.timing
        if timing.period is not None or timing.firm_silence:
            return timing.silence or 0.0
        gaps: Floats = np.diff(self.history.recent(device)[0])
        if len(gaps) < STEPS_TO_EXPECT_MORE - 1:  # known from before a restart, but not its pace
            return 3600.0
        return max(timing.silence or 0.0, SILENT_GAPS * float(np.quantile(gaps, 0.9)))
