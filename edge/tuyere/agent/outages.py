"""The gateway's own alarms. A lost broker, port or PLC is one alarm, and its devices' silence is excused."""

import logging
import math
import time
from collections import deque
from collections.abc import Collection

import numpy as np

from tuyere.agent.dispatch import Dispatch
from tuyere.agent.feeds import Feeds
from tuyere.agent.limits import USUAL_PATIENCE
from tuyere.agent.running.runners import Runner
from tuyere.agent.settings import GATEWAY
from tuyere.agent.unwatched.roll_call import EARLY_WORD
from tuyere.alarms import Key, State
from tuyere.engine import Change
from tuyere.mqtt.link import ANSWER_SECONDS
from tuyere.sources.intake import Intake
from tuyere.text import listed
from tuyere.times import format_duration

log = logging.getLogger(__name__)

GRACE = 2.0  # seconds of trouble that are no news
CROWD = 3  # this many devices falling silent together have one cause
EVENTS_PATIENCE = 3600.0  # seconds for which a log of events may be quiet
CATCH_UP = 2.0, 60.0  # the least and the most seconds in which a source that is back gives what it kept
STILL_FULL = 600.0  # seconds since a device was last turned away
NOT_KEPT = "alarms go on, but would not survive a restart"

Troubles = dict[tuple[str, str], str | None]  # by part and alarm: the message, or None if all is well


