"""The simulated gateway loses and repeats what a real one would."""

import pytest

from support.simulation import Simulation

HOT = '[alarms.hot]\nsignal = "temp"\nabove = 85\n'


@pytest.mark.parametrize(("before", "told_at_once"), [("commit", False), ("acknowledge", True)])
def test_a_reading_comes_again_after_a_kill_within_its_turn(tmp_path, before, told_at_once):
    with Simulation(tmp_path, HOT) as plant:
        message = plant.send("tank", temp=90, time=plant.now)
        plant.kill(before)
        assert bool(plant.announced) == told_at_once
        plant.wait(60)
        plant.restart()
        assert message.delivered == [0, 60]
        assert plant.raised == [("tank", "hot")]


def test_readings_wait_while_the_broker_is_out_of_reach(tmp_path):
    with Simulation(tmp_path, HOT) as plant:
        plant.broker.reachable = False
        plant.send("tank", temp=90)
        plant.wait(60)
        assert plant.standing == {("broker", "source-down")}
        plant.broker.reachable = True
        plant.wait(2)
        assert plant.standing == {("tank", "hot")}
