"""The gateway's own alarms. A lost broker, port or PLC is one alarm, and its devices' silence is excused."""

import math
from collections import deque
from collections.abc import Collection

import numpy as np

from tuyere.agent.dispatch import Dispatch
from tuyere.agent.running.runners import Runner
from tuyere.agent.settings import GATEWAY
from tuyere.alarms import Key, State
from tuyere.engine import Change
from tuyere.mqtt.link import ANSWER_SECONDS
from tuyere.sources.intake import Intake
from tuyere.times import format_duration

GRACE = 2.0  # seconds of trouble that are no news
CROWD = 3  # this many devices falling silent together have one cause
NOT_KEPT = "alarms go on, but would not survive a restart"

Troubles = dict[tuple[str, str], str | None]  # by part and alarm: the message, or None if all is well


class Outages:
    def __init__(self, intake: Intake, dispatch: Dispatch, heard: set[str]) -> None:
        self.out: list[int] = []  # the sources, by number, that their devices cannot be heard through
        self._intake = intake
        self._dispatch = dispatch
        self._heard = heard  # the sources that have given readings since the last tick
        self._lasted: dict[tuple[str, str], float] = {}
        self._quiet_for = dict.fromkeys(intake.inlets, 0.0)

    def tick(self, elapsed: float, now: float, runners: Collection[Runner]) -> None:
        dispatch = self._dispatch
        link = self._intake.link
        _terminal, *sinks = dispatch.sinks
        troubles: Troubles = {(sink.name, "sink-down"): sink.problem for sink in sinks}
        problem = dispatch.database.problem
        troubles[dispatch.settings.name, "storage"] = problem and f"{NOT_KEPT}: {problem}"
        if link:
            why = link.problem or "connecting"
            troubles["broker", "source-down"] = None if link.online else f"{link.settings}: {why}"
        troubles |= self._of_sources(elapsed, _crowds(runners))
        for (part, name), message in troubles.items():
            lasted = self._lasted.get((part, name), 0.0) + elapsed if message else 0.0
            self._lasted[part, name] = lasted
            dialling = part == "broker" and link and not link.problem
            if not message or lasted > (ANSWER_SECONDS if dialling else GRACE):
                change = Change(part, name, None, bool(message), now, "high", message=message or "")
                dispatch.book.report(GATEWAY, change)
        for sink in sinks:
            self._report_losses(sink.name, "alarm-lost", sink.losses, now)
        self._report_losses(dispatch.settings.name, "alarm-lost", dispatch.outbox.losses, now)
        if link:
            self._report_losses("broker", "readings-lost", link.losses, now)

    def _report_losses(self, part: str, name: str, losses: deque[str], now: float) -> None:
        """A loss cannot mend, so its alarm stands until someone has acknowledged it."""
        book = self._dispatch.book
        alarm = book.standing.get(Key(part, GATEWAY, name, None))
        if alarm and alarm.on and alarm.state != State.ACTIVE:
            book.report(GATEWAY, Change(part, name, None, False, now))
        while losses:
            book.report(GATEWAY, Change(part, name, None, True, now, "high", message=losses.popleft()))

    def _of_sources(self, elapsed: float, crowds: dict[int, float]) -> Troubles:
        intake = self._intake
        offline = intake.link and not intake.link.online
        troubles: Troubles = {}
        self.out = []
        for number, name in enumerate(intake.inlets):
            problem = intake.problem(name)
            patience = crowds.get(number, math.inf)
            heard = name in self._heard
            self._quiet_for[name] = 0.0 if problem or heard else self._quiet_for[name] + elapsed
            troubles[name, "source-down"] = None if offline and name in intake.on_broker else problem
            if heard or number not in crowds:
                troubles[name, "source-silent"] = None
            elif self._quiet_for[name] > patience:
                waited = format_duration(patience)
                troubles[name, "source-silent"] = f"all its devices are silent, for over {waited}"
            if problem or self._quiet_for[name] > patience / 2:
                self.out.append(number)
        self._heard.clear()
        return troubles


def _crowds(runners: Collection[Runner]) -> dict[int, float]:
    """For each source that has several devices, the least silence that a model would not put up with."""
    found: dict[int, float] = {}
    for monitor in (runner.monitor for runner in runners if runner.plan.model.timing.silence is not None):
        expected = monitor.silence.expected
        for source in np.flatnonzero(np.bincount(monitor.source[expected]) >= CROWD).tolist():
            first = int(np.argmax(expected & (monitor.source == source)))
            found[source] = min(found.get(source, math.inf), monitor.silence.patience(first))
    return found
