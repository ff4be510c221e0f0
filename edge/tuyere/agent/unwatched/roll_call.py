"""The devices and signals that the settings or training promise, and that have never been heard.

A device that has been heard is its runners' to miss. So is one whose messages cannot be read, once it has
been brought to them here.
"""

import logging
import time
from collections.abc import Collection
from contextlib import suppress

from tuyere.agent.dispatch import Dispatch
from tuyere.agent.feeds import Feeds
from tuyere.agent.running.runners import Runner
from tuyere.agent.unwatched.groups import Group
from tuyere.agent.unwatched.roll import Roll
from tuyere.agent.unwatched.unjudged import Unjudged
from tuyere.alarms import Key
from tuyere.block import Devices
from tuyere.engine.silence import CONDITION, STEPS_TO_EXPECT_MORE
from tuyere.errors import PayloadError, TuyereError
from tuyere.sources.intake import Intake
from tuyere.text import counted, did_you_mean, listed

log = logging.getLogger(__name__)

EXCUSED = DEVICES, SIGNALS = "excused/devices", "excused/signals"  # shelves
EARLY_WORD = 10.0  # seconds, after which a signal that has not come is a notice
NAMED = 20  # in a message
EXPLAINED = 3
REMEDY = (
    "Correct the settings or the sender. "
    "Only if what is missing is rightly absent, run `tuyere alarms forget {}`"
)


