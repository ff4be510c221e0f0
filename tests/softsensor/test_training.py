"""`tuyere train softsensor`, from tables to a gateway."""

import io

import numpy as np
import polars as pl
import pytest

from support import wait_for
from support.agent import Agent
from tuyere.engine import load_model
from tuyere.times import format_time

START, QUICK = 1_700_000_000, ("--method", "rbf", "--centres", 3)


@pytest.fixture(autouse=True)
def one_process(monkeypatch):
    monkeypatch.setattr("tuyere_trainer.recipes.regression.ensemble.WORTH_WORKERS", np.inf)


def plant(count=400, seed=0, lag=0):
    random = np.random.default_rng(seed)
    feed, heat = random.normal(size=(2, count))
    purity = 50 + 2 * np.roll(feed, lag) + heat + 0.1 * random.normal(size=count)
    time = [format_time(START + 60 * row) for row in range(count)]
    return pl.DataFrame({"time": time, "feed": feed, "heat": heat, "purity": purity})


@pytest.fixture
def saved(tmp_path):
    def save(frame, name="plant.csv"):
        frame.write_csv(tmp_path / name)
        return tmp_path / name

    return save


@pytest.fixture
def train(tuyere, saved, tmp_path):
    def run(frame, *flags, fails=False):
        words = "train", "softsensor", saved(frame), "--target", "purity", "-o", tmp_path / "m", *flags
        return tuyere(*words, fails=fails).err

    return run


@pytest.fixture
def replayed(tuyere, saved, tmp_path):
    return lambda frame: pl.read_csv(
        io.StringIO(tuyere("replay", tmp_path / "m", saved(frame, "new.csv")).out)
    )


def rmse(found, frame, skip=20):
    return float(np.sqrt(((found["value"] - frame["purity"])[skip:] ** 2).mean()))


@pytest.mark.slow
def test_auto_finds_a_dead_time_and_its_interval_holds(train, replayed, tuyere, saved, tmp_path):
    said = train(plant(lag=12))
    assert "12 min to 13 min" in said
    assert "beats the naive rule" in said
    new = plant(1000, seed=1, lag=12)
    found = replayed(new.drop("purity"))
    assert found["value"].null_count() == 0
    assert rmse(found, new) < 0.15
    assert 0.85 < new["purity"].is_between(found["low"], found["high"]).mean() < 0.96
    new[500, "feed"] = -9999
    assert replayed(new)["quality"][512] == "outside-training-range"  # as the reading reaches its window
    evaluated = tuyere("evaluate", tmp_path / "m", saved(new))
    assert "interval held the true value in" in evaluated.out + evaluated.err
    assert (
        "feed, mean from 720 to 780 s ago" in tuyere("export", tmp_path / "m", "--onnx", tmp_path / "x").err
    )


def test_noise_is_no_better_than_the_naive_rule(train):
    said = train(plant().with_columns(purity=plant(seed=1)["purity"]), "--method", "rbf-plain")
    assert "better than the naive rule" in said


def test_more_centres_are_used_only_where_they_pay(train, tmp_path):
    train(plant(200), "--method", "rbf", "--no-history")
    assert load_model(tmp_path / "m").summary["held_out"]["shares"] == {"RBF, 2 centres": 1}
    train(plant(200).with_columns(purity=(3 * pl.col("feed")).sin()).drop("heat"), "--method", "rbf")
    assert load_model(tmp_path / "m").summary["held_out"]["shares"] != {"RBF, 2 centres": 1}


def test_bad_and_unusual_rows_are_marked(train, replayed):
    train(plant(), *QUICK)
    rows = {"feed": ["0", "9", "Bad", "Bad"], "heat": ["0", "0", "1", "Bad"]}
    found = replayed(plant(4).select("time").with_columns(pl.DataFrame(rows)))
    assert list(found["quality"]) == ["good", "outside-training-range", "partial", "missing"]
    assert list(found["value"].is_null()) == [False, False, False, True]


def test_states_derived_signals_and_stops(train, replayed):
    frame = plant().with_columns(
        grade=pl.Series(["A", "A", "B's", "C"] * 100),
        speed=pl.Series([0] + [9] * 9).gather(np.arange(400) % 10),
    )
    frame = frame.with_columns(
        purity=(pl.col("purity") + 5 * (pl.col("grade") == "B's") + pl.col("feed") * pl.col("heat"))
        * pl.col("speed")
        / 9
    )
    train(frame, *QUICK, "--when", "speed > 1", "--derive", "load = feed * heat", "--lab-delay", "1h")
    found = replayed(frame)
    assert (found["quality"] == "not-running").equals(frame["speed"] == 0)
    assert found["value"].is_null().equals(frame["speed"] == 0)
    assert rmse(found, frame) < 0.15
    assert replayed(frame[1:3].with_columns(grade=pl.Series(["A", "D"])))["quality"][1].startswith("outside")


def test_sparse_results_are_joined_on_the_time_sampled(train, replayed, saved):
    frame = plant(1200)
    sampled = [format_time(START + 60 * row + 20) for row in range(0, 1200, 20)]
    lab = pl.DataFrame({"sampled": sampled, "analyst": "AB", "purity": frame["purity"][::20]}).reverse()
    said = train(frame.drop("purity"), *QUICK, "--time", "time", "--lab", saved(lab, "lab.csv"))
    assert "Matched 60 of 60" in said
    assert "the last lab value" in said
    assert rmse(replayed(frame.drop("purity")), frame) < 0.2


