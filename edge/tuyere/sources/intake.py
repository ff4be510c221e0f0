"""All the sources and the broker, as one thing to wait on and take from."""

import select
import socket
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress

from tuyere.delivery import Delivery
from tuyere.mqtt.link import Link
from tuyere.mqtt.settings import BrokerSettings
from tuyere.registry import look_up
from tuyere.sources import SOURCES
from tuyere.sources.mqtt import MqttSettings
from tuyere.sources.source import Inlet, Source, SourceSettings

TICK = 0.025  # seconds between reads while messages flow: a wake-up costs as much as dozens of messages
HURRIED_TICK = 0.001
SESSION_LOST = (
    "the broker had not kept our session, so what was sent while we were away is lost; "
    "turn on its persistence, or lengthen its session expiry"
)


class Intake(ExitStack):
    """Within `with`: `wait`, `take`, make the results safe, `acknowledge`; and `tick` once a second."""

    def __init__(
        self,
        sources: Mapping[str, SourceSettings],
        broker: BrokerSettings | None,
        drops: Counter[str],
        client_id: str | None = None,
    ) -> None:
        super().__init__()
        self._woken = self._waiting = self._flowing = False
        self._taken_at = self._heard_at = 0.0
        self.link = Link(broker, client_id, drops, self.wake) if broker else None
        self.inlets = {name: Inlet(name, self.wake, drops, self.link) for name in sources}
        self.on_broker = {name: it.topics for name, it in sources.items() if isinstance(it, MqttSettings)}
        self._sources: list[Source] = [
            look_up(SOURCES, settings.type)(settings, self.inlets[name]) for name, settings in sources.items()
        ]
        self._admissions = 0

    def __enter__(self) -> "Intake":
        with ExitStack() as opened:
            self._wake_reader, self._wake_writer = map(opened.enter_context, socket.socketpair())
            self._wake_writer.setblocking(False)
            for source in self._sources:
                source.start()
                opened.callback(source.stop)
            if self.link:
                opened.callback(self.link.close)
            self.push(opened.pop_all())
        return self

    def wake(self) -> None:
        """End a `wait`, from any thread or a signal handler."""
        self._woken = True
        if self._waiting:
            self._waiting = False
            with suppress(OSError):
                self._wake_writer.send(b"!")

    def wait(self, longest: float) -> None:
        if self.link:
            self.link.write()
        if self._flowing and self.link:
            pause = HURRIED_TICK if self.link.behind else self._taken_at + TICK - time.monotonic()
            time.sleep(max(pause, 0))
            return
        reading, writing, limit = self.link.waiting_for() if self.link else ([], [], longest)
        self._waiting = True
        if not self._woken:
            ready, _, _ = select.select(
                [self._wake_reader, *reading], writing, [], max(0, min(longest, limit))
            )
            if self._wake_reader in ready:
                self._wake_reader.recv(4096)
        self._waiting = False

    def take(self) -> Iterator[tuple[str, Delivery]]:
        self._woken = False
        if self.link:
            now = self._taken_at = time.monotonic()
            heard = self.link.read()
            self._flowing = heard and now < self._heard_at + 2 * TICK  # a lone message is no flow
            self._heard_at = now if heard else self._heard_at
            if self.link.admissions != self._admissions:
                self._admissions = self.link.admissions
                yield from self._admitted(self.link)
        for name, inlet in self.inlets.items():
            if inlet.crash:
                raise inlet.crash
            for delivery in inlet.take():
                yield name, delivery

    def _admitted(self, link: Link) -> list[tuple[str, Delivery]]:
        """Within one session, what formats have learnt still holds."""
        resumed, link.resumed = link.resumed, True
        if any(map(link.forgotten.intersection, self.on_broker.values())):
            link.losses.append(SESSION_LOST)
        link.forgotten.clear()
        return [(name, Delivery(restarted=not resumed, resumed=resumed)) for name in self.on_broker]

    def acknowledge(self) -> None:
        if self.link:
            self.link.write(acknowledge=True)

    def tick(self) -> None:
        if self.link:
            self.link.tick()

    def problem(self, name: str) -> str | None:
        """Why a source is not delivering, if it is not."""
        if not self.link or name not in self.on_broker:
            return self.inlets[name].problem
        if not self.link.online:
            return self.link.problem or "connecting"
        return None if self.link.refused.isdisjoint(self.on_broker[name]) else "the broker refused its topic"
