"""Which runners each source feeds, and the decoder that gives them their inputs."""

import math
import time
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from msgspec.structs import replace

from tuyere.agent.plans import LimitPlan, Plan
from tuyere.agent.settings import Settings
from tuyere.block import Block, Devices
from tuyere.delivery import Delivery
from tuyere.engine.clocks import Clocks
from tuyere.engine.monitor import Monitor
from tuyere.formats import Context, Decoder
from tuyere.formats.unread import MAX_DEVICES, Unread
from tuyere.model import Input
from tuyere.sources.intake import Intake
from tuyere.store.database import Database

MAX_CELLS = 250_000  # of a block, in which a message with one reading takes a whole row


class Consumer(Protocol):
    """A runner, or what stands in its place while two models are compared."""

    plan: Plan
    monitor: Monitor

    def run(self, block: Block, clocks: Clocks, source: int) -> None: ...


@dataclass(slots=True)
class Feed:
    number: int
    context: Context
    decoder: Decoder | None = None
    inputs: tuple[Input, ...] = ()
    consumers: tuple[Consumer, ...] = ()
    messages: int = 0
    deaf: float = 0.0  # seconds for which we did not listen, until what was kept for us has been read
    unread: dict[str, Unread] = field(default_factory=dict)  # of late, by device


class Feeds:
    def __init__(
        self, settings: Settings, intake: Intake, database: Database, devices: Devices, drops: Counter[str]
    ) -> None:
        self._settings = settings
        self._intake = intake
        self._database = database
        self.drops = drops
        self.heard: set[str] = set()  # the sources that have given readings, until this is cleared
        self._bookmarks: dict[str, bytes] = {}  # not yet kept
        publish = intake.link.publish_once if intake.link else None
        self.feeds = {
            name: Feed(number, Context(name, source.filters, devices, drops, settings.tzinfo, publish))
            for number, (name, source) in enumerate(settings.sources.items())
        }
        for name, inlet in intake.inlets.items():
            inlet.bookmark = self._database.get("places", name)

    def connect(self, consumers: Collection[Consumer]) -> None:
        for name, feed in self.feeds.items():
            feed.consumers = tuple(each for each in consumers if name in each.plan.sources)
            inputs: dict[str, Input] = {}
            for plan in (each.plan for each in feed.consumers):
                for live_name, signal in zip(plan.live_names, plan.model.inputs, strict=True):
                    if live_name not in inputs or signal.text:
                        inputs[live_name] = replace(signal, name=live_name)
            if inputs:
                feed.inputs = tuple(inputs.values())
                if feed.decoder:
                    feed.decoder.want(feed.inputs)
                else:
                    feed.decoder = Decoder(self._settings.sources[name], feed.inputs, feed.context)

    def forget_devices(self) -> None:
        """Decoders remember indices, which are void after a release."""
        for feed in self.feeds.values():
            if feed.decoder:
                feed.decoder.want(feed.inputs)

    def take(self, source: str, delivery: Delivery, clocks: Clocks) -> None:
        feed = self.feeds[source]
        feed.messages += len(delivery.payloads) + len(delivery.records)
        if delivery.bookmark is not None:
            self._bookmarks[source] = delivery.bookmark
        if not feed.decoder:
            return
        for part in delivery.parts(1 + MAX_CELLS // len(feed.inputs)):
            block = feed.decoder.decode(part, clocks.wall)
            if part.retained:
                self._run_retained(source, (feed.decoder.take_retained(), block), clocks)
                continue
            for each in _by_dating(block):
                held_up = part.payloads and (each.undated or feed.deaf)  # a poll never is; a message may be
                own = clocks._replace(undated=each.undated, deaf=feed.deaf) if held_up else clocks
                self._run(source, each, own)

    def tick(self, clocks: Clocks) -> None:
        """Lets decoders repeat the readings that still hold."""
        for source, feed in self.feeds.items():
            if feed.decoder and not self._intake.problem(source):
                self._run(source, feed.decoder.tick(clocks.wall), clocks)

    def take_unread(self, source: str) -> dict[str, Unread]:
        """The devices whose messages have given no row since the last call, with their counts so far."""
        feed = self.feeds[source]
        fresh = feed.decoder.take_unread() if feed.decoder else {}
        for device, unread in fresh.items():
            if before := feed.unread.pop(device, None):
                unread.messages += before.messages
                unread.signals |= before.signals
            unread.noted = time.monotonic()
            feed.unread[device] = unread
            if unread.may_carry(unread.signals):  # then its device has an alarm of its own
                self.heard.add(source)
            if len(feed.unread) > MAX_DEVICES:
                del feed.unread[next(iter(feed.unread))]
        return fresh

    def why_unread(self, device: str, silent_for: float = math.inf) -> str | None:
        """What its source knows of why a device has given no readings for these seconds."""
        for source, feed in self.feeds.items():
            for fault in self._intake.inlets[source].faults:
                if fault.startswith(f"{device}: "):
                    return fault.removeprefix(f"{device}: ")
            if device in feed.unread and _is_within(feed.unread[device], silent_for):
                return feed.unread[device].advice
        return None

    def usual_trouble(self, sources: Iterable[str], silent_for: float = math.inf) -> str | None:
        """Why most of the messages that these could not read in these seconds were lost."""
        unread = (each for source in sources for each in self.feeds[source].unread.values())
        recent = (each for each in unread if _is_within(each, silent_for))
        worst = max(recent, key=lambda each: each.messages, default=None)
        return worst.advice if worst else None

    def names_seen(self) -> tuple[set[str], set[str]]:
        """The signals and the devices of recent messages."""
        seen = [feed.decoder.names_seen() for feed in self.feeds.values() if feed.decoder]
        return {name for names, _ in seen for name in names}, {name for _, names in seen for name in names}

    def keep_bookmarks(self) -> None:
        while self._bookmarks:
            self._database.put("places", *self._bookmarks.popitem())

    def _run_retained(self, source: str, blocks: Iterable[Block | None], clocks: Clocks) -> None:
        """The broker sends these at every connection, so even a recent one is no sign of life."""
        with ExitStack() as stack:
            for consumer in self.feeds[source].consumers:
                stack.enter_context(consumer.monitor.silence.overlooking())
            for block in filter(None, blocks):
                self._run(source, block, clocks._replace(undated=block.undated))

    def _run(self, source: str, block: Block | None, clocks: Clocks) -> None:
        if block:
            feed = self.feeds[source]
            if block.retained:  # a model must not learn from it, nor a plant state suppress by it
                consumers = tuple(each for each in feed.consumers if isinstance(each.plan, LimitPlan))
            else:
                consumers = feed.consumers
                self.heard.add(source)
            for consumer in consumers:
                consumer.run(block, clocks, feed.number)


def _is_within(unread: Unread, seconds: float) -> bool:
    """A message from before a silence began does not explain it. Both are timed to the nearest tick."""
    return time.monotonic() - unread.noted < seconds + 0.5


def _by_dating(block: Block) -> tuple[Block, ...]:
    """Devices that gave no times, apart from the rest."""
    if block.undated_rows is None:
        return (block,)
    dated = np.isin(block.device, block.device[~block.undated_rows])
    undated = block.only(~dated)
    undated.undated = True
    return block.only(dated), undated
