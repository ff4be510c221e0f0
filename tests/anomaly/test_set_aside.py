"""What training sets aside, so as not to be misled by it, and the flags that overrule it."""

import logging
import re

import numpy as np
import pytest

from support.anomaly import changed, noise, pump, raised, recorded, run, train
from support.machines import DAY, Watch, blamed

ROWS = np.arange(3000)


@pytest.fixture(autouse=True)
def hear_notes(caplog):
    caplog.set_level(logging.INFO)


def with_code(seed, code):
    columns = pump(3000, seed)
    columns["b"][np.random.default_rng(seed).random(3000) < 0.02] = code
    return columns


@pytest.mark.parametrize("code", [-9999, 65535, -127])
def test_a_sentinel_code_neither_blinds_its_signal_nor_alarms(caplog, code):
    model = train(with_code(0, code))
    assert str(code) in caplog.text and "--keep 'b'" in caplog.text
    later = with_code(1, code)
    later["b"][(ROWS >= 2000) & (later["b"] != code)] += 2
    (alarm,) = raised(run(model, later))
    assert 2000 <= alarm.step < 2010 and blamed(alarm) == ["b"]


def test_a_sensor_that_sends_only_its_code_is_stale():
    later = pump(3000, 1)
    later["b"][2000:] = -9999
    assert [(it.name, it.signal) for it in raised(run(train(with_code(0, -9999)), later))] == [("stale", "b")]


def test_keep_takes_a_code_for_a_reading(caplog):
    model = train(with_code(0, -9999), keep=("b",))
    assert "logger's code" not in caplog.text
    later = pump(3000, 1)
    later["b"][2000:] = -9999
    alarms = raised(run(model, later))
    assert alarms and "stale" not in {alarm.name for alarm in alarms}


def with_uptime(seed, start=0):
    return pump(3000, seed) | {"uptime": np.where(ROWS < 1800, start + 5000 + ROWS, ROWS - 1800.0) / 60}


def test_a_counter_that_was_reset_is_left_out_unless_it_is_kept(caplog):
    later = with_uptime(1, start=100_000)
    assert not raised(run(train(with_uptime(0)), later))
    assert "only ever rises, but when it is reset" in caplog.text
    assert "uptime" in blamed(raised(run(train(with_uptime(0), keep=("uptime",)), later))[0])


@pytest.mark.parametrize("upset", ["reset", "glitch"])
def test_a_meters_rate_does_not_leap_when_it_reads_0(upset):
    def meter(seed, extra=0):
        return 1e5 + np.cumsum(10 + noise(3000, seed) + extra)

    model = train({"meter": meter(0)}, derive=("use = rate(meter)",))
    later = meter(1, 8 * (ROWS >= 2000))
    later[1000 : None if upset == "reset" else 1001] -= later[1000]
    (alarm,) = raised(run(model, {"meter": later}))
    assert 2000 <= alarm.step < 2010 and blamed(alarm) == ["use"]


def test_a_switch_that_never_tripped_alarms_when_it_does_but_one_count_of_a_voltage_does_not(caplog):
    still = {"leak": np.zeros(3000), "supply": np.full(3000, 24.01)}
    model = train(pump(3000) | still)
    assert "never changed" in caplog.text
    later = changed(pump(3000, 1) | still, supply=0.01 * (ROWS >= 1000), leak=ROWS >= 2000)
    (alarm,) = raised(run(model, later))
    assert 2000 <= alarm.step < 2005 and blamed(alarm) == ["leak"]
    sagging = changed(pump(3000, 1) | still, supply=-4.0 * (ROWS >= 1000))
    assert blamed(raised(run(model, sagging))[0]) == ["supply"]


def test_a_period_that_was_left_out_can_be_included_as_training_spelt_it(caplog):
    def made(seed):
        return changed(pump(3000, seed), c=4 * ((ROWS >= 1000) & (ROWS < 1100)))

    assert raised(run(train(made(0)), made(1)))
    (period,) = re.findall(r'look like faults: "(\S+)"\. --include', caplog.text)
    assert period.startswith("2026-01-05T00:16:")
    caplog.clear()
    assert not raised(run(train(made(0), include=(period,)), made(1)))
    assert "look like faults" not in caplog.text


def test_a_weekly_purge_is_routine_but_not_on_another_day():
    def made(seed, weekday=2):
        day, row = np.divmod(np.arange(28 * 144), 144)
        purging = (day % 7 == weekday) & (row // 12 == 5)
        return recorded(changed(pump(len(day), seed), c=8 * purging), DAY / 144)

    model = train(made(0))
    assert not Watch(model, made(1)).announced()
    assert Watch(model, made(1, weekday=4)).in_alarm(4 + 10.5 / 24, 4 + 12 / 24) == 1
