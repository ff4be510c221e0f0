"""One model on a gateway: it picks its devices and columns out of live blocks, and notices silence."""

from collections.abc import Iterator, Sequence
from datetime import tzinfo
from fnmatch import fnmatchcase

import numpy as np

from tuyere.block import Block, Devices, Floats, Indices
from tuyere.engine.aligner import Clocks
from tuyere.engine.changes import Change
from tuyere.engine.history import History
from tuyere.engine.pipeline import MAX_ROWS, Pipeline, Result
from tuyere.engine.state import with_row
from tuyere.errors import PayloadError
from tuyere.model import Model
from tuyere.times import format_duration

UNSEEN, UNWANTED = -1, -2
STEPS_TO_EXPECT_MORE = 3  # a device that spoke once or twice may be a stray message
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
        self._devices, self._patterns = devices, patterns
        self._own = np.full(devices.limit, UNSEEN, np.int32)
        self._sources: set[int] = set()

    def admit(self, name: str, source: int = 0) -> int | None:
        if name not in self.index:
            if not matches(name, self._patterns):
                return None
            try:
                self._devices.index(name)  # one that is known from before a restart keeps its place
            except PayloadError:
                return None
            device = self.index[name] = self.pipeline.admit(name)
            self.history.admit(device)
            tables = self.silent_for, self.expected, self.stale, self.source, self._written
            self.silent_for, self.expected, self.stale, self.source, self._written = (
                with_row(table, device) for table in tables
            )
            self.source[device] = source
        return self.index[name]

    def run(self, block: Block, clocks: Clocks, source: int) -> Iterator[Result]:
        """Each result joins the history once the caller has dealt with it."""
        device, time, values = block.device, block.time, block.values
        if block.names != self.live_names:
            values = values.take([block.names.index(name) for name in self.live_names], axis=1)
            if not (ours := ~np.isnan(values).all(axis=1)).all():
                device, time, values = device[ours], time[ours], values[ours]
        own = self._own.take(device)
        if len(own) and own.min() < 0:
            own = self._meet(device, own, source)
            own, time, values = own[own >= 0], time[own >= 0], values[own >= 0]
        self._sources.add(source)
        if len(self._sources) > 1:
            self.source[own] = source
        for start in range(0, len(own), MAX_ROWS):
            part = slice(start, start + MAX_ROWS)
            result = self.pipeline.run(own[part], time[part], values[part], clocks)
            self.steps += len(result.row)
            yield result
            self.history.add(result)

    def _meet(self, device: Indices, own: Indices, source: int) -> Indices:
        for each in set(device[own == UNSEEN].tolist()):
            admitted = self.admit(self._devices.names[each], source)
            self._own[each] = UNWANTED if admitted is None else admitted
            if admitted is not None:
                self.source[admitted] = source
        return self._own.take(device)

    def tick(self, elapsed: float, now: float, sources_out: Sequence[int], peaks: bool) -> Iterator[Change]:
        written, names = self.history.written[: len(self._written)], self.pipeline.devices
        heard, self._written = written != self._written, written.copy()
        self.silent_for += elapsed * ~np.isin(self.source, sources_out) if sources_out else elapsed
        self.silent_for[heard] = 0
        yield from self.pipeline.conditions.tick(self.silent_for, now, peaks)
        silence = self.model.timing.silence
        if silence is None:
            return
        self.expected |= heard & (written >= STEPS_TO_EXPECT_MORE)
        for device in np.flatnonzero(self.stale & heard).tolist():
            self.stale[device] = False
            yield Change(names[device], "stale", None, False, now)
        for device in np.flatnonzero(self.expected & ~self.stale & (self.silent_for > silence)).tolist():
            if self.silent_for[device] > self.patience(device):
                self.stale[device] = True
                message = f"no readings for {format_duration(self.silent_for[device])}"
                yield Change(names[device], "stale", None, True, now, message=message)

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
