"""Signals that wrap, and signals that only look as if they did."""

import logging

import numpy as np
import pytest

from support.anomaly import noise, raised, run, train
from tuyere.errors import TuyereError

ROWS = np.arange(3000)


def vane(seed, about, turn=360):
    return {"vane": (about + 12 * noise(3000, seed, 0.8)) % 360 * turn / 360}


def taken_for_an_angle(caplog, columns, **options):
    caplog.clear()
    with caplog.at_level(logging.INFO):
        train(columns, **options)
    return "for an angle" in caplog.text


@pytest.mark.parametrize("turn", [360, 2 * np.pi])
def test_crossing_north_is_no_alarm_and_a_half_turn_is(turn):
    model = train(vane(0, 0, turn=turn))
    (alarm,) = raised(run(model, vane(1, 180 * (ROWS >= 2000), turn=turn)))
    assert 2000 <= alarm.step < 2005
    expected = alarm.causes[0].expected / turn
    assert 0 <= expected < 0.1 or 0.9 < expected <= 1


@pytest.mark.parametrize(("name", "options"), [("vane", {"angle": ("vane",)}), ("wind_dir", {})])
def test_an_angle_that_never_wrapped_in_training_is_known_by_a_flag_or_its_name(name, options):
    def narrow(seed, name):
        return {name: np.minimum(325 + 12 * noise(3000, seed, 0.8), 359.9)}

    def alarms(name, **options):
        later = narrow(1, name)
        later[name][2000:2003] = 1.0, 2.0, 1.5
        return raised(run(train(narrow(0, name), **options), later))

    assert not alarms(name, **options)
    assert alarms("vane")


def test_training_says_what_it_took_for_an_angle_and_keep_overrules_it(caplog):
    assert taken_for_an_angle(caplog, vane(0, 0))
    assert not taken_for_an_angle(caplog, vane(0, 0), keep=("vane",))


def test_a_compass_of_sixteen_points_is_an_angle(caplog):
    assert taken_for_an_angle(caplog, {"vane": np.round(2 * noise(3000, 0, 0.9)) % 16 * 22.5})


@pytest.mark.parametrize(("off", "on"), [(0.4, 6.0), (15, 345)])
def test_a_load_that_switches_between_two_noisy_levels_is_no_angle(caplog, off, on):
    current = np.where(ROWS % 45 < 17, on, off) + on / 200 * noise(3000)
    assert not taken_for_an_angle(caplog, {"current": current})


def test_a_misspelt_angle_is_refused():
    with pytest.raises(TuyereError, match='--angle: "vain" is not a numeric signal; choose vane'):
        train(vane(0, 0), angle=("vain",))


def test_an_angle_that_is_also_to_be_kept_plain_is_refused():
    with pytest.raises(TuyereError, match="give only one"):
        train({"wind": noise(500)}, angle=("wind",), keep=("wind",))
