"""An HMI's point says normal only while its alarm is being judged. The gateway's clock is simulated."""

import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from pymodbus.client import ModbusTcpClient

from support import HOST, free_port
from tuyere.agent.gateway import Gateway
from tuyere.agent.plans import model_plan, plans_of
from tuyere.agent.settings.loader import check_settings
from tuyere.delivery import Delivery, DeviceRecord
from tuyere.engine import save_model
from tuyere.engine.clocks import Clocks
from tuyere.model import AlarmRule, Input, Model, Timing
from tuyere.stages.signals.gate import gate_spec
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.tables import read_tables
from tuyere_trainer.training import add_known_answers

UNKNOWN, NORMAL, SUPPRESSED, ACTIVE = 0, 1, 2, 5
LIMITS = {
    "hot": {"signal": "temp", "above": 85, "stale_after": 20},
    "full": {"signal": "level", "above": 90, "stale_after": 20},
    "boiling": {"when": "temp > 99 and level > 0", "stale_after": 20},
}


class Tank(ExitStack):
    """The model `m` passes on the level while the tank is running."""

    def __init__(self, folder, monkeypatch):
        super().__init__()
        self.folder, self.now = folder, time.time()
        monkeypatch.setattr("tuyere.sinks.modbus.time", SimpleNamespace(monotonic=lambda: self.now))
        inputs = [Input(name="level"), Input(name="running")]
        builder = ModelBuilder(Model(task="softsensor", inputs=inputs, timing=Timing(silence=10.0)))
        level = builder.add(gate_spec(), builder.inputs)
        builder.set_outputs(value=level[0])
        self.model = builder.model
        self.model.alarms = [AlarmRule(name="high", reads=str(level[0]), limit=90)]
        (folder / "m.csv").write_text("time,level,running\n0,2,1\n1,3,1\n")
        add_known_answers(self.model, read_tables([folder / "m.csv"]))
        save_model(self.model, folder / "m.tuyere")

    def show(self, stale_after=None, **point):
        port = free_port()
        points = [{"address": 0, "device": "tank", **point}]
        sink = {"type": "modbus", "listen": f"{HOST}:{port}", "points": points, "stale_after": stale_after}
        tables = {"sources": {"s": {"type": "serial", "port": "loop://"}}, "sinks": {"hmi": sink}}
        tables |= {"models": {"m": {"file": "m.tuyere"}}} if point["model"] == "m" else {"alarms": LIMITS}
        self.settings = check_settings(tables, self.folder)
        self.gateway = self.enter_context(closing(Gateway(self.settings, plans_of(self.settings))))
        self.gateway.sinks[-1].start()
        self.callback(self.gateway.sinks[-1].stop)
        self.hmi = self.enter_context(ModbusTcpClient(HOST, port=port))

    def after(self, seconds, **readings):
        """The point's alarm register."""
        for _ in range(seconds):
            self.now += 1
            clocks = Clocks(self.now, self.gateway.ticked_at + 1)
            if readings:
                self.gateway.feeds.take(
                    "s", Delivery(records=[DeviceRecord("tank", self.now, readings)]), clocks
                )
            self.gateway.tick(clocks)
        return self.hmi.read_holding_registers(1).registers[0]


@pytest.fixture
def tank(tmp_path, monkeypatch):
    with Tank(tmp_path, monkeypatch) as made:
        yield made


def test_a_limit_is_unknown_without_its_own_signal_though_others_come(tank):
    tank.show(model="limits", alarm="hot")
    assert tank.after(5, level=1) == UNKNOWN
    assert tank.after(5, level=1, temp=20) == NORMAL
    assert tank.after(1, level=None, temp=None) == UNKNOWN
    assert tank.after(1, level=1, temp=20) == NORMAL
    assert tank.after(25, level=1, temp=None) == UNKNOWN


def test_a_device_need_not_have_the_signal_of_every_limit(tank):
    tank.show(model="limits")
    assert tank.after(5, level=1) == NORMAL


def test_an_expression_shows_its_alarm_and_is_unknown_without_one_of_its_signals(tank):
    tank.show(model="limits/when/boiling", alarm="boiling")
    assert tank.after(2, level=1) == UNKNOWN
    assert tank.after(2, level=1, temp=20) == NORMAL
    assert tank.after(2, level=1, temp=100) == ACTIVE


def test_a_device_that_is_not_running_is_suppressed(tank):
    tank.show(model="m", alarm="high")
    assert tank.after(2, level=1, running=1) == NORMAL
    assert tank.after(2, level=100, running=0) == SUPPRESSED


def test_a_device_that_reports_twice_and_dies_is_soon_unknown(tank):
    tank.show(model="m", alarm="high")
    assert tank.after(2, level=1, running=1) == NORMAL
    assert tank.after(15) == UNKNOWN


def test_a_stale_device_is_unknown_however_patient_the_sink_is(tank):
    tank.show(model="m", alarm="high", stale_after="1h")
    assert tank.after(5, level=1, running=1) == NORMAL
    assert tank.after(15) == UNKNOWN


def test_an_alarm_that_a_pushed_model_lacks_is_unknown(tank):
    tank.show(model="m", alarm="high")
    assert tank.after(5, level=1, running=1) == NORMAL
    tank.gateway.install(model_plan(tank.settings, "m", replace(tank.model, alarms=[])))
    assert tank.after(5, level=100, running=1) == UNKNOWN
