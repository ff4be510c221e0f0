import re

import numpy as np
import pytest

from support.anomaly import noise, pump, raised, recorded, run, train
from tuyere import quality


@pytest.fixture(scope="module")
def model():
    return train(pump(3000))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["shared load", "heavy tails", "slow", "random walk", "quantised"])
def test_normal_running_is_quiet(kind, seed):
    rows = 23_000
    made = {
        "shared load": lambda j: pump(rows, seed)["abcd"[j]],
        "heavy tails": lambda j: np.random.default_rng([seed, j]).standard_t(5, rows),
        "slow": lambda j: noise(rows, [seed, j], 0.98),
        "random walk": lambda j: noise(rows, [seed, j]).cumsum(),
        "quantised": lambda j: (0.4 * noise(rows, [seed, j], 0.9)).round(),
    }[kind]
    recording = recorded({name: made(j) for j, name in enumerate("abcd")})
    assert len(raised(run(train(recording.rows(slice(3000))), recording))) <= 1


@pytest.mark.parametrize("signal", "ac")
@pytest.mark.parametrize(
    "fault",
    [
        lambda values: values + 1,
        lambda values: values + np.linspace(0, 3, len(values)),
        lambda values: values + noise(len(values), 7),
        lambda values: values.mean() + noise(len(values), 7, 0.9),
    ],
    ids=["step", "drift", "noisy", "broken relation"],
)
def test_a_fault_stays_in_alarm_is_named_and_clears(model, signal, fault):
    columns = pump(2000, seed=1)
    columns[signal][500:1500] = fault(columns[signal][500:1500])
    replayed = run(model, columns)
    assert not replayed.alarm[:500].any()
    assert replayed.alarm[1000:1500].mean() > 0.95
    assert not replayed.alarm[1600:].any()
    assert raised(replayed)[0].causes[0].signal == signal


def test_a_gross_fault_alarms_at_its_second_row_and_says_what_was_expected(model):
    columns = pump(200, seed=1)
    true = columns["b"][101]
    columns["b"][100:] += 4
    (alarm,) = raised(run(model, columns))
    assert (alarm.name, alarm.step) == ("anomaly", 101)
    assert alarm.causes[0].expected == pytest.approx(true, abs=0.8)
    assert re.fullmatch(r"b 2\d\.\d+, expected \d\d\.\d+, for \d s", alarm.message)


def test_a_lone_spike_alarms_only_if_it_is_wild(model):
    columns = pump(200, seed=1)
    columns["a"][[50, 150]] += 4, 16
    assert [(alarm.step, alarm.causes[0].signal) for alarm in raised(run(model, columns))] == [(150, "a")]


def test_a_wandering_signal_may_wander_on_but_not_jump():
    columns = {"warming": np.linspace(0, 3, 3000) + 0.01 * noise(3000), "flow": noise(3000, 1)}
    model = train(recorded(columns).rows(slice(1000)))
    assert not raised(run(model, columns))
    columns["warming"][2000:] += 1
    assert [(alarm.step, alarm.causes[0].signal) for alarm in raised(run(model, columns))] == [
        (2000, "warming")
    ]


def test_many_small_departures_add_up():
    names = [f"s{j}" for j in range(40)]
    model = train({name: noise(1000, j) for j, name in enumerate(names)})
    shift = 1.1 * (np.arange(600) >= 300)
    replayed = run(model, {name: noise(600, 100 + j) + shift for j, name in enumerate(names)})
    assert not replayed.alarm[:300].any()
    assert replayed.alarm[350:].all()
    assert not run(
        model, {name: noise(600, 100 + j) + shift * (j == 0) for j, name in enumerate(names)}
    ).alarm.any()


def test_a_reading_that_is_normal_at_noon_alarms_at_night():
    hour = np.arange(10 * 144) / 6
    columns = {"temperature": 20 - 5 * np.cos(hour * np.pi / 12) + 0.2 * noise(len(hour))}
    model = train(recorded(columns, 600).rows(slice(7 * 144)))
    columns["temperature"][9 * 144 - 20 : 9 * 144 + 20] += 3 * np.hanning(40)
    (alarm,) = raised(run(model, recorded(columns, 600)))
    assert abs(alarm.step - 9 * 144) < 20
    assert alarm.causes[0].expected < 16.5


def test_a_value_between_two_operating_modes_alarms():
    high = np.arange(4000) // 250 % 2
    columns = {"speed": 100 + 50 * high + noise(4000), "oil": noise(4000, 1)}
    model = train(columns)
    assert not raised(run(model, columns))
    columns["speed"][3050:3200] += 15
    assert run(model, columns).alarm[3070:3200].all()


