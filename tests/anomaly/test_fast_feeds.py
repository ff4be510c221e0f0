"""A detector that was trained at a row a minute, and is fed a row a second."""

import numpy as np
import pytest

from support.models import normal_readings, recording
from tuyere.engine import load_model
from tuyere_trainer import api
from tuyere_trainer.replaying import replay

DEVICES = 12


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slow")
    rows = [f"{1_780_000_000 + 60 * n},{a},{b},{c}" for n, (a, b, c) in enumerate(normal_readings(3000))]
    (folder / "normal.csv").write_text("\n".join(["time,a,b,c", *rows]))
    api.save(api.train("anomaly", folder / "normal.csv"), folder / "pump.tuyere")
    return load_model(folder / "pump.tuyere")


def fed(model, values):
    seconds, devices, _ = values.shape
    time, device = np.divmod(np.arange(seconds * devices), devices)
    return replay(model, recording(values.reshape(-1, 3), time, device))


@pytest.mark.parametrize("seconds", [4, 30])
def test_an_excursion_between_two_steps_is_caught_wherever_it_falls(model, seconds):
    values = normal_readings(900 * DEVICES, seed=1).reshape(900, DEVICES, 3)
    for device in range(DEVICES):
        values[600 + 5 * device :][:seconds, device, 1] += 15
    raised = [change for change in fed(model, values).changes if change.on]
    assert {change.device for change in raised} == {f"d{n}" for n in range(DEVICES)}
    assert all(0 <= change.time - 600 - 5 * int(change.device[1:]) < seconds for change in raised)


def test_healthy_devices_are_still_merged_and_raise_nothing(model):
    done = fed(model, normal_readings(20_000 * DEVICES, seed=2).reshape(-1, DEVICES, 3))
    assert not done.changes
    assert done.stepped.mean() < 1.05 / 45


def test_a_restless_signal_at_most_doubles_the_pace(model):
    values = normal_readings(9000, seed=3)[:, None]
    values[:, 0, 0] += 50 * (np.arange(9000) // 3 % 2)
    assert 1.5 / 45 < fed(model, values).stepped.mean() < 2.1 / 45


def test_lone_spikes_are_seen_no_more_often_than_at_the_pace_of_training(model):
    values = normal_readings(9000, seed=4)[:, None]
    values[20::45, 0, 0] += 50  # always between two steps
    assert not fed(model, values).changes