class RollCall:
    def __init__(self, dispatch: Dispatch, feeds: Feeds, intake: Intake, devices: Devices) -> None:
        self.notices: list[str] = []
        self._settings = dispatch.settings
        self._database = database = dispatch.database
        self._book = book = dispatch.book
        self._floods = dispatch.floods
        self._feeds = feeds
        self._intake = intake
        self._devices = devices
        self._rolls: dict[str, Roll] = {}
        self._early: set[str] = set()  # the signals that `notices` is about
        self._excused = {kind: {str(name) for name, _ in database.items(kind)} for kind in EXCUSED}
        gateway = self._settings.name
        self._unheard_devices = Group(gateway, "unheard-devices", book, database, self._describe_devices)
        self._unheard_signals = Group(gateway, "unheard-signals", book, database, self._describe_signals)
        self._unjudged = Unjudged(feeds, devices, self._excused[DEVICES])
        self._unjudged_devices = Group(gateway, "unjudged-devices", book, database, self._describe_unjudged)

    @property
    def promised(self) -> set[str]:
        """The devices that are still to be heard."""
        return {name for roll in self._rolls.values() for name in roll.devices}

    @property
    def overdue(self) -> Collection[str]:
        return self._unheard_devices.members

    def enrol(self, runner: Runner) -> None:
        """Before it starts. Its devices get their places now, so that strays cannot lock them out."""
        self._rolls[runner.plan.key] = roll = Roll(runner, self._settings, self._excused[DEVICES])
        roll.devices -= self._excused[DEVICES]
        roll.patterns -= self._excused[DEVICES]
        roll.signals -= self._excused[SIGNALS]
        if len(roll.devices | self._devices.known.keys()) <= self._devices.limit:
            for name in sorted(roll.devices):
                with suppress(PayloadError):
                    self._devices.index(name)

    def tick(self, elapsed: float, now: float, slow: bool) -> None:
        listening = set()
        for source, feed in self._feeds.feeds.items():
            self._bring_unread(source)
            # A source that is down, or from which nothing comes, has an alarm of its own.
            if (feed.messages or self._intake.inlets[source].faults) and not self._intake.problem(source):
                listening.add(source)
        unsettled = [roll for roll in self._rolls.values() if roll.is_open]
        for roll in unsettled:
            roll.wait(elapsed, listening)
        groups = self._unheard_devices, self._unheard_signals
        if unsettled:
            due = slow or not all(roll.all_overdue for roll in unsettled)
        else:
            due = bool(self._early) or any(group.members for group in groups)
        if due:
            self._call()
        if slow:
            self._find_unjudged(now)
        for group in (*groups, self._unjudged_devices):
            group.tick(elapsed, now)

    def _find_unjudged(self, now: float) -> None:
        rolls = self._rolls.values()
        group = self._unjudged_devices
        overdue = self._unjudged.look(rolls, time.monotonic(), now)
        group.update({name for name in group.members if self._unjudged.is_outstanding(name, rolls)}, overdue)

    def _bring_unread(self, source: str) -> None:
        """A device that keeps sending a rule's signals in a form that we cannot read will go stale."""
        number = self._feeds.feeds[source].number
        for name, unread in self._feeds.take_unread(source).items():
            for roll in () if name in self._excused[DEVICES] else self._rolls.values():
                plan = roll.runner.plan
                ours = source in plan.sources and unread.may_carry(plan.live_names)
                if ours and (unread.messages >= STEPS_TO_EXPECT_MORE or name in roll.devices):
                    roll.runner.expect(name, number, plan.model.timing.silence or 0.0)
                    if (device := roll.runner.monitor.index.get(name)) is not None:
                        roll.unread[device] = unread.signals or frozenset(plan.live_names)

    def _call(self) -> None:
        rolls = self._rolls.values()
        known = {name for roll in rolls if roll.listed for name in roll.listed if self._is_known(name)}
        devices: dict[str, bool] = {}  # whether each is overdue
        signals: dict[str, bool] = {}
        early = set()
        for roll in rolls:
            roll.strike_heard(known)
            missing = roll.missing_signals()
            nobody = not roll.runner.monitor.index
            if nobody and roll.waited > min(EARLY_WORD, roll.patience) and (roll.devices or roll.patterns):
                # One of the two is the cause: either its signals are not sent, or not by its devices.
                missing = missing if roll.misnamed(self._feeds) else {}
            for name, seconds in roll.missed_for(missing).items():
                if name not in self._excused[SIGNALS]:
                    signals[name] = signals.get(name, False) or seconds > missing[name]
                    if seconds > EARLY_WORD:
                        early.add(name)
            late = roll.waited > roll.patience and not (nobody and missing)
            for name in roll.devices | roll.patterns:
                due = late and roll.waited_for(name) > roll.patience and not self._is_suppressed(name, roll)
                devices[name] = devices.get(name, False) or due
        for group, found in (self._unheard_devices, devices), (self._unheard_signals, signals):
            group.update(found, {name for name, due in found.items() if due})
        self._give_early_word(early - self._unheard_signals.members.keys())

    def _is_known(self, name: str) -> bool:
        return any(name in roll.runner.monitor.index for roll in self._rolls.values())

    def _is_suppressed(self, name: str, roll: Roll) -> bool:
        return bool(self._book.suppressor(Key(name, roll.runner.plan.name, *CONDITION)))

    def _give_early_word(self, signals: set[str]) -> None:
        """Long before the alarm, for whoever is setting the gateway up."""
        if signals != self._early:
            self.notices = [f"so far, {self._missing(sorted(signals))}"] if signals else []
            if signals - self._early:
                log.warning("%s", self.notices[0])
            self._early = signals

    def _describe_signals(self, members: list[str]) -> str:
        return f"{_sentence(self._missing(members))} {REMEDY.format(self._unheard_signals.key.name)}"

    def _missing(self, members: list[str]) -> str:
        seen, _ = self._feeds.names_seen()
        wanted = {name for roll in self._rolls.values() for name in roll.runner.plan.live_names}
        readers = dict.fromkeys(rule for roll in self._rolls.values() for rule in roll.readers_of(members))
        text = f"nothing has sent {listed(members, NAMED)}, for {', '.join(list(readers)[:NAMED])}"
        if hints := _hints(members, sorted(seen - wanted) + sorted(seen & wanted)):
            return text + hints
        trouble = self._feeds.usual_trouble(self._feeds.feeds)
        return f"{text}; {trouble or 'check the names and the topic, which `tuyere listen` shows'}"

    def _describe_devices(self, members: list[str]) -> str:
        promised = {name for roll in self._rolls.values() for name in roll.all_devices}
        _, seen = self._feeds.names_seen()
        strangers = sorted((seen | self._devices.known.keys()) - promised)
        share = f"the {counted(len(promised), 'device')} that training or the settings name"
        if len(promised) > 1:
            share = f"{len(members):,} of {share}" if len(members) < len(promised) else f"any of {share}"
        text = f"nothing has been heard from {share}: {listed(members, NAMED)}"
        for name in members[:EXPLAINED]:
            if why := self._feeds.why_unread(name):
                text += f"; {name}: {why}"
        remedy = REMEDY.format(self._unheard_devices.key.name)
        return f"{_sentence(text + _hints(members, strangers))} {remedy}"

    def _describe_unjudged(self, members: list[str]) -> str:
        text = f"nothing judges what comes from {counted(len(members), 'device')}: {listed(members, NAMED)}"
        for name in members[:EXPLAINED]:
            if suspect := self._unjudged.suspects.get(name):
                text += f"; {name}: {suspect.why}"
        forget = f"tuyere alarms forget {self._unjudged_devices.key.name}"
        return f"{text}. Correct the sender or the settings. Only if none is to be watched, run `{forget}`"

    def excuse(self, key: Key, now: float) -> str:
        """An operator says that what an alarm misses is rightly absent."""
        kinds = {
            self._unheard_devices: DEVICES,
            self._unheard_signals: SIGNALS,
            self._unjudged_devices: DEVICES,
        }
        for group, kind in kinds.items():
            if key == group.key:
                members = list(group.members)
                for name in members:
                    self._excuse(kind, name)
                    group.discard(name)
                group.end_if_empty(now)
                return f"{listed(members, 5)}: no longer expected"
        if key == self._floods.group.key:
            names = list(dict.fromkeys(each.device for each in self._floods.folded()))
            for name in names:
                self.excuse_device(name, now)
            self._floods.group.end_if_empty(now)
            return f"{listed(names, 5)}: no longer expected"
        raise TuyereError(f"{key.name} misses no devices or signals; give the name of a device to forget it")

    def excuse_device(self, name: str, now: float) -> bool:
        """Stop expecting it, and remove its alarms. False if nothing knows of it."""
        rolls = self._rolls.values()
        known_to = [roll for roll in rolls if name in roll.runner.monitor.index]
        for roll in known_to:
            roll.runner.forget(name, now)
            roll.signals = roll.all_signals - self._excused[SIGNALS]  # it may have been their only sender
        promised = any(name in roll.all_devices for roll in rolls)
        unjudged = name in self._unjudged_devices.members
        if promised or unjudged or self._feeds.why_unread(name):
            self._excuse(DEVICES, name)
            self._unheard_devices.discard(name)
            self._unjudged_devices.discard(name)
        return promised or unjudged or bool(known_to)

    def _excuse(self, kind: str, name: str) -> None:
        self._excused[kind].add(name)
        self._database.put(kind, name, b"", urgent=True)
        for roll in self._rolls.values():
            for names in (roll.devices, roll.patterns) if kind == DEVICES else (roll.signals,):
                names.discard(name)


def _hints(names: list[str], choices: list[str]) -> str:
    if len(names) == 1:
        return did_you_mean(names[0], choices)
    hints = [(name, did_you_mean(name, choices)) for name in names[:EXPLAINED]]
    return "; ".join(["", *(f"for {listed([name])},{hint[1:]}" for name, hint in hints if hint)]).replace(
        "?;", "?"
    )


def _sentence(text: str) -> str:
    return text if text.endswith("?") else f"{text}."
