"""A runner's `stale` alarms: each says why, and none is raised where another already tells of its cause."""

from collections.abc import Iterable

from msgspec.structs import replace

from tuyere import quality
from tuyere.agent.dispatch import Dispatch
from tuyere.agent.plans import LimitPlan, Plan
from tuyere.agent.running.dropouts import Dropouts
from tuyere.engine import Change, Result
from tuyere.engine.monitor import Monitor
from tuyere.engine.silence import CONDITION, STALE

# All plans of limits share a device's `stale`, so this shelf has the key of the one that raised it.
MISSED_BY = "missed-by"
DROPPED = {
    quality.REPEAT: "it sends the same time and values again; check its clock",
    quality.LATE: "its readings are dropped, as older than its last; check its clock",
    quality.FUTURE: "its readings are dropped, as from the future; check its clock, and the gateway's",
}
UNUSED_BY_LIMITS = DROPPED | {  # which judge late readings too
    quality.LATE: "it sends only old readings, which repeat or lack a signal; check its clock",
}


class StaleAlarms:
    def __init__(self, plan: Plan, monitor: Monitor, dispatch: Dispatch) -> None:
        self._plan = plan
        self._monitor = monitor
        self._dispatch = dispatch
        self._columns = {signal.name: j for j, signal in enumerate(plan.model.inputs)}
        self._covered: set[tuple[str, str]] = set()  # devices' signals that are stale, but no alarm
        self.dropouts = Dropouts(monitor)
        self._unheard = monitor.pipeline.aligner.unheard

    def sift(self, changes: Iterable[Change], result: Result | None) -> list[Change]:
        """The changes that the book should hear."""
        kept = []
        any_stale = False
        for change in changes:
            if change.name != STALE:
                kept.append(change)
                continue
            any_stale = True
            if change.signal is None:
                kept.append(self._explained(change) if change.on else change)
            elif change.on:
                kept += self._of_signal(change, change.signal, result)
            else:
                self._covered.discard((change.device, change.signal))
                kept.append(change)
        kept = self.dropouts.sift(kept, result)
        if not any_stale:
            return kept
        for change in kept if isinstance(self._plan, LimitPlan) else ():
            if change.on and (change.name, change.signal) == CONDITION:
                self._dispatch.database.put(MISSED_BY, change.device, self._plan.key.encode())
        return self._dispatch.floods.sift(self._plan.name, kept)

    def _explained(self, change: Change) -> Change:
        device = self._monitor.index[change.device]
        dropped = UNUSED_BY_LIMITS if isinstance(self._plan, LimitPlan) else DROPPED
        why = dropped.get(self._monitor.history.verdict[device])
        why = why or self._dispatch.why_unread(change.device, self._monitor.silence.seconds[device])
        return replace(change, message=f"{change.message}: {why}") if why else change

    def _of_signal(self, change: Change, signal: str, result: Result | None) -> list[Change]:
        """A device with no valid reading at all is one alarm."""
        silence = self._monitor.silence
        device = self._monitor.index[change.device]
        blind = result and result.steps.quality[change.step] == quality.MISSING and len(self._columns) > 1
        found = []
        if blind and not silence.on[device] and self._plan.model.timing.silence is not None:
            silence.expect(device)
            silence.switch(device, True)
            message = "it sends no valid reading; check its sensors"
            found.append(
                Change(change.device, *CONDITION, True, change.time, message=message, step=change.step)
            )
        if not self._is_covered(device, signal):
            return [*found, change]
        self._covered.add((change.device, signal))
        return found

    def _is_covered(self, device: int, signal: str) -> bool:
        """By its device's alarm, or by the roll call's for a signal that no device has sent."""
        monitor = self._monitor
        if monitor.silence.on[device] and len(self._columns) > 1:
            return True
        column = self._columns.get(signal)
        return column is not None and self._unheard(device)[column] and self._unheard()[column]

    def review(self) -> None:
        """A condition whose cover has gone is switched off, so that its next rows raise it."""
        if not self._covered:
            return
        monitor = self._monitor
        unheard = self._unheard().tolist()
        for name, signal in list(self._covered):
            device = monitor.index.get(name)
            if device is None or not (monitor.silence.on[device] or unheard[self._columns.get(signal, 0)]):
                self._covered.remove((name, signal))
                if device is not None:
                    monitor.switch(device, STALE, signal, False)
