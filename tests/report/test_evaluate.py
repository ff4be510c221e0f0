import numpy as np
import polars as pl
import pytest

from tuyere.engine import save_model
from tuyere.expressions import expression_spec, parse
from tuyere_trainer.recipes.inputs import blank_model
from tuyere_trainer.tables import Roles, TableOptions, read_tables
from tuyere_trainer.training import add_known_answers


def pump(seed, fault=0):
    values, truth = np.random.default_rng(seed).normal(size=(2, 600)), np.arange(600) // 100 == 4
    time = np.datetime64("2026-03-01T00:00", "ms") + np.arange(600) * np.timedelta64(1, "m")
    return pl.DataFrame({"time": time, "flow": values[0] + fault * truth, "<i>head": values[1]}), truth


@pytest.fixture
def trained(tuyere, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pump(0)[0].with_columns(fault=0).write_csv("normal.csv")
    table, truth = pump(1, fault=20)
    table.with_columns(fault=truth.astype(int)).write_csv("march.csv")
    tuyere("train", "anomaly", "normal.csv", "-o", "pump.tuyere", "--ignore", "fault")


def test_train_and_evaluate_each_write_their_own_report(trained, tuyere, tmp_path):
    training = (tmp_path / "pump.html").read_text("utf-8")
    plain = tuyere("evaluate", "pump.tuyere", "march.csv").out
    labelled = tuyere("evaluate", "pump.tuyere", "march.csv", "--label", "fault").out
    page = (tmp_path / "pump-evaluation.html").read_text("utf-8")
    assert "F1" in labelled
    assert "F1" not in plain
    assert (tmp_path / "pump.html").read_text("utf-8") == training != page
    for words in "Cost a row", " kB", "&lt;i&gt;head", "2026-03-01 09:59:00 local time":
        assert words in training
        assert words in page


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        (["--label", "faults"], "faults"),
        (["--label", "flow"], "is an input"),
        (["--report", "march.csv"], "written over"),
        (["--report", "pump.tuyere"], "written over"),
        (["--report", "nowhere/r.html"], "no folder"),
        (["--report", "."], "is a folder"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(trained, tuyere, tmp_path, flags, why):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert why in tuyere("evaluate", "pump.tuyere", "march.csv", *flags, fails=True).err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_model_without_a_recipe_gets_a_chart_of_its_outputs(tuyere, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pump(0)[0].write_csv("normal.csv")
    recording = read_tables(pump(0)[0], TableOptions(), Roles())
    model = blank_model("own", recording, ["flow"])
    model.stages, model.outputs = [expression_spec([parse("2 * flow")], ["flow"], "out")], {"value": "out"}
    add_known_answers(model, recording)
    save_model(model, "own.tuyere")
    assert "cannot judge" in tuyere("evaluate", "own.tuyere", "normal.csv").out
    assert 'aria-label="value"' in (tmp_path / "own-evaluation.html").read_text("utf-8")
    assert (
        "leave out --label" in tuyere("evaluate", "own.tuyere", "normal.csv", "--label", "x", fails=True).err
    )
