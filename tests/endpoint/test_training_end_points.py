"""`tuyere train endpoint`, and what its models say in replay."""

import io

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support.parity import Comparison
from tuyere.cli import main
from tuyere.engine import Pipeline, load_model
from tuyere_sim.furnace import SIGNALS, FurnaceOptions, campaign
from tuyere_trainer.export.onnx_file import export_onnx

pytestmark = pytest.mark.slow


def furnace(heats, seed):
    log = campaign(FurnaceOptions(heats=heats, seed=seed, period=60))
    return log.select("time", *SIGNALS), log["remaining"].to_numpy()


def tanks(count, seed=0, rows=30):
    """Each tank fills to 100 at its own rate, which also sets its final purity."""
    random, frames, start = np.random.default_rng(seed), [], 0.0
    for tank in range(count):
        rate = random.uniform(0.7, 1.3)
        steps = np.arange(int(rows / rate))
        level = steps * rate * 100 / rows + random.normal(0, 0.5, len(steps))
        columns = {
            "level": level,
            "flow": rate + random.normal(0, 0.02, len(steps)),
            "purity": 80 + 10 * rate,
        }
        frames.append(pl.DataFrame({"time": start + 10.0 * steps, "tank": f"T-{tank}", **columns}))
        start += 10.0 * len(steps) + 200
    return pl.concat(frames)


def time_left(frame):
    return frame.select(pl.col("time").max().over("tank") - pl.col("time")).to_series().to_numpy()


@pytest.fixture
def saved(tmp_path):
    def save(frame, name="table"):
        frame.write_csv(tmp_path / f"{name}.csv")
        return tmp_path / f"{name}.csv"

    return save


@pytest.fixture
def train(tuyere, saved, tmp_path):
    def run(frame, *flags, fails=False):
        done = tuyere("train", "endpoint", saved(frame), "-o", tmp_path / "model", *flags, fails=fails)
        return tmp_path / "model", done.out + done.err

    return run


@pytest.fixture
def replay(tuyere, saved):
    return lambda model, frame: pl.read_csv(
        io.StringIO(tuyere("replay", model, saved(frame, "new")).out), schema_overrides={"value": pl.Float64}
    )


def error(replayed, truth):
    return np.abs(replayed["value"].to_numpy() - truth)


@pytest.fixture(scope="module")
def furnace_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("furnace")
    furnace(30, seed=0)[0].gather_every(3).write_csv(folder / "heats.csv")
    flags = ["--batch", "heat", "--when", "running", "--warn", "10min"]
    assert not main(["train", "endpoint", str(folder / "heats.csv"), "-o", str(folder / "model"), *flags])
    return folder / "model"


def test_a_stray_reading_marks_the_rest_of_its_heat(furnace_model, replay):
    frame = furnace(2, seed=1)[0]
    frame[30, "outlet_temperature"] = -9999
    marks = replay(furnace_model, frame)["quality"].filter(frame["running"] > 0)
    heat = frame["heat"].filter(frame["running"] > 0)
    assert set(marks.filter(heat == 1)[30:]) == {"outside-training-range"}
    assert (marks.filter(heat == 2) == "good").mean() > 0.9


def test_its_export_names_every_feature(furnace_model):
    names = export_onnx(load_model(furnace_model)).features
    assert {"time so far", "coal_feed, slope over 8%"} <= set(names)
    assert not [name for name in names if "[" in name]


def test_thirty_heats_give_a_countdown_that_beats_the_naive_rule(furnace_model, replay):
    frame, truth = furnace(40, seed=1)
    replayed, running = replay(furnace_model, frame), np.isfinite(truth)
    model = load_model(furnace_model)
    naive = np.maximum(model.summary["usual"] - 60 * frame["smelting_time"].to_numpy(), 0)
    assert error(replayed, truth)[running].mean() < 0.75 * np.abs(naive - truth)[running].mean()
    low, high = replayed.select("low", "high").to_numpy().T
    assert 0.78 < ((low <= truth) & (truth <= high))[running].mean() < 0.98
    assert_array_equal(replayed["quality"] == "not-running", ~running)
    assert_array_equal(replayed["value"].is_null(), ~running)
    assert (model.target, model.unit) == ("remaining", "s")


def test_the_warning_stands_near_the_end_and_clears_with_the_heat(furnace_model, replay):
    frame, truth = furnace(10, seed=1)
    alarm = replay(furnace_model, frame)["alarm"].to_numpy()
    assert alarm[truth == 0].mean() >= 0.8
    assert not alarm[np.isnan(truth) | (truth > 2400)].any()