def test_states_explain_signals_and_an_unknown_one_alarms():
    state = np.array(["idle", "filling", "heating", "unused...."])[np.arange(3000) // 100 % 3]
    columns = {
        "state": state,
        "power": 50 * (state == "heating") + noise(3000),
        "pump on": state == "filling",
    }
    model = train(columns)
    assert not raised(run(model, columns))
    columns["power"][1120:1180] -= 50
    state[2010:2020] = "jammed"
    cold, jammed = raised(run(model, columns))
    assert cold.step == 1121 and 2010 <= jammed.step <= 2012
    assert "power" in [cause.signal for cause in cold.causes]
    assert jammed.causes[0].signal == "state is new"


def test_faults_hidden_in_training_do_not_blunt_it(caplog):
    caplog.set_level("INFO")
    columns = pump(3000)
    columns["a"][400:480] += 6
    columns["a"][2500:2560] -= 9
    columns["b"][[900, 1700]] = -9999
    columns["c"][1200] = 1e300
    model = train(columns)
    assert "look like faults" in caplog.text
    later = pump(600, seed=1)
    later["a"][200:300] += 1
    later["b"][450:] += 1
    assert [alarm.causes[0].signal for alarm in raised(run(model, later))] == ["a", "b"]


def test_degenerate_columns_do_no_harm():
    def awkward(columns):
        rows = len(columns["a"])
        extra = {"copy": columns["a"], "sum": columns["b"] + columns["c"], "flat": np.ones(rows)}
        return (
            columns
            | extra
            | {"empty": np.full(rows, np.nan), "energy": columns["d"].cumsum(), "huge": 1e12 * columns["d"]}
        )

    model = train(awkward(pump(2000)))
    assert [signal.name for signal in model.inputs] == [*"abcd", "copy", "sum", "flat", "huge"]
    later = pump(5000, seed=1)
    later["a"][4500:] += 1
    (alarm,) = raised(run(model, awkward(later)))
    assert 4500 < alarm.step < 4530


def test_the_rest_are_scored_while_readings_are_bad():
    def patchy(columns, seed):
        bad = np.random.default_rng(seed).random((4, len(columns["a"]))) < 0.15
        return {
            name: np.where(lost, np.inf, column)
            for lost, (name, column) in zip(bad, columns.items(), strict=True)
        }

    later = pump(5000, seed=1)
    later["c"][4500:] += 2
    for model in train(pump(2000)), train(patchy(pump(2000), 0)):
        replayed = run(model, patchy(later, 1))
        assert quality.PARTIAL in replayed.quality
        assert not replayed.alarm[:4500].any()
        assert replayed.alarm[4550:].all()


def test_a_faulty_signal_that_goes_missing_stays_in_alarm_until_it_is_stale(model):
    columns = pump(300, seed=1)
    columns["a"][100:] += 5
    columns["a"][150:] = np.inf
    changes = [(change.name, change.on) for change in run(model, columns).changes]
    assert changes == [("anomaly", True), ("stale", True), ("anomaly", False)]


def test_neither_a_pause_nor_a_slower_pace_is_a_fault():
    drifting = {f"s{j}": noise(4000, j) for j in range(30)} | {"slow": noise(4000, 99, 0.999)}
    recording = recorded(drifting)
    model = train(recording.rows(slice(2000)))
    assert not raised(run(model, recording.rows(np.arange(4000) % 1000 < 300)))
    assert not raised(run(model, recorded(drifting, period=60)))


def test_without_history_each_row_is_judged_alone():
    model = train(pump(2000), no_history=True)
    columns = pump(300, seed=1)
    columns["a"][[50, 200]] += 5
    recording, order = recorded(columns), np.random.default_rng(0).permutation(300)
    replayed = run(model, recording)
    assert np.flatnonzero(replayed.alarm).tolist() == [50, 200]
    assert np.array_equal(
        run(model, recording.rows(order)).outputs["score"], replayed.outputs["score"][order]
    )


def test_a_skewed_signal_is_watched_closely_on_its_short_side():
    def made(rows, seed):
        return np.random.default_rng(seed).exponential(size=rows)

    later = made(20_000, 1)
    later[-20:-17] = -5
    replayed = run(train({"flame": made(6000, 0)}), {"flame": later})
    assert [alarm.step // 10 for alarm in raised(replayed, "anomaly")] == [1998]


def test_daily_readings_are_not_in_alarm_for_a_third_of_the_time():
    assert run(train(recorded(pump(600), 86_400)), recorded(pump(3000, 1), 86_400)).alarm.mean() < 0.03


def test_a_totaliser_with_a_glitch_is_still_left_out():
    total = np.cumsum(np.abs(noise(500)))
    total[200] = 0
    assert train(pump(500) | {"total": total}).summary["signals"] == list("abcd")
