"""What random histories have found, each in its smallest form."""

import random

import pytest

from support.histories.playing import train_detectors
from support.simulation import Simulation

HOT = '[alarms.hot]\nsignal = "temp"\nabove = 85\n'
EMPTY = '[alarms.empty]\nsignal = "level"\nbelow = 5\n'
AJAR = '[alarms.ajar]\nsignal = "open"\nabove = 0.5\non_delay = 45\n'
UNSAFE = '[alarms.unsafe]\nwhen = "lid > 0.5 and heat > 0.5"\n'
PATIENCE = "stale_after = 90\n"


@pytest.fixture(scope="module")
def detectors(tmp_path_factory):
    return train_detectors(tmp_path_factory.mktemp("detectors"))


def keep_sending(plant, count, pace, error=None, **fields):
    """Dated by a clock with this error, or undated."""
    for _ in range(count):
        plant.send("it", **fields, **({} if error is None else {"time": plant.now + error}))
        plant.wait(pace)


def changes(plant, *steps, dated=False):
    """Each is a signal, its new value, and the seconds until the next."""
    for signal, value, seconds in steps:
        keep_sending(plant, 1, seconds, 0 if dated else None, **{signal: value})


def test_a_device_whose_signals_all_turn_invalid_is_one_alarm(tmp_path):
    with Simulation(tmp_path, HOT + PATIENCE + EMPTY + PATIENCE) as plant:
        keep_sending(plant, 5, 5, temp=70, level=50)
        keep_sending(plant, 30, 5, temp=None, level=None)
        assert plant.raised == [("it", "stale")]
        keep_sending(plant, 1, 2, temp=70, level=50)
        assert not plant.standing


@pytest.mark.parametrize("held_up", [False, True])
def test_one_change_does_not_wait_for_the_next(tmp_path, held_up):
    with Simulation(tmp_path, UNSAFE + "on_delay = 5") as plant:
        changes(plant, ("lid", 0, 0), ("heat", 1, 100))
        plant.broker.reachable = not held_up
        changes(plant, ("lid", 1, 10), ("heat", 0, 10))
        plant.broker.reachable = True
        plant.wait(5)
        assert ("it", "unsafe") in plant.raised


def test_a_round_that_comes_early_is_still_waited_for(tmp_path):
    with Simulation(tmp_path, UNSAFE) as plant:
        for pace in 15, 15, 18, 12:
            changes(plant, ("lid", 0, 0), ("heat", 1, pace))
        changes(plant, ("lid", 1, 0), ("heat", 0, 60))
        assert not plant.raised


def test_a_change_that_another_signals_overtook_is_judged_by_what_stood_then(tmp_path):
    with Simulation(tmp_path, UNSAFE + "on_delay = 20") as plant:
        changes(plant, ("lid", 0, 0), ("heat", 1, 200), ("heat", 0, 0.5), dated=True)
        plant.send("it", lid=1, time=plant.now - 100)
        plant.wait(10)
        assert plant.raised == [("it", "unsafe")]
        assert not plant.standing


def test_the_last_change_that_the_broker_kept_may_have_stood_for_the_whole_outage(tmp_path):
    with Simulation(tmp_path, AJAR) as plant:
        changes(plant, ("open", 0, 10))
        plant.stop()
        changes(plant, ("open", 1, 100))
        plant.restart()
        changes(plant, ("level", 0, 20), ("open", 0, 1))
        assert plant.raised == [("it", "ajar")]


def test_a_delay_that_began_with_an_undated_backlog_does_not_count_the_gap_before_it(tmp_path):
    with Simulation(tmp_path, HOT + "on_delay = 45") as plant:
        keep_sending(plant, 20, 1, temp=70)
        plant.wait(300)
        keep_sending(plant, 2, 0, temp=90)
        keep_sending(plant, 40, 1, temp=90)
        assert not plant.raised
        keep_sending(plant, 6, 1, temp=90)
        assert plant.raised == [("it", "hot")]


def test_a_backlog_from_a_stopped_clock_is_timed_by_its_pace(tmp_path):
    with Simulation(tmp_path, HOT + "on_delay = 20") as plant:
        stuck = plant.now
        for second in range(100):
            if second == 30:
                plant.stop()
            plant.send("it", time=stuck, temp=(90 if 40 <= second < 70 else 70) + second / 100)
            plant.wait(1)
        plant.restart()
        assert plant.raised == [("it", "hot")]


def test_a_slow_clock_that_is_put_right_does_not_end_a_delay(tmp_path):
    with Simulation(tmp_path, HOT + "on_delay = 20") as plant:
        keep_sending(plant, 5, 5, -3600, temp=70)
        keep_sending(plant, 1, 5, -3600, temp=90)
        keep_sending(plant, 1, 5, 0, temp=70)
        assert not plant.raised


def test_a_delay_and_an_alarm_from_a_clock_that_was_set_back_outlast_kills(tmp_path):
    with Simulation(tmp_path, AJAR) as plant:
        keep_sending(plant, 1, 60, 0, open=0)
        keep_sending(plant, 1, 10, -3600, open=1)
        for seconds, standing in (30, set()), (10, {("it", "ajar")}), (10, {("it", "ajar")}):
            plant.kill()
            plant.restart()
            plant.wait(seconds)
            assert plant.standing == standing
        keep_sending(plant, 1, 1, -3600, open=0)
        assert not plant.standing


def test_a_delay_keeps_its_time_if_our_clock_is_set_before_a_restart(tmp_path):
    with Simulation(tmp_path, AJAR) as plant:
        changes(plant, ("open", 1, 5))
        plant.clock.error = 3600
        plant.wait(5)
        plant.kill()
        plant.restart()
        plant.wait(30)
        assert not plant.raised
        plant.wait(7)
        assert plant.raised == [("it", "ajar")]