class Outages:
    def __init__(self, intake: Intake, dispatch: Dispatch, feeds: Feeds) -> None:
        self.out: list[int] = []  # the sources, by number, that their devices cannot be heard through
        self.deaf: list[int] = []  # those that are down, or may still have readings from when they were
        self.notices: list[str] = []
        self._intake = intake
        self._dispatch = dispatch
        self._feeds = feeds
        self._lasted: dict[tuple[str, str], float] = {}
        self._quiet_for = dict.fromkeys(intake.inlets, 0.0)
        self._catching_up = dict.fromkeys(intake.inlets, 0.0)  # for how long each has been back
        self._turned_away = 0
        self._room_for = 0.0 if self._stands(dispatch.settings.name, "too-many-devices") else math.inf
        if alive := dispatch.database.get("session", "alive"):
            for name in intake.on_broker:
                feeds.feeds[name].deaf = max(0.0, time.time() - float(alive))

    def note_alive(self, now: float) -> None:
        """So that the next run knows for how long nobody listened."""
        self._dispatch.database.put("session", "alive", b"%.0f" % now)

    def tick(self, elapsed: float, now: float, runners: Collection[Runner]) -> None:
        dispatch = self._dispatch
        gateway = dispatch.settings.name
        link = self._intake.link
        offline = link and not link.online
        sinks = dispatch.sinks
        troubles: Troubles = {
            (sink.name, "sink-down"): sink.problem
            for sink in sinks
            if not (offline and sink.on_broker)  # a lost broker is one alarm
        }
        problem = dispatch.database.problem
        troubles[gateway, "storage"] = problem and f"{NOT_KEPT}: {problem}"
        troubles[gateway, "too-many-devices"] = self._of_table(elapsed)
        if link:
            why = link.problem or "connecting"
            troubles["broker", "source-down"] = None if link.online else f"{link.settings}: {why}"
        troubles |= self._of_sources(elapsed, runners)
        self._give_early_word()
        for (part, name), message in troubles.items():
            lasted = self._lasted.get((part, name), 0.0) + elapsed if message else 0.0
            self._lasted[part, name] = lasted
            dialling = part == "broker" and link and not link.problem
            if not message or lasted > (ANSWER_SECONDS if dialling else GRACE):
                change = Change(part, name, None, bool(message), now, "high", message=message or "")
                dispatch.book.report(GATEWAY, change)
        self._report_losses(gateway, "alarm-lost", dispatch.outbox.losses, now)
        for sink in sinks:
            self._report_losses(sink.name, "alarm-lost", sink.losses, now)
        for name, inlet in self._intake.inlets.items():
            self._report_losses(name, "readings-lost", inlet.losses, now)
        if link:
            self._report_losses("broker", "readings-lost", link.losses, now)

    def _stands(self, part: str, name: str) -> bool:
        alarm = self._dispatch.book.standing.get(Key(part, GATEWAY, name, None))
        return bool(alarm and alarm.on)

    def _report_losses(self, part: str, name: str, losses: deque[str], now: float) -> None:
        """A loss cannot mend, so its alarm stands until someone has acknowledged it."""
        book = self._dispatch.book
        alarm = book.standing.get(Key(part, GATEWAY, name, None))
        if alarm and alarm.on and alarm.state != State.ACTIVE:
            book.report(GATEWAY, Change(part, name, None, False, now))
        while losses:
            book.report(GATEWAY, Change(part, name, None, True, now, "high", message=losses.popleft()))

    def _of_table(self, elapsed: float) -> str | None:
        turned_away = self._feeds.drops["too-many-devices"]
        self._room_for = self._room_for + elapsed if turned_away == self._turned_away else 0.0
        self._turned_away = turned_away
        if self._room_for > STILL_FULL:
            return None
        limit = self._dispatch.settings.max_devices
        remedy = "check which topic level or field names them, or raise max_devices"
        return f"there are over {limit:,} devices, and further ones are not watched; {remedy}"

    def _of_sources(self, elapsed: float, runners: Collection[Runner]) -> Troubles:
        intake = self._intake
        offline = intake.link and not intake.link.online
        crowds = _crowds(runners)
        troubles: Troubles = {}
        self.out = []
        self.deaf = []
        for number, name in enumerate(intake.inlets):
            problem = intake.problem(name)
            self._follow_backlog(name, number, bool(problem), elapsed)
            patience = crowds.get(number, math.inf)
            heard = name in self._feeds.heard
            self._quiet_for[name] = 0.0 if problem or heard else self._quiet_for[name] + elapsed
            troubles[name, "source-down"] = None if offline and name in intake.on_broker else problem
            if heard:
                troubles[name, "source-silent"] = None
            elif self._quiet_for[name] > patience:
                silent = f"all its devices are silent, for over {format_duration(patience)}"
                troubles[name, "source-silent"] = self._with_cause(name, silent)
            elif number not in crowds:
                troubles |= self._of_barren(name, number, runners)
            if problem or self._quiet_for[name] > patience / 2:
                self.out.append(number)
        self._feeds.heard.clear()
        return troubles

    def _give_early_word(self) -> None:
        """A wrong topic or port shows long before `source-silent`, for whoever is setting the gateway up."""
        notices = []
        for name, feed in self._feeds.feeds.items():
            barren = feed.consumers and not feed.messages and self._quiet_for[name] > EARLY_WORD
            if barren and not self._stands(name, "source-silent"):
                topics = self._intake.on_broker.get(name)
                where = f"on {listed(topics, 3)}" if topics else "from it"
                notices.append(f"source {name}: so far, nothing has come {where}; see `tuyere listen`")
        for notice in notices:
            if notice not in self.notices:
                log.warning("%s", notice)
        self.notices = notices

    def _follow_backlog(self, name: str, number: int, down: bool, elapsed: float) -> None:
        feed = self._feeds.feeds[name]
        if down:
            self._catching_up[name] = 0.0
            feed.deaf += elapsed if name in self._intake.on_broker else 0.0
        elif name in self._catching_up:
            self._catching_up[name] += elapsed
            behind = self._intake.link is not None and self._intake.link.behind
            if self._catching_up[name] > CATCH_UP[behind]:
                del self._catching_up[name]
                feed.deaf = 0.0
        if name in self._catching_up:
            self.deaf.append(number)

    def _of_barren(self, name: str, number: int, runners: Collection[Runner]) -> Troubles:
        """A source with no device whose silence would be an alarm is itself one, unless a rule is starved."""
        fed = [runner for runner in runners if name in runner.plan.sources]
        of_events = [runner for runner in fed if runner.plan.model.timing.events]
        monitors = [runner.monitor for runner in fed if runner not in of_events]
        if not fed or any(number in monitor.source[list(monitor.index.values())] for monitor in monitors):
            return {(name, "source-silent"): None}
        messages = self._feeds.feeds[name].messages
        if messages and not all(runner.monitor.index for runner in fed):  # the roll call's to tell
            return {(name, "source-silent"): None}
        unstated = EVENTS_PATIENCE if of_events else USUAL_PATIENCE
        patience = min(runner.plan.model.timing.silence or unstated for runner in fed)
        if self._quiet_for[name] <= patience:
            return {}
        wanted = listed(dict.fromkeys(signal for runner in fed for signal in runner.plan.live_names), 8)
        silent = f"it has given none of {wanted} for over {format_duration(patience)}"
        if not messages and name in self._intake.on_broker:
            silent += f"; nothing comes on {listed(self._intake.on_broker[name], 3)}"
        return {(name, "source-silent"): self._with_cause(name, silent)}

    def _with_cause(self, name: str, message: str) -> str:
        return "; ".join(filter(None, [message, self._feeds.usual_trouble([name], self._quiet_for[name])]))


def _crowds(runners: Collection[Runner]) -> dict[int, float]:
    """For each source that has several devices, the least silence that a model would not put up with."""
    found: dict[int, float] = {}
    for monitor in (runner.monitor for runner in runners if runner.plan.model.timing.silence is not None):
        expected = monitor.silence.expected
        for source in np.flatnonzero(np.bincount(monitor.source[expected]) >= CROWD).tolist():
            first = int(np.argmax(expected & (monitor.source == source)))
            found[source] = min(found.get(source, math.inf), monitor.silence.patience(first))
    return found
