"""What the detector has adapted to is told as drift, apart from its alarms."""

import re
from itertools import pairwise

import numpy as np
import pytest

from support.machines import Watch, pump_model, pump_run

WORN = re.compile(r"bearing runs ([\d.]+) °C over training, rising ([\d.]+) °C a day")


def watch(days, *faults):
    return Watch(pump_model()[0], pump_run(days, *faults))


@pytest.fixture(scope="module")
def wear():
    return watch(90, "10days:bearing-wear")


def test_wear_is_drift_and_no_alarm(wear):
    assert wear.named("drift", until=12) == {""}
    assert wear.named("drift", since=40) == {"bearing"}
    assert wear.in_alarm() < 0.01
    assert not any("bearing" in names for names in wear.named("causes"))


def test_drift_gives_its_size_and_trend_in_the_signals_unit(wear):
    last = wear.announced("drift")[-1]
    size, trend = map(float, WORN.fullmatch(last.message).groups())
    assert size == pytest.approx(0.1 * (wear.day_of(last) - 10), rel=0.2)
    assert trend == pytest.approx(0.1, rel=0.25)


def test_drift_is_told_again_only_when_it_has_grown(wear):
    sizes = [float(WORN.fullmatch(change.message)[1]) for change in wear.announced("drift")]
    assert 2 <= len(sizes) <= 5
    assert all(later > 1.5 * earlier for earlier, later in pairwise(sizes))


def test_a_lasting_step_is_an_alarm_for_days_and_then_drift():
    step = watch(40, "5days:imbalance")
    assert step.in_alarm(5.05, 8) == 1
    assert step.in_alarm(since=12) == 0
    (drift,) = step.announced("drift")
    size = re.fullmatch(r"vibration runs ([\d.]+) mm/s over training", drift.message)[1]
    assert float(size) == pytest.approx(0.8, rel=0.15)
    assert step.table.filter(step.table["day"] > 5.05, alarm=0, drift="").is_empty()  # it is never hidden
    assert step.named("drift", since=12) == {"vibration"}


def test_drift_hides_no_new_fault_of_its_signal():
    recording = pump_run(71, "10days:bearing-wear")
    recording.column("bearing")[70 * 144 :] += 4
    assert Watch(pump_model()[0], recording).named("causes", since=70.05) == {"bearing"}


REPAIRS = pytest.mark.parametrize(
    "fault", ["5days..50days:bearing-wear", "5days..50days:imbalance", "5.4days..49.5days:imbalance"]
)


@REPAIRS
def test_drift_ends_after_a_repair(fault):
    repaired = watch(80, fault)
    assert "" not in repaired.named("drift", 40, 49)
    assert repaired.named("drift", since=60) == {""}


@REPAIRS
def test_a_repair_is_no_lasting_alarm_and_no_other_signals_drift(fault):
    repaired = watch(80, fault)
    assert repaired.in_alarm(since=50.5) < 0.01
    assert not repaired.announced("drift", since=50)


def test_wear_in_summer_is_measured_from_what_the_others_explain():
    summer = watch(130, "90days:bearing-wear")
    told = [change for change in summer.announced("drift") if change.signal == "bearing"]
    assert told
    for change in told:
        size = float(re.match(r"bearing runs ([\d.]+) °C over", change.message)[1])
        assert size == pytest.approx(0.1 * (summer.day_of(change) - 90), abs=0.6)


def test_every_drift_of_a_burst_pipe_ends_with_its_repair():
    burst = watch(16, "2days..12days:burst-pipe")
    assert "" not in burst.named("drift", 7, 12)
    assert burst.named("drift", since=13) == {""}


def test_a_short_upset_is_no_drift():
    recording = pump_run(8)
    recording.column("ambient")[250:256] = -127
    upset = Watch(pump_model()[0], recording)
    assert upset.announced("anomaly")
    assert not upset.announced("drift")


def test_daily_excursions_are_alarms_until_a_drift_says_that_they_widened_the_limit():
    recording = pump_run(60)
    rows = np.arange(len(recording))
    recording.column("vibration")[(rows >= 720) & (rows % 144 < 3)] += 0.5
    habit = Watch(pump_model()[0], recording)
    days = [habit.table.filter(habit.table["day"].floor() == day) for day in range(5, 60)]
    assert all(day["alarm"].max() or (day["drift"] == "vibration").any() for day in days)
    assert "excursions on most days" in habit.announced("drift")[0].message