@pytest.mark.parametrize(
    "shape",
    [
        lambda lab: lab.select(reported=pl.col("time").shift(-2), sampled="time", purity="purity"),
        lambda lab: lab.unpivot(index="time", variable_name="tag"),
        lambda lab: lab.with_columns(pl.when(pl.int_range(40) % 5 > 0).then("time")),
        lambda lab: lab.with_columns(pl.when(pl.int_range(40) // 2 != 7).then("purity").otherwise(500)),
    ],
    ids=["two times", "tall", "times left blank", "two typing errors"],
)
def test_lab_tables_as_labs_keep_them(train, replayed, saved, shape):
    lab = plant()[::10].select("time", "purity", ash="heat")
    train(plant().drop("purity"), *QUICK, "--lab", saved(shape(lab), "lab.csv"))
    assert rmse(replayed(plant(seed=1)), plant(seed=1)) < 0.2


def test_results_below_a_limit_are_taken_at_that_limit(train, saved, tmp_path):
    lab = plant()[::10].select("time", "purity")
    written = lab.with_columns(
        pl.when(pl.col("purity") < 49).then(pl.lit("<49")).otherwise("purity").alias("purity")
    )
    assert "Matched 40 of 40" in train(plant().drop("purity"), *QUICK, "--lab", saved(written, "lab.csv"))
    assert load_model(tmp_path / "m").summary["mean"] == pytest.approx(lab["purity"].clip(49).mean())


def test_results_are_matched_with_signals_that_each_have_their_own_rows(train, saved):
    frame = plant().with_columns(time=START + 60.0 * pl.int_range(400), air=pl.col("heat").reverse())
    rows = [frame.select(pl.col("time") + k / 50, name) for k, name in enumerate(["feed", "heat", "air"])]
    lab = saved(frame[::10].select(pl.col("time") + 20, "purity"), "lab.csv")
    assert "Matched 40 of 40" in train(pl.concat(rows, how="diagonal").sort("time"), *QUICK, "--lab", lab)


def test_a_result_that_a_historian_repeats_counts_once_and_a_heat_number_is_no_signal(train, replayed):
    held = pl.when(pl.int_range(400) % 10 == 0).then("purity").forward_fill()
    said = train(plant().with_columns(held, charge=pl.int_range(400) // 25), *QUICK)
    assert "the last lab value" in said
    assert rmse(replayed(plant(seed=1)), plant(seed=1)) < 0.2


def test_a_long_table_is_sampled_from_all_its_devices(train, replayed, monkeypatch):
    monkeypatch.setattr("tuyere_trainer.recipes.softsensor.features.MOST_ROWS", 400)
    hot = plant(seed=1).with_columns(pl.col("heat") + 9, pl.col("purity") + 9, device=pl.lit("b"))
    train(pl.concat([plant().with_columns(device=pl.lit("a")), hot]).sort("time", "device"), *QUICK)
    assert (replayed(hot)["quality"] == "good").mean() > 0.9


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (pl.col("time").str.strip_suffix("Z"), "--zone"),
        (pl.col("time").str.replace("2023", "2021"), "no result"),
        (pl.when(pl.int_range(400) < 5).then("purity").alias("purity"), "at least 12"),
        (pl.lit(4).alias("purity"), "nothing to learn"),
    ],
)
def test_results_that_cannot_serve_are_refused(train, saved, change, cause):
    lab = saved(plant().select("time", "purity").with_columns(change), "lab.csv")
    assert cause in train(plant().drop("purity"), "--lab", lab, fails=True)


def test_a_typing_error_and_a_fault_code_do_not_spoil_the_model(train, replayed):
    frame = plant()
    frame[100, "purity"], frame[200, "feed"] = 5000, -9999
    assert '"feed", such as -9999' in train(frame, *QUICK)
    assert rmse(replayed(plant(seed=1)), plant(seed=1)) < 0.15


def test_the_target_cannot_be_an_input(train):
    assert "to be predicted" in train(plant(), "--derive", "half = purity / 2", fails=True)


def test_late_values_follow_a_drift_and_are_not_used_early(train, replayed):
    drifting = plant(1200).with_columns(pl.col("purity") + 3 * (pl.int_range(1200) / 150).sin())
    train(drifting[:800], *QUICK, "--lab-delay", "10min")
    found = replayed(drifting[800:])
    assert (
        rmse(found, drifting[800:], 50) < 0.5 < rmse(replayed(drifting[800:].drop("purity")), drifting[800:])
    )
    hidden = drifting[800:].with_columns(purity=pl.when(pl.int_range(400) < 390).then("purity").otherwise(0))
    assert replayed(hidden).equals(found)


@pytest.mark.slow
def test_a_gateway_takes_lab_results_and_keeps_them_over_a_restart(train, tmp_path, broker, client):
    train(plant(), *QUICK)
    agent = Agent(tmp_path, "--model", tmp_path / "m", "--broker", broker.url, "--topic", "plant/+")

    def value_at(minute):
        client.publish("plant/still", {"time": START + 60 * minute, "feed": 0, "heat": 0})
        return wait_for(lambda: client.events("value", time=format_time(START + 60 * minute)))[0]["value"]

    with agent:
        agent.wait_for_sources()
        assert [value_at(minute) for minute in range(3)] == pytest.approx([50] * 3, abs=0.1)
        for minute in (0, 1):
            client.publish("tuyere/gw/lab/still", {"time": START + 60 * minute, "value": 53})
        wait_for(lambda: len(client.events("reply", ok=True)) == 2)
        assert value_at(3) == pytest.approx(53, abs=0.1)
        agent.stop()
    with agent:
        agent.wait_for_sources()
        assert value_at(4) == pytest.approx(53, abs=0.1)
