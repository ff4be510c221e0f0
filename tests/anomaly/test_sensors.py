import numpy as np
import pytest

from support.anomaly import fleet, noise, pump, raised, run, train
from tuyere import quality
from tuyere.errors import TuyereError


@pytest.fixture(scope="module")
def model():
    return train(pump(2000), range=("d=0..100",))


@pytest.mark.parametrize(
    ("signal", "reading", "name", "message"),
    [
        ("a", 10.0, "stuck", "a stuck at 10, for 20 s"),
        ("a", np.nan, "stale", "a has had no valid reading for 33 s"),
        ("a", np.inf, "stale", "a has had no valid reading for 33 s"),
        ("d", -999 + noise(500), "out-of-range", "d -99"),
    ],
)
def test_a_sensor_fault_has_its_own_alarm_and_hides_no_other(model, signal, reading, name, message):
    columns = pump(800, seed=1)
    columns[signal][100:600] = reading
    columns["b"][400:500] += 2
    replayed = run(model, columns)
    (alarm,) = raised(replayed, name)
    assert alarm.signal == signal
    assert alarm.message.startswith(message)
    assert (replayed.quality[200:600] == quality.PARTIAL).all()
    (anomaly,) = [each for each in raised(replayed, "anomaly") if each.step > 130]
    assert (anomaly.causes[0].signal, anomaly.step // 10) == ("b", 40)
    assert not replayed.alarm[620:].any()


def test_without_a_stated_range_a_wild_signal_may_be_the_process(model):
    columns = pump(300, seed=1)
    columns["a"][100:] += 500
    alarms = [(alarm.name, [cause.signal for cause in alarm.causes]) for alarm in raised(run(model, columns))]
    assert sorted(alarms) == [("anomaly", ["a"]), ("out-of-range", ["a"])]


def test_a_signal_that_rests_by_nature_is_not_stuck():
    row = np.arange(6000)
    columns = {"light": np.maximum(np.sin(row / 100) + 0.01 * noise(6000), 0), "door": row % 700 < 300}
    model = train({name: column[:3000] for name, column in columns.items()})
    columns["door"][3000:] = False
    assert not raised(run(model, columns), "stuck")


def test_a_sensor_that_a_device_never_had_is_not_missed():
    def members(seed):
        return {"full": pump(600, seed), "basic": pump(600, seed + 1) | {"d": np.full(600, np.nan)}}

    model, later = train(fleet(members(0))), members(2)
    later["full"]["d"][300:] = np.nan
    assert [(alarm.device, alarm.name) for alarm in raised(run(model, fleet(later)))] == [("full", "stale")]


@pytest.mark.parametrize(
    ("text", "why"), [("a=5", "not a range"), ("a=9..1", "not a range"), ("z=0..1", "choose a, b")]
)
def test_a_bad_range_is_refused(text, why):
    with pytest.raises(TuyereError, match=why):
        train(pump(100), range=(text,))


def test_a_signal_at_the_edge_of_its_learnt_range_is_one_alarm(model):
    columns = pump(1000, seed=1)
    columns["a"] += np.linspace(0, 40, 1000)
    assert len(raised(run(model, columns), "out-of-range")) == 1


def test_readings_outside_a_given_range_are_not_learnt():
    values, later = 20 + noise(2000), 20 + noise(300, 1)
    values[7::25], later[100:] = -127, later[100:] + 6
    assert run(train({"t": values}, range=("t=-40..125",)), {"t": later}).alarm[120:].all()


def test_a_freeze_in_a_long_record_does_not_put_off_the_alarm_for_the_next():
    normal, later = pump(20_000), pump(300, seed=1)
    normal["a"][5000:5200] = later["a"][100:200] = 10.0
    (alarm,) = raised(run(train(normal, false_alarms="1/10min"), later), "stuck")
    assert alarm.step < 130


def test_a_signal_that_rests_at_0_and_can_read_less_is_stuck_at_any_other_value():
    def made(seed):
        idle = np.arange(3000) % 500 < 200
        return {"power": np.where(idle, 0.0, 20 + 10 * noise(3000, seed, 0.5))}

    later = made(1)
    later["power"][1250:1400] = 20.0
    (alarm,) = raised(run(train(made(0)), later), "stuck")
    assert 1250 < alarm.step < 1300
