"""Each of a model's last three files has checkpoints of its own."""

import pytest

from support.models import echo_model, saved
from support.simulation import Simulation
from tuyere.agent.running.checkpoints import MODELS_KEPT

SETTINGS = '[models.echo]\nfile = "0.tuyere"\nstale_after = 30'


@pytest.fixture
def files(tmp_path):
    """Each reads a signal of its own, `s0` and so on, so that none can take over another's readings."""
    return [
        saved(echo_model(["a", f"s{n}"], hold=600.0), tmp_path / f"{n}.tuyere")
        for n in range(MODELS_KEPT + 2)
    ]


def remembered(plant, device):
    """The inputs of which the running model has a reading."""
    runner = plant.gateway.runners["echo"]
    unheard = runner.monitor.pipeline.aligner.unheard(runner.monitor.index[device])
    return [name for name, never in zip(runner.plan.live_names, unheard, strict=True) if not never]


def test_a_rollback_finds_what_its_model_remembered(tmp_path, files):
    with Simulation(tmp_path, SETTINGS) as plant:
        plant.keep_sending(5, 1, kiln={"a": 1, "s0": 2})
        plant.push("echo", files[1], probation=0)
        assert remembered(plant, "kiln") == []
        plant.keep_sending(5, 1, kiln={"a": 1, "s1": 2})
        plant.restart()
        assert remembered(plant, "kiln") == ["a", "s1"]
        plant.roll_back("echo")
        assert remembered(plant, "kiln") == ["a", "s0"]


def test_a_device_that_only_the_oldest_file_knew_is_still_missed(tmp_path, files):
    with Simulation(tmp_path, SETTINGS) as plant:
        plant.keep_sending(5, 1, kiln={"a": 1, "s0": 2})
        for n, file in enumerate(files[1:], 1):
            plant.push("echo", file, probation=0)
            plant.keep_sending(5, 1, oven={"a": 1, f"s{n}": 2})
        plant.restart()
        plant.keep_sending(35, 1, oven={"a": 1, f"s{n}": 2})
        assert plant.raised == [("kiln", "stale")]
