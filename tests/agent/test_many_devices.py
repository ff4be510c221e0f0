import time
import tracemalloc
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.models import echo_model, saved
from tuyere.agent.gateway import Gateway
from tuyere.agent.plans import plans_of
from tuyere.agent.services.eviction import Eviction
from tuyere.agent.settings.loader import check_settings
from tuyere.block import Block, Devices
from tuyere.delivery import Delivery
from tuyere.engine.batches import MAX_OPEN_BATCHES
from tuyere.engine.clocks import RECORDED, Clocks
from tuyere.engine.monitor import Monitor
from tuyere.engine.silence import STRAY_SILENCE


class Plant:
    """A gateway that is handed its messages and its seconds."""

    def __init__(self, folder, **tables):
        source = {"type": "serial", "port": "loop://"}
        model = {"file": str(saved(echo_model(), folder / "echo.tuyere"))}
        settings = check_settings({"sources": {"s": source}, "models": {"m": model}, **tables}, folder)
        self.gateway = Gateway(settings, plans_of(settings))
        self.eviction, self.runner, self.now = Eviction(self.gateway), self.gateway.runners["m"], time.time()

    def hear(self, *devices, a=1):
        self.now += 1
        lines = [b'{"device":"%b","time":%f,"a":%d,"b":2}' % (name.encode(), self.now, a) for name in devices]
        self.gateway.feeds.take("s", Delivery([b""] * len(lines), lines), Clocks(self.now, self.now))

    def wait(self, seconds):
        self.now += seconds
        for elapsed in (0, seconds):
            for runner in self.gateway.runners.values():
                runner.tick(elapsed, self.now, [], True)
        self.eviction.tick(seconds)


def test_stray_names_give_up_their_places_to_new_devices_which_inherit_nothing(tmp_path):
    plant = Plant(tmp_path, max_devices=5, alarms={"hot": {"signal": "a", "above": 80}})
    with closing(plant.gateway):
        for _ in range(5):
            plant.hear("old")
        plant.hear("hot-once", a=99)
        plant.hear("junk-1", "junk-2", "junk-3", "new")
        plant.wait(60)
        plant.hear("new")
        assert plant.gateway.drops == {"too-many-devices": 2}

        plant.wait(2 * STRAY_SILENCE)
        plant.wait(1)
        plant.hear("new", "junk-3", "old", a=7)
        monitor = plant.runner.monitor
        assert plant.gateway.drops == {"too-many-devices": 2}
        assert set(monitor.index) == set(plant.runner.latest) == {"old", "hot-once", "new", "junk-3"}
        kept = {name: monitor.history.recent(at)[1][:, 0].tolist() for name, at in monitor.index.items()}
        assert kept == {"old": [1, 1, 1, 1, 1, 7], "hot-once": [99], "new": [7], "junk-3": [7]}


def test_slow_devices_keep_their_places_while_there_is_room(tmp_path):
    plant = Plant(tmp_path, max_devices=4)
    with closing(plant.gateway):
        for _ in range(3):
            plant.hear("a", "b", "c")
            plant.wait(2 * STRAY_SILENCE)
        assert plant.runner.monitor.history.written[:3].tolist() == [3, 3, 3]


def test_checkpoints_that_do_not_fit_in_one_tick_are_all_kept_in_later_ones(tmp_path):
    plant = Plant(tmp_path)
    with closing(plant.gateway):
        for _ in range(3):
            plant.hear("a", "b", "c")
        kept = []
        shelf = f"checkpoints-2/m/{plant.runner.plan.fingerprint}"
        for _ in range(3):
            plant.hear("a", "b", "c")
            plant.runner.checkpoints.tick(10, deadline=0)
            plant.gateway.database.commit()
            kept.append([name for name, _ in plant.gateway.database.items(shelf)])
        assert kept == [["a"], ["a", "b"], ["a", "b", "c"]]


def test_every_device_keeps_its_open_batch_however_many_there_are():
    devices, count = Devices(), MAX_OPEN_BATCHES + 10
    device = np.array([devices.index(f"d{n}") for n in range(count)], np.int32)
    monitor = Monitor(echo_model(batch="b"), "ab", devices, [], None)
    for step in range(2):
        block = Block(("a", "b"), device, np.full(count, float(step)), np.ones((count, 2)))
        gaps = np.concatenate([result.steps.gap for result in monitor.run(block, RECORDED, 0)])
    assert gaps.tolist() == [1] * count


def test_a_flood_of_single_readings_for_a_wide_model_takes_little_memory(tmp_path):
    alarms = {f"s{n}": {"signal": f"s{n}", "above": 80} for n in range(500)}
    plant = Plant(tmp_path, alarms=alarms)
    lines = [b'{"time":%d,"s%d":%d}' % (plant.now - 99 + n // 500, n % 500, n) for n in range(82)]
    with closing(plant.gateway):
        plant.hear("warm")
        tracemalloc.start()
        plant.gateway.feeds.take("s", Delivery([b""] * 8082, lines[:1] * 8000 + lines), Clocks(plant.now, 0))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert [key.name for key in plant.gateway.book.standing] == ["s81"]
    assert peak < 8082 * 500 * 8


@pytest.mark.usefixtures("interpreted")
@given(st.integers(0, 1000), st.permutations("abcd"))
def test_a_model_takes_its_own_columns_of_the_rows_of_its_own_devices(seed, names):
    random, devices = np.random.default_rng(seed), Devices()
    device = np.array([devices.index(name) for name in random.choice(["p1", "p2", "x"], 12)], np.int32)
    values = np.where(random.random((12, 4)) < 0.6, np.nan, random.random((12, 4)))
    monitor = Monitor(echo_model(events=True), "ab", devices, ["p*"], None)
    results = list(monitor.run(Block(tuple(names), device, np.arange(12.0), values), RECORDED, 0))

    own = values[:, [names.index("a"), names.index("b")]]
    rows = [n for n in range(12) if devices.names[device[n]] != "x" and not np.isnan(own[n]).all()]
    assert [time for result in results for time in result.steps.time] == rows
    for result in results:
        np.testing.assert_array_equal(result.matrices["inputs"], own[rows])
        named = [monitor.pipeline.devices[each] for each in result.steps.device]
        assert named == [devices.names[each] for each in device[rows]]
