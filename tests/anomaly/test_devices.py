import io
import zipfile

import numpy as np
import pytest

from support.anomaly import fleet, noise, pump, raised, recorded, run, train
from tuyere import quality
from tuyere.block import Block, Devices
from tuyere.engine import Pipeline, mismatch
from tuyere.engine.clocks import RECORDED
from tuyere.engine.monitor import Monitor
from tuyere.errors import TuyereError
from tuyere.model import file
from tuyere_sim.motes import MoteOptions, simulate_motes
from tuyere_trainer.recipes.anomaly.fleet import DEVICE_BYTES, SIGNAL_BYTES


def scaled(columns, size, offset):
    return {name: size * column + offset for name, column in columns.items()}


def members(rows, seed):
    return {"small": pump(rows, seed), "large": scaled(pump(rows, seed + 1), 20, 500)}


@pytest.fixture(scope="module")
def model():
    return train(fleet(members(1000, 0)))


def test_each_device_is_judged_by_its_own_baseline(model):
    later = members(1000, 2)
    for columns in later.values():
        columns["a"][500:] += 2
    assert [alarm.device for alarm in raised(run(model, fleet(later)))] == ["small"]


def test_a_new_device_warms_up_by_itself(model):
    columns = scaled(pump(3000, 5), 50, -4000)
    columns["c"][2500:] += 150
    replayed = run(model, fleet({"new": columns}))
    assert (replayed.quality[:200] == quality.WARMING_UP).all()
    assert np.isnan(replayed.outputs["score"][:200]).all()
    assert (replayed.quality[230:] == quality.GOOD).all()
    (alarm,) = raised(replayed)
    assert (alarm.causes[0].signal, alarm.step // 20) == ("c", 125)
    assert alarm.causes[0].expected == pytest.approx(alarm.causes[0].value - 150, abs=40)


@pytest.mark.parametrize("wild", [85.0, 6553.5, 1e308])
@pytest.mark.parametrize("rows", [[0], [1], [0, 1, 2, 3], [0, 50, 51, 52, 120, 199]])
def test_boot_noise_does_not_blind_a_new_device(model, wild, rows):
    columns = pump(600, 5)
    columns["a"][rows] = wild
    columns["a"][400:] += 3
    replayed = run(model, fleet({"new": columns}))
    assert not replayed.alarm[:400].any()
    assert replayed.alarm[410:].all()


def test_one_absurd_reading_is_soon_forgotten(model):
    columns = pump(200, 5)
    columns["a"][100] = 1e308
    alarm = run(model, fleet({"small": columns})).alarm
    assert alarm[100]
    assert not alarm[115:].any()


def test_new_devices_with_daily_cycles_learn_for_a_day_and_stay_quiet():
    recording = simulate_motes(MoteOptions(motes=12, duration=7 * 86_400, period=300, faults=0)).recording
    replayed = run(train(recording.rows(recording.device < 3)), recording)
    assert np.sum(replayed.quality[recording.device == 11] == quality.WARMING_UP) == pytest.approx(288, abs=1)
    assert not raised(replayed)


def test_a_nameless_model_judges_devices_like_its_own_at_once():
    model, later = train(pump(1000)), pump(300, 1)
    named = run(model, fleet({"left": later, "right": later})).outputs["score"]
    assert np.array_equal(named, run(model, later).outputs["score"].repeat(2))


@pytest.mark.parametrize("method", ["auto", "entropy-knn"])
def test_a_nameless_model_judges_every_device_by_its_one_profile(method):
    model, faulty = train(pump(2000), method=method), pump(600, 3)
    faulty["a"] += 12 + 3 * noise(600)
    replayed = run(model, fleet({"sound": pump(600, 2), "faulty": faulty}))
    assert {alarm.device for alarm in raised(replayed)} == {"faulty"}
    assert replayed.alarm[101::2].mean() > 0.9


@pytest.mark.parametrize("method", ["auto", "entropy-knn"])
@pytest.mark.parametrize("alone_for", [0, 10, 100])
def test_a_gateway_that_meets_devices_one_by_one_agrees_with_the_replay(method, alone_for):
    model, recording = train(pump(1000), method=method), fleet(dict(reversed(members(300, 2).items())))
    recording = recording.rows((recording.device == 0) | (np.arange(600) >= 2 * alone_for))
    pipeline, scores = Pipeline(model), []
    for row, device in enumerate(recording.device):
        if device == len(pipeline.devices):
            pipeline.admit(recording.devices[device])
        rows = (each[row : row + 1] for each in (recording.device, recording.time, recording.values))
        scores += list(pipeline.output(pipeline.run(*rows), "score"))
    assert np.isfinite(scores[-2])
    assert np.array_equal(scores, run(model, recording).outputs["score"], equal_nan=True)


def test_a_coarse_sensor_is_not_held_to_the_steps_of_a_fine_one():
    def made(rows, seed):
        return fleet(
            {"fine": {"a": noise(rows, seed)}, "coarse": {"a": np.round(0.16 * noise(rows, seed + 5))}}
        )

    assert not raised(run(train(made(1500, 0)), made(9000, 1)))


def test_a_new_device_of_any_kind_in_a_mixed_fleet_is_watched():
    def kinds(suffix, seed, step=0):
        lacking, values = np.full(500, np.nan), noise(500, seed) + step * (np.arange(500) >= 400)
        return fleet({f"t{suffix}": {"a": values, "b": lacking}, f"v{suffix}": {"a": lacking, "b": values}})

    alarms = raised(run(train(kinds("", 0)), kinds("-new", 1, 12)), "anomaly")
    assert [(alarm.device, alarm.step // 20) for alarm in alarms] == [("t-new", 40), ("v-new", 40)]


def test_a_fleet_too_large_for_a_model_is_refused_before_the_work():
    wide = recorded({f"s{j}": noise(2, j) for j in range(200)}, device=[f"d{n}" for n in range(4000)])
    with pytest.raises(TuyereError, match="part of the devices"):
        train(wide)


def test_a_new_baseline_accepts_a_lasting_change():
    pipeline, columns = Pipeline(train(pump(1000))), pump(900, 1)
    columns["a"] += 5
    recording, device = recorded(columns), pipeline.admit("pump")

    def alarm(rows):
        return pipeline.run(recording.device[rows], recording.time[rows], recording.values[rows]).alarm

    assert alarm(slice(100))[-1]
    pipeline.rebaseline(device)
    assert not alarm(slice(100, 900))[210:].any()


def test_a_large_fleet_with_short_records_stays_quiet():
    def healthy(rows, seed):
        def one(device):
            return {
                str(j): noise(rows, [seed, device]) + noise(rows, [seed, device, 1 + j]) for j in range(8)
            }

        return fleet({f"d{device}": one(device) for device in range(50)}, period=0.05)

    assert len(raised(run(train(healthy(400, 0)), healthy(2000, 1)))) <= 1


def test_too_short_a_record_is_refused():
    with pytest.raises(TuyereError, match="20 rows"):
        train(pump(19))


def test_only_a_sensor_that_a_device_had_is_said_never_to_arrive():
    lacking = np.full(300, np.nan)
    model = train(fleet({"full": pump(300, 0, "ab"), "bare": pump(300, 1, "a") | {"b": lacking}}))
    monitor = Monitor(model, ["a", "b"], devices := Devices(), [], None)
    for name in "full", "bare":
        rows = recorded(pump(20, 2, "a") | {"b": lacking[:20]})
        block = Block(("a", "b"), np.full(20, devices.index(name), np.int32), rows.time, rows.values)
        list(monitor.run(block, RECORDED, 0))
    assert [dict(mismatch.findings(monitor, device)) for device in (0, 1)] == [
        {"b": mismatch.NEVER_ARRIVES},
        {},
    ]


def test_an_alarm_at_the_very_first_row_gives_no_duration(model):
    (alarm,) = raised(run(model, fleet({"small": scaled(pump(1), 1, 30)})), "anomaly")
    assert "expected" in alarm.message
    assert "for" not in alarm.message


@pytest.mark.parametrize("names", ["a", "abcdefghijkl"])
def test_a_fleet_that_training_admits_fits_in_a_model_file(names):
    def unpacked(devices):
        model = train(fleet({f"plant/line-1/pump-{n:05}": pump(24, n, names) for n in range(devices)}))
        return sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(file.encode(model))).infolist())

    allowed = DEVICE_BYTES + SIGNAL_BYTES * len(names)
    assert 0.45 * allowed < (unpacked(8) - unpacked(4)) / 4 <= allowed
