"""The real agent adapts as replay does, and keeps what it has adapted to."""

from itertools import pairwise

import numpy as np
import pytest

from support.anomaly import train
from support.machines import DAY, FEBRUARY, Watch, pump_model, pump_run
from support.simulation import Simulation
from support.simulation.clock import START
from tuyere.engine import save_model
from tuyere.times import format_time
from tuyere_sim.machines.pump import PumpOptions, simulate_pump
from tuyere_trainer.training import add_known_answers

SETTINGS = '[models.m]\nfile = "pump.tuyere"\n'
ROWS_A_TICK = 36
FAULTS = "0:bearing-wear", "8days:imbalance", "30days..31days:blocked-fan"


def saved(path, model, recording):
    add_known_answers(model, recording)
    save_model(model, path)
    return path


@pytest.fixture
def plant(tmp_path):
    saved(tmp_path / "pump.tuyere", *pump_model())
    simulation = Simulation(tmp_path, SETTINGS)
    simulation.clock.now = FEBRUARY - START
    with simulation:
        yield simulation


def play(plant, recording, since=0, until=np.inf):
    """The clock leaps, so that days take few ticks."""
    day = (recording.time - recording.time[0]) / DAY
    rows = np.flatnonzero((day >= since) & (day < until))
    for some in np.array_split(rows, len(rows) // ROWS_A_TICK):
        plant.clock.now = max(float(recording.time[some[-1]]) - START, plant.clock.now)
        for time, values in zip(recording.time[some].tolist(), recording.values[some].tolist(), strict=True):
            plant.send("pump", time=time, **dict(zip(recording.names, values, strict=True)))
        plant.wait(1)
    plant.wait(5)


def heard(plant):
    raised = [it for it in plant.announced if it.state == "active" and it.model == "m"]
    return sorted((it.time, it.name, it.message) for it in raised)


def replayed(recording):
    watch = Watch(pump_model()[0], recording)
    announced = watch.announced() + watch.announced("drift")
    assert {change.name for change in announced} == {"anomaly", "drift"}
    return sorted((format_time(change.time), change.name, change.message) for change in announced)


def test_a_gateway_announces_what_replay_does(plant):
    recording = pump_run(45, *FAULTS)
    play(plant, recording)
    assert heard(plant) == replayed(recording)


def test_restarts_change_nothing(plant):
    recording = pump_run(45, *FAULTS)
    for since, until in pairwise([0, 5.3, 9.5, 14.2, 25, 30.5, 45]):
        play(plant, recording, since, until)
        plant.restart()
    assert heard(plant) == replayed(recording)


def test_drift_comes_at_low_priority_and_again_when_it_has_grown_though_it_was_acknowledged(plant):
    recording = pump_run(45, "0:bearing-wear")
    play(plant, recording, until=28)
    assert plant.raised == [("pump", "drift")]
    first = plant.alarm("drift")
    plant.command("acknowledge", occurrence=first.occurrence)
    play(plant, recording, since=28)
    assert plant.raised == [("pump", "drift")] * 2
    second = plant.alarm("drift")
    assert (first.priority, second.priority, second.state) == ("low", "low", "active")
    assert float(second.message.split()[2]) > 1.5 * float(first.message.split()[2])


def killed(plant):
    plant.kill()
    plant.restart()


def rolled_back(plant, probation=0):
    other = simulate_pump(PumpOptions(seed=1, duration=7 * DAY)).recording
    plant.push("m", saved(plant.folder / "other.tuyere", train(other), other), probation)
    plant.roll_back("m")


def rolled_back_in_probation(plant):
    rolled_back(plant, probation=600)


@pytest.mark.parametrize("upset", [killed, rolled_back, rolled_back_in_probation])
def test_an_accepted_fault_stays_drift_and_is_not_announced_again(plant, upset):
    recording = pump_run(16, "1day:imbalance")
    play(plant, recording, until=10)
    before = heard(plant)
    assert plant.standing == {("pump", "drift")}
    upset(plant)
    play(plant, recording, since=10)
    assert heard(plant) == before
    assert plant.standing == {("pump", "drift")}
