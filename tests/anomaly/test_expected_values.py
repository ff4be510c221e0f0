"""Expected values that fit real plants: schedules, lags, bends and bounds."""

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

from support.anomaly import changed, noise, raised, recorded, run, train
from support.machines import DAY, Watch

PERIOD = 600
ROWS_A_DAY = DAY // PERIOD


def clock(days):
    """The day, from a Monday, and the hour of each row."""
    day, row = np.divmod(np.arange(days * ROWS_A_DAY), ROWS_A_DAY)
    return day, row * 24 / ROWS_A_DAY


def power(busy, seed):
    return recorded({"power": 20 + 30 * busy + noise(len(busy), seed)}, PERIOD)


def office(days, seed, odd_day=-1, shift=0):
    """Busy in working hours. The odd day is as if it were of the other kind."""
    day, hour = clock(days)
    return power(((day % 7 < 5) != (day == odd_day)) & (hour + shift >= 8) & (hour + shift < 18), seed)


@pytest.fixture(scope="module")
def office_model():
    return train(office(28, 0))


@pytest.mark.parametrize(
    ("odd_day", "expected"), [(9, 50), (12, 20)], ids=["idle Wednesday", "busy Saturday"]
)
def test_a_day_of_the_wrong_kind_alarms(office_model, odd_day, expected):
    weeks = Watch(office_model, office(14, 1, odd_day))
    (alarm,) = weeks.announced()
    assert odd_day + 8 / 24 <= weeks.day_of(alarm) < odd_day + 10.5 / 24
    assert alarm.causes[0].expected == pytest.approx(expected, abs=3)


def test_a_daily_job_at_another_hour_alarms():
    day, hour = clock(21)
    model = train(power(hour // 2 == 1, 0))
    weeks = Watch(model, power(hour // 2 == np.where(day == 10, 7, 1), 1))
    assert weeks.in_alarm(10 + 14.5 / 24, 10 + 16 / 24) == 1
    assert not weeks.announced(until=10) + weeks.announced(since=11)


@pytest.mark.parametrize("shift", [1, -1])
def test_a_schedule_may_move_by_an_hour_for_summer_time(office_model, shift):
    assert not Watch(office_model, office(7, 1, shift=shift)).announced()
    assert Watch(office_model, office(7, 1, shift=3 * shift)).announced(until=1)


def test_with_a_zone_a_schedule_is_exact_and_follows_the_clocks(tuyere, tmp_path):
    def alarms(start, shift):
        write(tmp_path / "later.csv", office(5, 1, shift=shift), start)
        table = tuyere("replay", tmp_path / "m", tmp_path / "later.csv").out
        return pl.read_csv(table.encode())["alarm"].sum()

    def write(path, recording, start):
        times = (recording.time + start * DAY).astype(int)
        pl.DataFrame({"time": times, "power": recording.column("power")}).write_csv(path)

    write(tmp_path / "winter.csv", office(28, 0), 0)
    tuyere("train", "anomaly", tmp_path / "winter.csv", "-o", tmp_path / "m", "--zone", "Europe/London")
    assert alarms(start=140, shift=1) == 0
    assert alarms(start=28, shift=1) > 0


def heater(seed):
    """The load holds each level for a while, and the oil follows it slowly."""
    load = np.repeat(np.random.default_rng(seed).uniform(0, 10, 100), 40)
    oil = 40 + 3 * lfilter([0.1], [1, -0.9], load - 5)
    return {"load": load + 0.02 * noise(4000, [seed, 1]), "oil": oil + 0.1 * noise(4000, [seed, 2])}


def fan(seed):
    """Its power goes with the cube of its speed."""
    speed = 6 + 4 * np.sin(1.2 * noise(4000, seed, 0.95))
    return {
        "speed": speed + 0.005 * noise(4000, [seed, 1]),
        "power": speed**3 / 30 + 0.1 * noise(4000, [seed, 2]),
    }


@pytest.fixture(scope="module", params=[heater, fan], ids=["lag", "bend"])
def shifted(request):
    """From row 3020, the effect is out by no more than a straight line's usual error."""
    normal, later = request.param(0), request.param(1)
    cause, effect = normal.values()
    shift = np.std(effect - np.polyval(np.polyfit(cause, effect, 1), cause))
    return run(train(normal), changed(later, **{[*later][1]: shift * (np.arange(4000) >= 3020)}))


def test_a_shift_that_a_straight_line_would_lose_is_caught(shifted):
    assert not shifted.alarm[200:3020].any()
    assert shifted.alarm[3050:].mean() > 0.9


def test_such_a_shift_is_one_alarm_though_each_signal_predicts_the_other(shifted):
    assert len(raised(shifted)) == 1


def test_no_value_is_expected_that_a_signal_cannot_take():
    def made(seed):
        gas = np.maximum(5 + 4 * noise(3000, seed, 0.95), 0)
        flame = np.maximum(10 * gas + 0.5 * noise(3000, [seed, 1]), 0) * (gas > 0)
        return {"draught": 20 - gas + 0.05 * noise(3000, [seed, 2]), "flame": flame}

    model, later = train(made(0)), made(1)
    later["draught"][1000:] += 12  # as if the gas were far below 0
    later["flame"][1000:] += 150
    causes = [cause for change in run(model, later).changes for cause in change.causes]
    expected = [cause.expected for cause in causes if cause.signal == "flame" and cause.expected is not None]
    assert expected and min(expected) > -1e-6
