"""Drives `Gateway.turn` as `Gateway.run` would, but moves the clock where that would sleep."""

import json
import random
import tomllib
from contextlib import ExitStack, suppress
from types import SimpleNamespace
from unittest.mock import patch

from support.simulation.broker import Broker, Link
from support.simulation.clock import START, Clock
from support.simulation.webhooks import Job, Server
from tuyere.agent.gateway import Gateway
from tuyere.agent.plans import kept_plan, plans_of
from tuyere.agent.services.commands import read_command
from tuyere.agent.services.eviction import Eviction
from tuyere.agent.settings.loader import check_settings, merged
from tuyere.agent.updates.ledger import Ledger
from tuyere.agent.updates.orders import Order, digest_of
from tuyere.agent.updates.release import FlashedRelease
from tuyere.agent.updates.service import Updates
from tuyere.sinks.sink import Sink
from tuyere.store import database

SETTINGS = {
    "name": "gw",
    "state": "state",
    "broker": {"url": "mqtt://simulated.invalid"},
    "sources": {"plant": {"type": "mqtt", "topic": "plant/+"}},
    "sinks": {
        name: {"type": "webhook", "url": f"http://simulated.invalid/{name}"} for name in ("witness", "pager")
    },
}
BETWEEN_READS = 0.001  # seconds, in a backlog


class Killed(BaseException):
    pass


class Simulation(ExitStack):
    """A gateway `gw` with the source `plant`, and two webhooks: `witness`, which never fails, and `pager`.

    `settings` is TOML, to which those are added. The agent runs from `with`, unless it is not `started`.
    """

    def __init__(self, folder, settings, started=True):
        super().__init__()
        self.folder = folder
        self.settings = settings  # is read at each start
        self.clock = Clock()
        self.broker = Broker(self.clock)
        self.witness = Server(self.clock)
        self.pager = Server(self.clock)
        self.gateway = None
        self._started = started

    def __enter__(self):
        stand_ins = {
            "time.time": self.clock.wall,
            "time.monotonic": self.clock.steady,
            "tuyere.sources.intake.Link": lambda *_: Link(self.broker),
            "tuyere.agent.dispatch.MqttSink": lambda link, context: Sink("broker", None, context),
            "tuyere.agent.dispatch.TerminalSink": lambda context: Sink("terminal", None, context),
            "tuyere.sinks.webhook.Poster": lambda connection, target, headers: getattr(self, target[1:]),
            "tuyere.sinks.webhook.Job": Job,
            "tuyere.sinks.webhook.random": random.Random(0),
            # A kill does not empty the system's cache, so a sync would only cost time.
            "tuyere.store.database.PRAGMAS": database.PRAGMAS.replace("FULL", "OFF"),
        }
        for target, stand_in in stand_ins.items():
            self.enter_context(patch(target, stand_in))
        self.callback(self.kill)
        if self._started:
            self.restart()
        return self

    @property
    def now(self):
        """True Unix time, as a device with a right clock has it."""
        return START + self.clock.now

    @property
    def announced(self):
        """Each change that the witness has taken: a message's fields, and the second `at` which it came."""
        return list(self.witness.taken.values())

    @property
    def raised(self):
        """The device and name of each occurrence, in order."""
        return list({it.occurrence: (it.device, it.name) for it in self.announced}.values())

    @property
    def standing(self):
        """The device and name of the alarms that the witness knows to be active."""
        last = {(it.device, it.model, it.name, it.signal): it for it in self.announced}
        return {(it.device, it.name) for it in last.values() if it.state == "active"}

    def alarm(self, name):
        """The agent's one standing alarm of this name, with its latest message."""
        (found,) = (it for key, it in self.gateway.book.standing.items() if key.name == name and it.on)
        return found

    def command(self, command, **fields):
        """Gives the reply."""
        order = read_command(json.dumps({"command": command, **fields}).encode())
        done = self.gateway.ask(lambda: order.carry_out(self.gateway, self.clock.wall()))
        self._turn()
        return done.result(0)

    def keep_sending(self, seconds, pace, **devices):
        """Each device's fields, undated."""
        for _ in range(round(seconds / pace)):
            for device, fields in devices.items():
                self.send(device, **fields)
            self.wait(pace)

    def send(self, device, retain=False, **fields):
        """The agent hears it at the next `wait`. Date it with `time`."""
        return self.send_bytes(device, json.dumps(fields).encode(), retain)

    def send_bytes(self, device, payload, retain=False):
        return self.broker.publish(f"plant/{device}".encode(), payload, retain)

    def wait(self, seconds=0.0):
        end = self.clock.now + seconds
        self._turn()
        while self.gateway:
            tick = self.clock.now + self.gateway.ticked_at + 1 - self.clock.steady() + 1e-6
            wake = self.clock.now + BETWEEN_READS if self.gateway.link.behind else tick
            if wake > end and not self.gateway.link.behind:
                break
            self.clock.now = wake
            self._turn()
        self.clock.now = max(end, self.clock.now)

    def _turn(self):
        if self.gateway:
            self.gateway.turn()

    def kill(self, before=None):
        """Loses all that is not committed. It may fall within a turn, `before` "commit" or "acknowledge"."""
        gateway = self.gateway
        if not gateway:
            return
        if before:
            owner = gateway.database if before == "commit" else gateway.intake
            with patch.object(owner, before, side_effect=Killed), suppress(Killed):
                gateway.turn()
        gateway.database.commit = lambda: None
        gateway.close()
        self.gateway = None

    def stop(self):
        if self.gateway:
            self.gateway.stop()
            self.gateway.run()
            self.gateway.close()
            self.gateway = None

    def restart(self):
        """After a clean stop, if it is running. The steady clock begins again, as at a boot."""
        self.stop()
        self.clock.booted = self.clock.now
        settings = check_settings(merged(SETTINGS, tomllib.loads(self.settings)), self.folder)
        self.gateway = gateway = Gateway(settings, plans_of(settings)).__enter__()
        self._updates = Updates(gateway, SimpleNamespace(extras={}), FlashedRelease())
        gateway.services += [self._updates, Eviction(gateway)]
        self._turn()

    def push(self, name, file, probation=None):
        """Through the model's slot, as the downloader does once it has checked an order and its file."""
        content = file.read_bytes()
        ledger = Ledger(self.gateway.settings)
        ledger.folder.mkdir(exist_ok=True)
        ledger.path_of(name, digest_of(content)).write_bytes(content)
        self._order(name, "install", digest_of(content), probation)

    def roll_back(self, name):
        """By one model, if there is one to go back to."""
        history = self._updates.slots[name].entry.history
        if len(history) > 1:
            self._order(name, "rollback", history[-2], None)

    def _order(self, name, action, digest, probation):
        slot = self._updates.slots[name]
        settings = self.gateway.settings
        order = Order(
            gateway="gw", model=name, sequence=slot.sequence + 1, action=action, digest=digest,
            probation=probation,
        )  # fmt: skip
        plan = kept_plan(settings, Ledger(settings), name, digest)
        done = self.gateway.ask(lambda: slot.carry_out(order, plan))
        self._turn()
        done.result(0)
