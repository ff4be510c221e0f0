"""A limit judges every reading, however it is dated and whenever it comes."""

import pytest

from support.simulation import Simulation

HOT = '[alarms.hot]\nsignal = "temp"\nabove = 85\n'
AJAR = '[alarms.ajar]\nsignal = "open"\nabove = 0.5\non_delay = 45\n'
SOUND = {"temp": 70}


def send_dated(plant, start, temps, pace=10):
    for n, temp in enumerate(temps):
        plant.send("tank", time=start + n * pace, temp=temp)
    plant.wait(5)


def test_a_delay_runs_out_between_readings(tmp_path):
    with Simulation(tmp_path, AJAR) as plant:
        plant.send("door", open=1)
        plant.wait(44)
        assert not plant.raised
        plant.wait(2)
        assert plant.standing == {("door", "ajar")}


def test_a_bad_reading_neither_ends_nor_pauses_a_delay(tmp_path):
    with Simulation(tmp_path, AJAR) as plant:
        plant.send("door", open=1)
        plant.wait(20)
        plant.send("door", open=None)
        plant.wait(26)
        assert plant.standing == {("door", "ajar")}


@pytest.mark.parametrize("end", [Simulation.stop, Simulation.kill])
def test_a_delay_counts_the_time_for_which_the_agent_was_down(tmp_path, end):
    with Simulation(tmp_path, AJAR) as plant:
        plant.send("door", open=1)
        plant.wait(10)
        end(plant)
        plant.wait(20)
        plant.restart()
        plant.wait(14)
        assert not plant.raised
        plant.wait(2)
        assert plant.standing == {("door", "ajar")}


def test_a_delay_waits_for_the_backlog_that_may_have_ended_it(tmp_path):
    with Simulation(tmp_path, AJAR) as plant:
        plant.send("door", time=plant.now, open=1)
        plant.wait(10)
        plant.broker.reachable = False
        plant.send("door", time=plant.now, open=0)
        plant.wait(100)
        plant.broker.reachable = True
        plant.wait(10)
        assert plant.raised == [("broker", "source-down")]


@pytest.mark.parametrize("ahead", [600, 400 * 86_400])
def test_a_fast_clock_is_judged_and_so_is_one_that_has_been_put_right(tmp_path, ahead):
    with Simulation(tmp_path, HOT) as plant:
        for error, temp in (0, 70), (ahead, 90), (ahead, 70), (0, 90), (0, 70):
            send_dated(plant, plant.now + error, [temp])
            assert plant.standing == ({("tank", "hot")} if temp > 85 else set())


def test_a_late_backlog_raises_its_excursion_once_though_it_is_sent_again(tmp_path):
    with Simulation(tmp_path, HOT + "on_delay = 15") as plant:
        start = plant.now - 600
        send_dated(plant, plant.now, [70])
        for _ in range(2):
            send_dated(plant, start, [70, 90, 90, 90, 70])
            assert plant.raised == [("tank", "hot")]
            assert not plant.standing


def test_a_resend_of_what_was_judged_live_is_no_new_alarm(tmp_path):
    with Simulation(tmp_path, HOT) as plant:
        start = plant.now
        temps = [70, 90, 90, 70, 70]
        for temp in temps:
            send_dated(plant, plant.now, [temp])
        send_dated(plant, start, temps, pace=5)
        assert plant.raised == [("tank", "hot")]
        assert not plant.standing


def test_a_late_backlog_does_not_clear_what_a_newer_reading_raised(tmp_path):
    with Simulation(tmp_path, HOT) as plant:
        send_dated(plant, plant.now, [90])
        send_dated(plant, plant.now - 600, [90, 70])
        assert [it.state for it in plant.announced] == ["active"]


@pytest.mark.parametrize(("hot_readings", "raised"), [(2, []), (8, [("tank", "hot")])])
def test_an_undated_backlog_is_timed_by_its_signals_usual_pace(tmp_path, hot_readings, raised):
    with Simulation(tmp_path, HOT + "on_delay = 45") as plant:
        plant.keep_sending(100, 10, tank=SOUND)
        plant.stop()
        plant.keep_sending(10 * hot_readings, 10, tank={"temp": 90})
        plant.keep_sending(100, 10, tank=SOUND)
        plant.restart()
        plant.wait(5)
        assert plant.raised == raised


def retain(plant, device, **fields):
    """As if before the agent had a session, so that it comes only as a retained message."""
    plant.send(device, retain=True, **fields)
    plant.broker.queue.clear()


def test_a_retained_undated_message_is_the_present_if_nothing_else_is_known(tmp_path):
    with Simulation(tmp_path, AJAR, started=False) as plant:
        retain(plant, "door", open=1)
        for _ in range(2):
            plant.restart()
            plant.wait(50)
            assert plant.standing == {("door", "ajar")}
        assert len(plant.announced) == 1


def test_a_retained_undated_message_does_not_clear_a_live_alarm(tmp_path):
    with Simulation(tmp_path, HOT) as plant:
        retain(plant, "tank", temp=70)
        plant.keep_sending(10, 10, tank={"temp": 90})
        plant.restart()
        plant.wait(10)
        assert [it.state for it in plant.announced] == ["active"]
