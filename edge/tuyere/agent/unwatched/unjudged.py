"""Senders that no setting names and nothing judges, though they seem meant for a rule.

Such a device has given no reading. It either misspells a signal that other devices send, or sends only noise
on a topic like theirs. It is found in its source's sample of dropped messages, at no cost to each message.
"""

from collections.abc import Collection, Container
from dataclasses import dataclass

from tuyere.agent.feeds import Feeds
from tuyere.agent.plans import StatePlan
from tuyere.agent.unwatched.near_names import NearNames
from tuyere.agent.unwatched.roll import Roll
from tuyere.block import Devices
from tuyere.engine.monitor import matches
from tuyere.engine.silence import STEPS_TO_EXPECT_MORE
from tuyere.formats.unread import MAX_DEVICES, Stranger
from tuyere.text import listed

MAX_NAMES = 2000  # of signals, that are compared at one look


@dataclass(slots=True)
class Suspect:
    since: float
    why: str
    sightings: int = 0


class Unjudged:
    def __init__(self, feeds: Feeds, devices: Devices, excused: Container[str]) -> None:
        self.suspects: dict[str, Suspect] = {}
        self._feeds = feeds
        self._devices = devices
        self._excused = excused
        self._readable: set[str] = set()  # devices of other kinds, whose noise is not our concern
        self._near: dict[str, tuple[set[str], NearNames]] = {}  # by plan

    def is_outstanding(self, device: str, rolls: Collection[Roll]) -> bool:
        if device in self._devices.known or device in self._excused:
            return False
        named = any(device in roll.all_devices for roll in rolls)  # then it is missed as unheard
        return not named and any(matches(device, roll.runner.plan.devices) for roll in rolls)

    def look(self, rolls: Collection[Roll], steady: float, now: float) -> set[str]:
        """Gives the devices that have just been seen again, past a rule's patience."""
        overdue = set()
        for source, feed in self._feeds.feeds.items():
            strangers = feed.decoder.take_strangers(now) if feed.decoder else []
            strangers = [it for it in strangers if self.is_outstanding(it.device, rolls)]
            if len(self._readable) < self._devices.limit:
                self._readable.update(it.device for it in strangers if it.signals)
            seen: dict[str, tuple[float, str]] = {}  # each device's least patience, and why
            for roll in rolls if strangers else ():
                for device, why in self._meant_for(roll, source, strangers).items():
                    seen[device] = min(seen.get(device, (roll.patience, why)), (roll.patience, why))
            for device, (patience, why) in seen.items():
                suspect = self.suspects[device] = self.suspects.pop(device, Suspect(steady, why))
                suspect.sightings += 1
                if suspect.sightings >= STEPS_TO_EXPECT_MORE and steady - suspect.since > patience:
                    overdue.add(device)
                if len(self.suspects) > MAX_DEVICES:
                    del self.suspects[next(iter(self.suspects))]
        return overdue

    def _meant_for(self, roll: Roll, source: str, strangers: list[Stranger]) -> dict[str, str]:
        """The devices that seem meant for its rules, and why they are not judged."""
        plan = roll.runner.plan
        if source not in plan.sources or isinstance(plan, StatePlan) or plan.model.timing.events:
            return {}
        # A signal that no device sends has an alarm of its own.
        unheard = roll.runner.monitor.pipeline.aligner.unheard().tolist()
        heard = {name for name, never in zip(plan.live_names, unheard, strict=True) if not never}
        if plan.key not in self._near or self._near[plan.key][0] != heard:
            self._near[plan.key] = heard, NearNames(heard)
        near = self._near[plan.key][1]
        ours = [it for it in strangers if heard and matches(it.device, plan.devices)]
        names = list(dict.fromkeys(name for it in ours for name in it.signals))
        meant = {name: wanted for name in names[:MAX_NAMES] if (wanted := near.meant_by(name))}
        found = {it.device: it.advice for it in ours if it.advice and it.device not in self._readable}
        for stranger in ours:
            for name in filter(meant.__contains__, stranger.signals):
                found[stranger.device] = f"it sends {listed([name])}, not {listed([meant[name]])}"
        return found
