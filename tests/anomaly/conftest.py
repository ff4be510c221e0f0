import itertools
import json
import shutil
from contextlib import ExitStack, closing

import numpy as np
import pytest

from support.anomaly import MIDNIGHT
from tuyere.agent.gateway import Gateway
from tuyere.agent.plans import model_plan, plans_of
from tuyere.agent.services.commands import read_command
from tuyere.agent.services.status import StatusService
from tuyere.agent.settings import GATEWAY
from tuyere.agent.settings.loader import check_settings
from tuyere.agent.updates.ledger import digest_of_file
from tuyere.agent.updates.orders import Order
from tuyere.agent.updates.release import FlashedRelease
from tuyere.agent.updates.service import Updates
from tuyere.delivery import Delivery
from tuyere.engine import load_model, save_model
from tuyere.engine.clocks import Clocks
from tuyere_trainer.training import add_known_answers

ROWS_A_TICK = 20


class Site(ExitStack):
    """The agent's core and its updates, on a simulated clock."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.now = MIDNIGHT + 1e6
        self.heard = []  # each change of one of the model's alarms
        self._numbers = itertools.count(1)

    def file_of(self, model):
        """`model` is a path, or a model and its training rows."""
        if not isinstance(model, tuple):
            return model
        model, recording = model
        add_known_answers(model, recording)
        save_model(model, path := self.folder / f"{next(self._numbers)}.tuyere")
        return path

    def start(self, model=None, name="m"):
        """As after a kill, if it was running."""
        self.close()
        if model:
            models = {name: {"file": str(self.file_of(model))}}
            sources = {"s": {"type": "serial", "port": "loop://"}}
            self.settings = check_settings({"name": "gw", "sources": sources, "models": models}, self.folder)
        self.gateway = gateway = self.enter_context(closing(Gateway(self.settings, plans_of(self.settings))))
        gateway.intake.problem = lambda name: None  # as if its port were open
        gateway.intake.tick = lambda: None
        gateway.sinks[0].hear_alarm = self._hear
        updates = Updates(gateway, StatusService(gateway), FlashedRelease())
        gateway.services.append(updates)
        (self.slot,) = updates.slots.values()

    def _hear(self, alarm):
        if alarm.key.model != GATEWAY:  # which misses the trained devices that a test leaves out
            self.heard.append(alarm)

    def push(self, model, action="install", probation=0.0):
        path = self.file_of(model)
        digest = digest_of_file(path)
        (folder := self.settings.state / "updates").mkdir(exist_ok=True)
        shutil.copy(path, folder / f"{digest}.tuyere")
        name = self.slot.name
        sequence = next(self._numbers)
        order = Order(
            gateway="gw", model=name, sequence=sequence, action=action, digest=digest, probation=probation
        )
        self.slot.carry_out(order, model_plan(self.settings, name, load_model(path), digest))

    def roll_back(self):
        self.push(self.settings.models[self.slot.name].file, "rollback")

    def send(self, period=1.0, rows_a_tick=ROWS_A_TICK, **devices):
        """Each device's columns, a row of each in turn."""
        rows = len(next(iter(next(iter(devices.values())).values())))
        for start in range(0, rows, rows_a_tick):
            lines = []
            for row in range(start, min(start + rows_a_tick, rows)):
                self.now += period
                for device, columns in devices.items():
                    values = {name: each[row] for name, each in columns.items() if not np.isnan(each[row])}
                    lines.append(json.dumps({"device": device, "time": self.now, **values}).encode())
            self.gateway.feeds.take("s", Delivery([b""] * len(lines), lines), self._clocks(0))
            self.tick()

    def _clocks(self, seconds):
        return Clocks(self.now, self.gateway.ticked_at + seconds)

    def tick(self, count=1, seconds=1):
        for _ in range(count):
            self.gateway.tick(self._clocks(seconds))

    def command(self, command, **fields):
        reply = read_command(json.dumps({"command": command, **fields}).encode()).carry_out(
            self.gateway, self.now
        )
        self.tick()
        return reply

    def on(self, name=None):
        standing = self.gateway.book.standing.values()
        wanted = [it for it in standing if (it.key.name == name if name else it.key.model != GATEWAY)]
        return [alarm for alarm in wanted if alarm.on]

    def states(self, name="anomaly"):
        return [alarm.state for alarm in self.heard if alarm.key.name == name]


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr("tuyere.agent.gateway.CHORES", np.inf)  # real seconds, which a busy machine uses up
    with Site(tmp_path) as made:
        yield made
