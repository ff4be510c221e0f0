import csv
import io

import numpy as np
import polars as pl
import pytest

from support.anomaly import MIDNIGHT, noise, pump, raised, recorded, run, train
from tuyere.errors import TuyereError
from tuyere_trainer.recipes.anomaly.false_alarms import seconds_between, verdict
from tuyere_trainer.recipes.anomaly.performance import GroundTruth, Performance
from tuyere_trainer.recipes.anomaly.summary import AnomalySummary, BacktestResult


def saved(path, columns):
    rows = len(next(iter(columns.values())))
    pl.DataFrame({"time": MIDNIGHT + np.arange(rows)} | columns).write_csv(path)
    return path


def test_train_replay_and_evaluate(tuyere, tmp_path):
    model, later = tmp_path / "pump.tuyere", pump(900, 1)
    told = tuyere("train", "anomaly", saved(tmp_path / "normal.csv", pump(1000)), "-o", model)
    assert "No false alarms in 4 min of held-back running" in told.out + told.err
    later["broken"] = np.isin(np.arange(900) // 100, [2, 6]).astype(int)
    later["c"][200:300] += 5
    file = saved(tmp_path / "later.csv", later)
    row = list(csv.DictReader(io.StringIO(tuyere("replay", model, file).out)))[250]
    assert (row["alarm"], row["causes"], float(row["score"]) > 1) == ("1", "c", True)
    judged = tuyere("evaluate", model, file, "--label", "broken").out
    assert all(text in judged for text in ("Caught 1 of 2 events", "missed", "Hotelling", "never alarm"))
    assert "expected" in (tmp_path / "pump-evaluation.html").read_text("utf-8")


def test_a_labelled_model_replays_without_its_label(tuyere, tmp_path):
    faulty, model = np.arange(600) % 100 > 80, tmp_path / "m"
    columns = {"level": noise(600) + 8 * faulty}
    file = saved(tmp_path / "a.csv", columns | {"fault": np.where(faulty, "leak", "ok")})
    told = tuyere("train", "anomaly", file, "-o", model, "--label", "fault")
    assert "The labels chose" in told.out + told.err
    rows = csv.DictReader(io.StringIO(tuyere("replay", model, saved(tmp_path / "b.csv", columns)).out))
    assert np.mean([row["alarm"] == "1" for row in rows] == faulty) > 0.97


def test_a_stop_is_neither_learnt_nor_alarmed():
    def made(seed):
        running = np.arange(3000) % 1000 < 800
        return {name: column * running for name, column in pump(3000, seed).items()}

    model, later = train(made(0), when="a > 3"), made(1)
    later["b"][1700:1800] += 1.5
    replayed = run(model, later)
    assert [alarm.causes[0].signal for alarm in raised(replayed)] == ["b"]
    assert not replayed.alarm[1800:2000].any()


def test_a_derived_signal_is_watched():
    def made(seed):
        volts, ohms = np.exp(noise(2000, seed, 0.5)), 5 + 0.01 * noise(2000, seed + 1)
        return {"volts": volts, "amps": volts / ohms}

    later = made(2)
    later["amps"][1000:] *= 1.01
    (alarm,) = raised(run(train(made(0), derive=("ohms = volts / amps",)), later), "anomaly")
    assert alarm.causes[0].signal == "ohms"


def test_an_excluded_period_is_not_learnt():
    columns, later = pump(2000), pump(300, 1)
    columns["a"][600:1400] += 2
    later["a"][100:] += 2
    assert not run(train(columns), later).alarm.any()
    assert (
        run(train(columns, exclude=("2026-01-05T00:10:00Z..2026-01-05T00:23:20Z",)), later).alarm[150:].all()
    )


def test_delays_put_off_the_alarm_and_its_end():
    columns = pump(400, 1)
    columns["a"][100:200] += 8
    plain, delayed = (
        run(train(pump(1000), **how), columns).changes
        for how in ({}, {"on_delay": "30s", "off_delay": "1min"})
    )
    assert [late.step - soon.step for soon, late in zip(plain, delayed, strict=True)] == [30, 59]


def test_a_stricter_target_is_less_sensitive():
    loose, strict = (run(train(pump(1000), false_alarms=rate), pump(500, 1)) for rate in ("1/h", "1/year"))
    assert np.median(strict.outputs["score"]) < 0.9 * np.median(loose.outputs["score"])


def test_held_back_alarms_widen_the_limits_and_the_summary_says_so():
    values = noise(8000)
    for start in range(6100, 8000, 200):
        values[start : start + 40] += 2.1
    proof = AnomalySummary.of(train({"a": values})).proof
    assert proof.widened > 1
    assert "widened" in verdict(proof, None).text


@pytest.mark.parametrize(
    ("weeks", "count", "standing", "said"),
    [
        (4, 0, 0, "proves the target"),
        (1, 0, 0, "at most one in 2 days"),
        (1, 9, 1, "misses"),
        (9, 1, 40, "40% of that time"),
    ],
)
def test_the_summary_says_what_the_rows_prove(weeks, count, standing, said):
    proof = BacktestResult(weeks * 604_800, 1, {"tuyere": Performance(count, 0, standing)})
    assert said in verdict(proof, None).text


def test_rates_are_read_or_refused():
    assert [seconds_between(text) for text in ("2/day", "1 / 8h", "0.5/week")] == [43_200, 28_800, 1_209_600]
    for text in ("weekly", "0/day", "1/0s", "1/moon"):
        with pytest.raises(TuyereError):
            seconds_between(text)


def test_figures_count_events_and_false_alarms_for_each_device():
    def rows(*marks):
        return np.array([[mark == "#" for mark in each] for each in marks]).T.ravel()

    recording = recorded({"a": np.zeros(16)}, 10, ["x", "y"])
    judge = GroundTruth(recording, np.ones(16, bool), rows("..###..#", "#......."), 10)
    found = judge.performance(rows("#...##..", "..#....."))
    assert found == pytest.approx(Performance(2, 2 / 110 * 604_800, 100 * 3 / 11, 2 / 9, 80, 1, 20))


def test_a_flag_of_another_method_is_refused():
    with pytest.raises(TuyereError, match="--metric does not apply"):
        train(pump(100), metric="cosine")


def test_sound_heats_are_quiet_from_their_first_row(tuyere, tmp_path):
    """A heat begins where its signals' lags know nothing, and its rhythm is no cycle to be timed."""
    heats, later, model = tmp_path / "heats.csv", tmp_path / "later.csv", tmp_path / "m"
    tuyere("sim", "furnace", "--heats", "40", "--period", "30s", "--csv", heats)
    tuyere("sim", "furnace", "--heats", "15", "--period", "30s", "--seed", "1", "--csv", later)
    tuyere("train", "anomaly", heats, "--when", "running", "-o", model)
    assert "Anomaly alarms: 0 in" in tuyere("evaluate", model, later).out


def test_evaluate_counts_a_further_alarm_while_the_first_stands(tuyere, tmp_path):
    normal, later, model = tmp_path / "normal.csv", tmp_path / "later.csv", tmp_path / "m"
    faults = "--fault", "1day..3days:imbalance", "--fault", "2days..4days:blocked-fan"
    tuyere("sim", "pump", "--csv", normal)
    tuyere("sim", "pump", "--start", "2026-02-02T00:00Z", "--duration", "6days", *faults, "--csv", later)
    tuyere("train", "anomaly", normal, "-o", model)
    assert "Anomaly alarms: 2 in" in tuyere("evaluate", model, later).out