def test_joining_in_mid_heat_is_marked_and_still_near(furnace_model, replay):
    frame, truth = furnace(2, seed=1)
    replayed, first = replay(furnace_model, frame[80:]), (frame["heat"][80:] == 1).to_numpy()
    joined = first & np.isfinite(truth[80:])
    assert set(replayed["quality"].filter(joined)) == {"partial"}
    assert error(replayed, truth[80:])[joined].mean() < 900  # taken for a new heat, it would be off by 4800
    assert "partial" not in replayed["quality"].filter(~first)


def test_a_restart_in_mid_heat_changes_nothing(furnace_model):
    model, (frame, _) = load_model(furnace_model), furnace(2, seed=1)
    time, values = (
        frame["time"].to_numpy().copy(),
        frame[[signal.name for signal in model.inputs]].to_numpy(order="c"),
    )
    before, after = Pipeline(model), Pipeline(model)
    device = np.full(len(time), before.admit("a"), np.int32)
    before.run(device[:200], time[:200], values[:200])
    after.restore(after.admit("a"), before.checkpoint(0))
    said = [
        each.output(each.run(device[200:], time[200:], values[200:]), "value") for each in (before, after)
    ]
    assert np.isfinite(said[0]).any()
    assert_array_equal(*said)


def test_evaluate_measures_new_heats_and_leaves_out_an_unfinished_one(furnace_model, tuyere, saved):
    done = tuyere("evaluate", furnace_model, saved(furnace(12, seed=1)[0][:-60]))
    assert "beats the naive rule" in done.out + done.err
    assert "Left out 1 of 12 batches" in done.out + done.err
    assert "MAE (min)" in done.out


def test_grey_bp_blends_a_five_fifty_one_network_by_inverse_variance(train):
    path, _ = train(furnace(12, seed=0)[0].gather_every(4), "--when", "running", "--method", "grey-bp")
    model = load_model(path)
    network = next(stage for stage in model.stages if stage.kind == "network")
    assert [layer.shape for layer in network.arrays.values()] == [(50, 1 + 5), (1, 1 + 50)]
    assert network.settings["activation"] == "sigmoid"
    errors, shares = (model.summary["held_out"][key] for key in ("candidates", "shares"))
    assert len(shares) == 2
    assert sum(shares.values()) == pytest.approx(1)
    assert max(shares, key=shares.get) == min(errors, key=errors.get)


def test_every_way_of_marking_finds_the_same_batches(train, replay):
    frame = furnace(12, seed=0)[0]
    blanked = frame.with_columns(pl.when(pl.col("running") > 0).then("heat").alias("heat"))
    reused = frame.filter(pl.col("running") > 0).with_columns(pl.col("heat") % 6)
    said = []
    for table, *flags in [
        (frame, "--batch", "heat", "--when", "running"),
        (frame, "--ignore", "heat", "--start", "coal_feed > 5", "--end", "coal_feed < 1"),
        (frame, "--ignore", "heat", "--when", "running"),
        (blanked, "--batch", "heat"),
        (reused, "--batch", "heat"),
    ]:
        path, _ = train(table, *flags, "--method", "grey")
        said.append(replay(path, table)["value"].drop_nulls())
        assert_allclose(said[-1], said[0])


def test_uneven_rows_with_blanks_and_repeats_all_get_a_value(train, replay):
    path, _ = train(tanks(12).drop("purity"), "--batch", "tank", "--method", "grey", "--horizon", "2min")
    frame = tanks(3, seed=1)
    frame = frame.with_columns(pl.col("time") + np.random.default_rng(0).uniform(0, 9.99, len(frame)))
    frame = frame.with_columns(
        pl.when(pl.int_range(pl.len()).over("tank") % 7 > 2).then("level").alias("level")
    )
    value = replay(path, frame[np.sort(np.r_[np.arange(len(frame)), 5, 40])])["value"]
    assert value.null_count() == 0
    assert (value.min() >= 0, value.max()) == (True, 120)


def test_overlapping_batches_are_each_predicted_as_if_alone(train, replay):
    path, _ = train(tanks(12).drop("purity"), "--batch", "tank", "--method", "grey")
    frame = tanks(3, seed=1).with_columns(pl.col("time") - pl.col("time").min().over("tank")).with_row_index()
    mixed = frame.sort("time", maintain_order=True)
    alone = replay(path, frame.drop("index"))["value"]
    assert_allclose(replay(path, mixed.drop("index"))["value"], alone[mixed["index"]])
    assert error(alone.to_frame(), time_left(frame)).mean() < 45


