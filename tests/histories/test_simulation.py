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


def test_a_source_that_sends_nothing_is_a_notice_long_before_it_is_an_alarm(tmp_path, caplog):
    notice = 'source plant: so far, nothing has come on "plant/+"; see `tuyere listen`'
    with Simulation(tmp_path, HOT) as plant:
        plant.wait(8)
        assert not plant.gateway.outages.notices
        plant.wait(60)
        assert plant.gateway.outages.notices == [notice]
        assert caplog.messages.count(notice) == 1
        plant.send("pump", temp=20)
        plant.wait(2)
        assert not plant.gateway.outages.notices
        assert not plant.raised