def test_a_state_still_holds_if_our_clock_leaps_before_a_restart(tmp_path):
    with Simulation(tmp_path, UNSAFE) as plant:
        changes(plant, ("lid", 0, 0), ("heat", 1, 10))
        plant.clock.error = 30 * 86_400
        plant.kill()
        plant.restart()
        changes(plant, ("lid", 1, 5))
        assert plant.raised == [("it", "unsafe")]


def test_a_report_that_changes_nothing_still_outranks_a_backlog_after_a_restart(tmp_path):
    with Simulation(tmp_path, UNSAFE) as plant:
        changes(plant, ("heat", 0, 0), ("lid", 1, 400), ("lid", 1, 0.25), dated=True)
        plant.restart()
        plant.send("it", lid=0, time=plant.now - 100)
        plant.wait(10)
        changes(plant, ("heat", 1, 5), dated=True)
        assert plant.raised == [("it", "unsafe")]


def test_a_clock_that_was_put_forward_does_not_lengthen_the_wait_for_a_slow_device(tmp_path):
    with Simulation(tmp_path, HOT) as plant:
        keep_sending(plant, 3, 120, -3600, temp=70)
        keep_sending(plant, 5, 120, 0, temp=70)
        for _ in range(8):
            plant.send("other", temp=70)
            plant.wait(120)
        assert plant.raised == [("it", "stale")]


def test_old_readings_that_are_sent_again_do_not_bring_a_dead_device_back(tmp_path):
    with Simulation(tmp_path, HOT + PATIENCE) as plant:
        start = plant.now
        keep_sending(plant, 10, 5, 0, temp=70)
        for _ in range(20):
            plant.send("other", temp=70)
            plant.wait(5)
        for count in range(10):
            plant.send("it", temp=70, time=start + 5 * count)
        plant.wait(5)
        assert plant.standing == {("it", "stale")}


def test_a_late_spike_is_not_joined_to_a_live_one_across_a_sound_reading(tmp_path):
    with Simulation(tmp_path, HOT + "on_delay = 200") as plant:
        keep_sending(plant, 1, 360, 0, temp=70)
        keep_sending(plant, 1, 120, 0, temp=70)
        keep_sending(plant, 1, 0, 0, temp=90)
        keep_sending(plant, 1, 120, -240, temp=90)
        assert not plant.raised


def test_a_signal_is_not_stale_for_the_time_since_a_checkpoint(tmp_path):
    with Simulation(tmp_path, HOT + PATIENCE) as plant:
        keep_sending(plant, 100, 5, 0, temp=70)
        plant.kill()
        plant.restart()
        keep_sending(plant, 3, 5, 0, temp=None)
        assert not plant.raised


# With a detector


def pump(plant, count, pace=1.0, fault=0, split=False, **extra):
    """Gives the last message. A time in `extra` is that of a stopped clock."""
    chance = random.Random(plant.now)
    for _ in range(count):
        load = chance.uniform(-1, 1)
        levels = {"a": 10, "b": 20 + fault, "c": 30}
        values = {name: level + load + chance.uniform(-0.2, 0.2) for name, level in levels.items()}
        for part in [dict([it]) for it in values.items()] if split else [values]:
            message = plant.send("pump-1", **{"time": plant.now, **part, **extra})
        plant.wait(pace)
    return message


def with_detector(folder, detectors):
    return Simulation(folder, f"[models.pump]\nfile = '{detectors[0]}'\ndevices = ['pump-1']")


def test_rounds_that_come_faster_than_in_training_are_not_mixed(tmp_path, detectors):
    with with_detector(tmp_path, detectors) as plant:
        pump(plant, 200, 0.25, split=True)
        assert not plant.raised


def test_a_stopped_clock_is_still_scored_after_a_restart(tmp_path, detectors):
    with with_detector(tmp_path, detectors) as plant:
        stuck = plant.now
        pump(plant, 20, time=stuck)
        plant.restart()
        pump(plant, 10, fault=10, time=stuck)
        assert plant.raised == [("pump-1", "anomaly")]


def test_a_retained_message_does_not_bring_a_dead_device_back(tmp_path, detectors):
    with with_detector(tmp_path, detectors) as plant:
        pump(plant, 100, retain=True)
        plant.send("pump-1", retain=True, time=plant.now + 1, a=10, b=20, c=30)
        plant.broker.queue.clear()  # so that no checkpoint has it
        plant.wait(40)
        plant.restart()
        plant.wait(60)
        assert plant.raised == [("pump-1", "stale")]


def test_a_resend_is_known_for_one_after_a_push(tmp_path, detectors):
    with with_detector(tmp_path, detectors) as plant:
        pump(plant, 20)
        faulty = [pump(plant, 1, fault=10) for _ in range(10)]
        pump(plant, 100)
        plant.push("pump", detectors[1], probation=0)
        plant.broker.queue += faulty
        pump(plant, 10)
        assert plant.raised == [("pump-1", "anomaly")]


def test_a_model_that_is_brought_back_does_not_alarm_for_a_fault_that_has_ended(tmp_path, detectors):
    with with_detector(tmp_path, detectors) as plant:
        pump(plant, 20)
        pump(plant, 20, fault=10)
        plant.push("pump", detectors[1], probation=0)
        pump(plant, 200)
        plant.roll_back("pump")
        pump(plant, 20)
        assert plant.raised == [("pump-1", "anomaly")]