def test_batches_cut_off_by_the_export_or_excluded_are_not_learnt_from(train):
    flags = "--batch", "tank", "--method", "grey", "--exclude", "2000..2250"
    path, said = train(tanks(16).drop("purity")[15:-15], *flags)
    assert "Left out 2 batches of which the table seems to hold only a part" in said
    assert load_model(path).summary["batches"] == 13


@pytest.mark.parametrize("only_at_the_end", [False, True])
def test_a_result_known_only_at_the_end_is_never_an_input(train, replay, only_at_the_end):
    frame, new = tanks(15, rows=10), tanks(5, seed=1, rows=10)
    if only_at_the_end:
        frame = frame.with_columns(pl.when(pl.col("tank").is_last_distinct()).then("purity").alias("purity"))
    path, _ = train(frame, "--batch", "tank", "--target", "purity", "--method", "bp")
    assert error(replay(path, new.drop("purity")), new["purity"].to_numpy()).mean() < 0.5


def test_an_end_value_draws_on_readings_so_far_and_on_earlier_batches(train, replay):
    """The aim changes every ten heats, and only the earlier heats show it before the last probe."""
    random = np.random.default_rng(0)
    aims = np.repeat(random.choice([1580, 1600, 1620], 12), 10)
    probes = np.column_stack([random.normal(1560, 10, (120, 2)), aims + random.normal(0, 1, 120)])
    frame = pl.DataFrame({"time": np.arange(360) * 300, "heat": np.arange(360) // 3, "probe": probes.ravel()})
    path, said = train(frame[:270], "--batch", "heat", "--target", "probe")
    assert "tends to end like those before it" in said
    missed = error(replay(path, frame[270:]), np.repeat(aims[90:], 3))
    assert np.median(missed) < 0.6 * np.median(np.abs(aims[90:] - np.median(aims[:90])))


def test_a_table_with_one_row_for_each_heat_and_a_text_column(train, replay):
    random = np.random.default_rng(0)
    charge, grade = random.uniform(2, 8, 50), random.choice(["lean", "rich", "mixed"], 50)
    minutes = 100 + 5 * charge + 20 * (grade == "rich")
    frame = pl.DataFrame({"heat": np.arange(50), "charge": charge, "grade": grade, "minutes": minutes})
    path, said = train(frame[:30], "--batch", "heat", "--target", "minutes")
    assert "30 batches, with one row each" in said
    assert error(replay(path, frame[30:].drop("minutes")), minutes[30:]).mean() < 1


def test_the_report_says_when_the_signals_tell_nothing(train):
    frame = tanks(30, rows=12).select("time", "tank")
    frame = frame.with_columns(noise=np.random.default_rng(0).normal(size=len(frame)))
    path, said = train(frame, "--batch", "tank", "--method", "bp")
    assert "better than the naive rule" in said
    assert "better than the naive rule" in path.with_suffix(".html").read_text("utf-8")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "say what a batch is"),
        (["--batch", "tank"], "found 6 whole batches"),
        (["--batch", "vat"], "vat"),
        (["--batch", "flow"], "single row"),
        (["--start", "level > 1000"], "found 0 whole batches"),
        (["--start", "levl > 1"], "levl"),
        (["--batch", "tank", "--target", "purity", "--horizon", "5min"], "--horizon concerns the time left"),
        (["--batch", "tank", "--horizon", "5min", "--warn", "6min"], "would always stand"),
        (["--target", "purity", "--method", "grey"], "these rows stand alone"),
        (["--batch", "tank", "--target", "purity", "--derive", "p = 2 * purity"], "known only after"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(train, flags, message):
    assert message in train(tanks(6), *flags, fails=True)[1]


def test_a_gateway_follows_start_and_end_conditions_as_replay_does(train, saved, broker, tmp_path):
    flags = "--start", "coal_feed > 5", "--end", "coal_feed < 1", "--warn", "30min", "--method", "grey"
    path, _ = train(furnace(12, seed=0)[0].drop("heat", "running"), *flags)
    live = furnace(2, seed=1)[0][60:].with_columns(pl.col("time") + 1.7e9, device=pl.lit("furnace"))
    found = Comparison(tmp_path, path, saved(live, "live"), "--broker", broker.url)
    assert_allclose(*found.values, rtol=1e-9)
    assert found.qualities[0] == found.qualities[1]
    assert {"partial", "not-running", "good"} <= set(found.qualities[1])
    assert found.alarms[0] == found.alarms[1] != []
