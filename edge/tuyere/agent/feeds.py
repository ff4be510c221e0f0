"""Which runners each source feeds, and the decoder that gives them their inputs."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol

from msgspec.structs import replace

from tuyere.agent.plans import Plan
from tuyere.agent.settings import Settings
from tuyere.block import Block, Devices
from tuyere.delivery import Delivery
from tuyere.engine.clocks import Clocks
from tuyere.formats import Context, Decoder
from tuyere.model import Input
from tuyere.sources.intake import Intake
from tuyere.store.database import Database

MAX_CELLS = 250_000  # of a block, in which a message with one reading takes a whole row


class Consumer(Protocol):
    """A runner, or what stands in its place while two models are compared."""

    plan: Plan

    def run(self, block: Block, clocks: Clocks, source: int) -> None: ...


@dataclass(slots=True)
class Feed:
    number: int
    context: Context
    decoder: Decoder | None = None
    inputs: tuple[Input, ...] = ()
    consumers: tuple[Consumer, ...] = ()
    messages: int = 0


class Feeds:
    def __init__(
        self, settings: Settings, intake: Intake, database: Database, devices: Devices, drops: Counter[str]
    ) -> None:
        self._settings = settings
        self._intake = intake
        self._database = database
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
            held_up = block.undated and part.payloads  # a poll never is; a message may be
            self._run(source, block, clocks._replace(undated=True) if held_up else clocks)

    def tick(self, clocks: Clocks) -> None:
        """Lets decoders repeat the readings that still hold."""
        for source, feed in self.feeds.items():
            if feed.decoder and not self._intake.problem(source):
                self._run(source, feed.decoder.tick(clocks.wall), clocks)

    def keep_bookmarks(self) -> None:
        while self._bookmarks:
            self._database.put("places", *self._bookmarks.popitem())

    def _run(self, source: str, block: Block | None, clocks: Clocks) -> None:
        if block:
            self.heard.add(source)
            feed = self.feeds[source]
            for consumer in feed.consumers:
                consumer.run(block, clocks, feed.number)
