"""Signals that are silent by nature: at night, at rest, between changes, or while their machine stands."""

import numpy as np

from support.anomaly import noise, pump, raised, recorded, run, train
from support.machines import DAY, Watch, blamed

PERIOD = DAY / 144
DAYS, ROW = np.divmod(np.arange(14 * 144), 144)
DAYLIGHT = (ROW >= 42) & (ROW < 114)


def told(watch):
    return [(alarm.name, alarm.signal) for alarm in watch.announced()]


def test_a_nightly_silence_is_not_stale_but_one_of_days_is():
    def made(seed, heard=True):
        columns = pump(len(ROW), seed)
        return recorded(columns | {"d": np.where(DAYLIGHT & heard, columns["d"], np.nan)}, PERIOD)

    weeks = Watch(train(made(0)), made(1, DAYS < 10))
    assert told(weeks) == [("stale", "d")]
    assert 10.3 < weeks.day_of(weeks.announced()[0]) < 11.5


def test_a_sensor_that_reports_only_while_it_is_not_at_rest_is_quiet():
    def made(seed):
        height = -np.cos(2 * np.pi * np.arange(7 * 720) / 720)
        sun = np.where(height > 0, 500 * height + 30 + 5 * noise(len(height), seed), 0)
        sent = np.diff(sun, prepend=-1) != 0
        return recorded(pump(len(sun), seed) | {"sun": np.where(sent, sun, np.nan)}, DAY / 720)

    assert not told(Watch(train(made(0)), made(1)))


def machine(seed, on_change=False, runs_for=400):
    """It stops for 200 rows after each run, and sends `d` only while it runs."""
    running = np.arange(6000) % (runs_for + 200) < runs_for
    columns = {name: column * running for name, column in pump(6000, seed).items()}
    columns["d"][~running] = np.nan
    sent = np.diff(running, prepend=False) | (not on_change)
    return columns | {"running": np.where(sent, running, np.nan)}


def test_a_running_bit_that_is_logged_on_change_stands_until_the_next():
    model = train(machine(0, on_change=True), when="running")
    later = machine(1, on_change=True, runs_for=5500)
    later["b"][5000:5100] += 2
    (alarm,) = raised(run(model, later))
    assert 5000 <= alarm.step < 5010 and blamed(alarm) == ["b"]


def test_under_when_a_signal_is_stale_only_while_its_machine_runs():
    model, later = train(machine(0), when="running"), machine(1)
    later["c"][400:600] = later["c"][1250:1600] = np.nan
    (alarm,) = raised(run(model, later))
    assert (alarm.name, alarm.signal) == ("stale", "c") and 1250 < alarm.step < 1400


def test_under_when_stops_do_not_slow_the_stale_alarm_of_a_signal_that_rests_in_them():
    model, later = train(machine(0), when="running"), machine(1)
    later["d"][1250:1600] = np.nan
    (alarm,) = raised(run(model, later))
    assert (alarm.name, alarm.signal) == ("stale", "d") and 1250 < alarm.step < 1400
