"""The detector follows the seasons, and does not learn a fault while it is new."""

import numpy as np
import pytest

from support.anomaly import noise, recorded, train
from support.machines import DAY, Watch, blamed, pump_model, pump_run


@pytest.mark.parametrize("seed", [0, 1])
def test_trained_in_winter_it_is_quiet_all_year(seed):
    year = Watch(pump_model()[0], pump_run(365, seed=seed))
    assert len(year.announced()) <= 12
    assert year.in_alarm() < 0.02


def test_without_adapting_summer_is_an_alarm_and_no_drift():
    model, _ = pump_model(no_adapt=True)
    summer = Watch(model, pump_run(180))
    assert summer.in_alarm(until=14) < 0.02
    assert summer.in_alarm(since=120) > 0.95
    assert not summer.announced("drift")


@pytest.mark.parametrize("day", [100, 170, 300])
@pytest.mark.parametrize(("kind", "signal"), [("imbalance", "vibration"), ("blocked-fan", "winding")])
def test_a_fault_is_caught_within_an_hour_in_any_season(day, kind, signal):
    year = Watch(pump_model()[0], pump_run(day + 1, f"{day}days:{kind}"))
    (alarm,) = year.announced(since=day)
    assert year.day_of(alarm) < day + 1 / 24
    assert blamed(alarm) == [signal]


@pytest.mark.parametrize("kind", ["imbalance", "blocked-fan", "meter-offset"])
def test_a_fault_stands_from_friday_evening_to_monday_morning(kind):
    assert Watch(pump_model()[0], pump_run(8, f"4.7days..7.3days:{kind}")).in_alarm(4.75, 7.3) == 1


@pytest.mark.parametrize("when", ["5days..7days", "4.7days..7.3days"])
@pytest.mark.parametrize("kind", ["imbalance", "blocked-fan"])
def test_a_fault_that_was_mended_within_three_days_was_not_learnt(when, kind):
    weeks = Watch(pump_model()[0], pump_run(16, f"{when}:{kind}", f"15days:{kind}"))
    assert weeks.in_alarm(8, 15) == 0
    assert weeks.named("drift", since=8) == {""}
    assert weeks.in_alarm(since=15.05) == 1


def test_without_adapting_a_lasting_fault_stays_an_alarm():
    model, _ = pump_model(no_adapt=True)
    assert Watch(model, pump_run(30, "2days:imbalance")).named("causes", 2.1, 20) == {"vibration"}


def battery(days, first_day=0):
    """It loses 2 mV a day, as much as its noise, and follows the warmth of the day a little."""
    day = first_day + np.arange(days * 144) / 144
    warmth = 2 * np.sin(2 * np.pi * day) + 0.3 * noise(len(day), [first_day, 0], 0.9)
    volts = 3.1 - 0.002 * day + 0.003 * warmth + 0.002 * noise(len(day), [first_day, 1])
    return {"temperature": 20 + warmth, "battery": volts}


def test_a_batterys_slow_decline_is_no_anomaly_but_its_collapse_is():
    model, later = train(recorded(battery(14), DAY / 144)), battery(181, 14)
    later["battery"][180 * 144 :] -= 0.15
    watch = Watch(model, recorded(later, DAY / 144))
    assert not any("battery" in names for names in watch.named("causes", until=180))
    assert watch.named("drift", 100, 180) == {"battery"}
    assert watch.named("causes", 180.05, 180.5) == {"battery"}


def steady(days, seed):
    """The day of each row, and two signals that nothing explains."""
    day = np.arange(days * 144) / 144
    return day, {"water": 10 + 0.1 * noise(len(day), [seed, 0]), "air": 3 + 0.02 * noise(len(day), [seed, 1])}


def watch_steady(later):
    return Watch(train(recorded(steady(28, 0)[1], DAY / 144)), recorded(later, DAY / 144))


def test_a_fault_that_looks_like_a_repair_is_announced_and_its_end_is_no_lasting_alarm():
    day, later = steady(110, 1)
    later["water"] += 0.02 * np.minimum(day, 90) * ~((day >= 100) & (day < 102))
    watch = watch_steady(later)
    assert watch.named("causes", 100.02, 100.2) == {"water"}
    assert watch.in_alarm(since=102.6) == 0
    assert watch.named("drift", since=102.6) == {"water"}


def test_limits_that_daily_upsets_widened_return_within_weeks_of_the_last():
    day, later = steady(62, 1)
    later["air"] -= 1.5 * ((day > 10) & (day < 35) & (day % 1 < 0.1)) + 0.3 * (day >= 58)
    assert watch_steady(later).named("causes", 58.05, 59) == {"air"}


def test_a_reading_in_the_wrong_unit_is_a_drift_of_its_true_size_and_leaves_no_trace():
    day, later = steady(30, 1)
    later["air"] += 3000 * ((day >= 5) & (day < 11))
    watch = watch_steady(later)
    assert [change.message for change in watch.announced("drift")] == ["air runs 3000 over training"]
    assert not watch.announced(since=12)


def test_a_valve_that_stays_shut_where_it_rested_is_stuck_only_for_days():
    def made(days, seed):
        return {"valve": np.maximum(20 + 30 * noise(days * 144, seed, 0.9), 0)}

    later = made(60, 1)
    later["valve"][10 * 144 :] = 0
    watch = Watch(train(recorded(made(28, 0), DAY / 144)), recorded(later, DAY / 144))
    assert len(watch.announced("stuck")) == 1
    assert watch.in_alarm(since=25) == 0
    (told,) = watch.announced("drift")
    assert told.message == "valve has stayed at 0 for days, far longer than in training"
    assert watch.named("drift", since=16) == {"valve"}
