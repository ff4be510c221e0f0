"""Joins updates to the loop, and reports on them."""

import time
from contextlib import suppress

from msgspec.json import encode

from tuyere.agent.feeds import Consumer
from tuyere.agent.gateway import Gateway, Service
from tuyere.agent.services.status import StatusService
from tuyere.agent.updates.downloader import Downloader
from tuyere.agent.updates.ledger import Ledger
from tuyere.agent.updates.orders import UpdateReport, report_topic
from tuyere.agent.updates.release import FlashedRelease
from tuyere.agent.updates.slot import Slot
from tuyere.mqtt import topics

EVERY = 15.0  # seconds between reports of a comparison in which nothing happens


class Updates(Service):
    def __init__(self, gateway: Gateway, status: StatusService, release: FlashedRelease) -> None:
        super().__init__(gateway)
        self._status = status
        self._release = release
        self._ledger = Ledger(gateway.settings)
        if self._ledger.damaged:
            self._ledger.set_aside()
        self._replaced = self._ledger.outdated
        self.slots = {
            name: Slot(gateway, self._ledger, name, release.flashed, self._rewire)
            for name in gateway.settings.models
        }
        for slot in self.slots.values():
            slot.resume()
        self._rewire()
        self._keys = [*gateway.settings.updates.trusted_keys, *release.trusted_keys]
        self._downloader = None
        if self._keys and gateway.link and self.slots:
            self._downloader = Downloader(gateway, self._ledger, self.slots, self._keys, self._report)
            gateway.link.subscribe(topics.of_gateway(gateway.name, "update") + "/+", self._downloader.hear)
        self._gist: object = None
        self._said_at = 0.0
        status.extras |= {"release": release.name or None, "accepts_pushes": bool(self._downloader)}

    def _rewire(self) -> None:
        heard: dict[str, Consumer] = dict(self.gateway.runners)
        muted = []
        for name, slot in self.slots.items():
            if both := slot.comparison:
                heard[name] = both.old if slot.entry.shadow else both.new
                muted.append(both.new if slot.entry.shadow else both.old)
        self.gateway.feeds.connect([*heard.values(), *muted])

    def connected(self) -> None:
        """With the status, or `fleet` would show a gateway without its models until the next tick."""
        self._report()

    def tick(self, elapsed: float) -> None:
        for slot in self.slots.values():
            slot.tick(elapsed)
        if self._replaced and not self._release.on_trial:  # until then, a rollback would want them again
            with suppress(OSError):
                self._ledger.save(self._ledger.entries)
                self._replaced = False
        if self._downloader and self._downloader.crash:
            raise self._downloader.crash
        self._report()

    def _report(self) -> None:
        link = self.gateway.link
        # One that was flashed to take no pushes reports too, or what it said before would stand.
        if not ((self._downloader or self._release.name) and link and link.online):
            return
        slots = self.slots.values()
        refusals = list(self._downloader.refusals) if self._downloader else []
        differences = [slot.comparison.difference() for slot in slots if slot.comparison]
        counts = [(each.both, each.only_old, each.only_new, each.rows > 0) for each in differences]
        gist = link.connections, refusals, counts, [(slot.entry, slot.receiving) for slot in slots]
        now = time.monotonic()
        if gist == self._gist and not (differences and now - self._said_at >= EVERY):
            return
        models = {slot.name: slot.report() for slot in slots}
        report = UpdateReport(models=models, refusals=refusals, keys=self._keys)
        if link.publish(report_topic(self.gateway.name), encode(report), retain=True):
            self._gist = gist
            self._said_at = now
            self._status.publish()

    def stop(self) -> None:
        for slot in self.slots.values():
            slot.stop()
        self._report()
