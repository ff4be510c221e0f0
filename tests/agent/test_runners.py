"""The gateway's core on a simulated clock: silence, and what each kind of model can be asked."""

import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from support.models import echo_model, saved
from tuyere.agent.gateway import Gateway
from tuyere.agent.plans import model_plan, plans_of
from tuyere.agent.services.commands import Forget
from tuyere.agent.settings.loader import check_settings
from tuyere.delivery import Delivery
from tuyere.engine import load_model
from tuyere.engine.clocks import Clocks

STORED = Path(__file__).parents[1] / "stored"
SOURCES = {"s": {"type": "serial", "port": "loop://"}}


class Plant(ExitStack):
    """Two models, which each miss a device after 10 s."""

    def __init__(self, folder):
        super().__init__()
        model = {"file": str(saved(echo_model(silence=10.0), folder / "echo.tuyere"))}
        self.settings = check_settings({"sources": SOURCES, "models": {"m": model, "n": model}}, folder)
        self.now = time.time()
        self.restart()

    def restart(self):
        self.close()
        self.gateway = self.enter_context(closing(Gateway(self.settings, plans_of(self.settings))))
        self.gateway.intake.problem = lambda name: None  # as if its port were open
        self.gateway.intake.tick = lambda: None

    def live(self, seconds, *devices):
        for _ in range(seconds):
            self.now += 1
            clocks = Clocks(self.now, self.gateway.ticked_at + 1)
            lines = [b'{"device":"%b","time":%f,"a":1,"b":2}' % (name, self.now) for name in devices]
            self.gateway.feeds.take("s", Delivery([b""] * len(lines), lines), clocks)
            self.gateway.tick(clocks)

    @property
    def on(self):
        return [tuple(key) for key, alarm in self.gateway.book.standing.items() if alarm.on]


@pytest.fixture
def plant(tmp_path):
    with Plant(tmp_path) as made:
        made.live(5, b"quiet", b"busy")
        made.live(40, b"busy")
        yield made


def test_a_silent_device_is_one_alarm_however_many_models_miss_it(plant):
    assert plant.on == [("quiet", "m", "stale", None)]
    plant.live(1, b"quiet")
    assert not plant.on


def test_silence_stands_through_a_restart_until_the_device_is_heard(plant):
    before = dict(plant.gateway.book.standing)
    plant.restart()
    plant.live(40, b"busy")
    assert plant.gateway.book.standing == before
    plant.live(1, b"quiet")
    assert not plant.on


def test_a_forgotten_device_is_missed_by_no_model_even_after_a_restart(plant):
    Forget(device="quiet").carry_out(plant.gateway, plant.now)
    plant.live(20, b"busy")
    plant.restart()
    plant.live(20, b"busy")
    assert not plant.gateway.book.standing


@pytest.mark.parametrize("path", sorted(STORED.rglob("*.tuyere")), ids=lambda path: path.stem)
def test_what_a_model_can_do_does_not_depend_on_its_tasks_name(tmp_path, path):
    settings = check_settings({"sources": SOURCES, "models": {"m": {"file": str(path)}}}, tmp_path)
    model = load_model(path)
    plan = model_plan(settings, "m", replace(model, task="renamed"))
    with closing(Gateway(settings, [plan])) as gateway:
        runner = gateway.models["m"]
        assert bool(plan.sources) == (model.task != "recommender")
        assert runner.takes_lab_results == (model.task == "softsensor")
        assert runner.has_baseline == (model.task == "anomaly")
