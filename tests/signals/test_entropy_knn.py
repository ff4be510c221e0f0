import io

import numpy as np
import polars as pl
import pytest

from tuyere.engine import load_model
from tuyere.stages.predictors.neighbours import METRICS
from tuyere_trainer.published.entropy_knn import Segments


def links(seed, rows=1500, bursts=(), noise=1.0, device=None):
    """Three radio links, of which the second is restless for 100 rows from each of `bursts`."""
    moving = np.zeros(rows, int)
    for start in bursts:
        moving[start : start + 100] = 1
    values = np.random.default_rng(seed).normal(0, noise, (3, rows))
    values[1] *= 1 + 7 * moving
    table = {
        "time": np.arange(rows),
        **dict(zip("abc", np.round(values - 60), strict=True)),
        "motion": moving,
    }
    return pl.DataFrame(table | ({"mote": device} if device else {}))


@pytest.fixture
def train(tuyere, tmp_path):
    def run(table, *flags, fails=False):
        table.write_csv(tmp_path / "train.csv")
        words = tmp_path / "train.csv", "-o", tmp_path / "m.tuyere", "--method", "entropy-knn"
        return tuyere("train", "anomaly", *words, *flags, fails=fails).err

    return run


@pytest.fixture
def replay(tuyere, tmp_path):
    def run(table):
        table.write_csv(tmp_path / "test.csv")
        out = tuyere("replay", tmp_path / "m.tuyere", tmp_path / "test.csv").out
        return pl.read_csv(io.StringIO(out), infer_schema_length=None)

    return run


def assert_alarms_only_in_the_burst(replayed, start):
    alarm = replayed["alarm"].to_numpy()
    assert alarm[start + 50 : start + 100].all()
    assert not alarm[:start].any()
    assert not alarm[start + 150 :].any()
    assert replayed["causes"].drop_nulls()[0].startswith("b")


def test_without_labels_it_alarms_on_a_restless_link_and_names_it(train, replay):
    train(links(0))
    assert_alarms_only_in_the_burst(replay(links(1, bursts=[700])), 700)


def test_with_labels_every_metric_is_tried_and_the_best_kept(train, replay, tmp_path):
    said = train(links(0, bursts=[200, 550, 900, 1250]), "--label", "motion")
    summary = load_model(tmp_path / "m.tuyere").summary
    assert all(metric in said for metric in METRICS)
    assert summary["metrics"][summary["metric"]][0] == max(each[0] for each in summary["metrics"].values())
    alarm = replay(links(1, bursts=[700]))["alarm"].to_numpy()
    assert alarm[730:800].all()
    assert np.delete(alarm, np.s_[700:850]).mean() < 0.05


def test_labels_that_entropy_cannot_explain_get_a_warning(train):
    labels = links(0, bursts=[200, 550, 900, 1250])["motion"]
    table = links(0).with_columns(labels, **{name: pl.col("time") % 2 for name in "abc"})
    assert "no better than always alarming" in train(table, "--label", "motion")


def test_an_excluded_fault_is_not_learned(train, replay):
    train(links(0, bursts=[300, 900]).drop("motion"), "--exclude", "300..399", "--exclude", "900..999")
    assert_alarms_only_in_the_burst(replay(links(1, bursts=[700])), 700)


def test_a_new_and_noisier_device_is_judged_against_its_own_baseline(train, replay):
    train(pl.concat([links(0, device="x"), links(1, device="y")]), "--device", "mote")
    replayed = replay(links(2, noise=2.5, device="new"))
    assert set(replayed["quality"][:249]) == {"warming-up"}
    assert replayed["score"][249:].max() < 1


def test_the_others_are_scored_while_one_signal_is_out(train, replay):
    train(links(0))
    table = links(1, bursts=[700]).with_columns(a=pl.when(pl.col("time") < 400).then("a"))
    assert replay(table)["score"][750:800].min() > 1


def test_no_fold_is_judged_by_a_segment_that_shares_a_reading_with_it():
    device = np.repeat(np.arange(2, dtype=np.int32), [400, 300])
    folds = Segments(50, device, np.zeros((700, 1)), np.zeros(700, int)).folds()
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(700))
    for fold in folds:
        for own in device == 0, device == 1:
            train, test = fold.among(own)
            assert np.abs(train[:, None] - test).min() == 50


@pytest.mark.parametrize(
    ("rows", "flags", "why"),
    [
        (200, [], "needs about 250 rows"),
        (400, ["--no-history"], "--no-history does not apply"),
        (400, ["--segment", "1"], "between 2 and"),
        (400, ["--metric", "hamming"], "needs labelled faults"),
    ],
)
def test_refusals_name_the_remedy(train, rows, flags, why):
    assert why in train(links(0, rows), *flags, fails=True)
