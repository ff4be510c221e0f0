import html
import io
import pickle
import re
import subprocess
import sys
from datetime import timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from msgspec.structs import replace
from polars.testing import assert_frame_equal

from support.models import messages, normal_readings
from tuyere.errors import TuyereError
from tuyere.model.file import encode
from tuyere_trainer import api
from tuyere_trainer.keywords import as_tables
from tuyere_trainer.recipes.inputs import blank_model, usable_signals
from tuyere_trainer.replaying import groups
from tuyere_trainer.tables import read_tables


def test_a_frame_gives_the_model_and_the_replay_that_the_commands_give_for_its_file(tmp_path, tuyere):
    values = normal_readings(700)
    values[650:, 0] += 20
    frame = pl.DataFrame(messages(values)).with_columns(fault=pl.int_range(700) >= 650)
    frame[:600].write_csv(tmp_path / "normal.csv")
    frame.write_csv(tmp_path / "all.csv")
    model = api.train("anomaly", frame[:600], false_alarms="1/day", on_delay="3s", ignore="fault")
    api.save(model, tmp_path / "ours")
    flags = "--false-alarms", "1/day", "--on-delay", "3s", "--ignore", "fault"
    tuyere("train", "anomaly", tmp_path / "normal.csv", "-o", tmp_path / "theirs", *flags)
    printed = pl.read_csv(io.StringIO(tuyere("replay", tmp_path / "theirs", tmp_path / "all.csv").out))
    replayed = api.replay(api.load(tmp_path / "ours"), frame)
    assert_frame_equal(replayed["score", "alarm"], printed["score", "alarm"], check_dtypes=False)
    assert replayed["alarm"][-1] == 1
    assert "1 of 1" in api.evaluate(model, frame, tmp_path / "report.html", label="fault")


@pytest.fixture(scope="module")
def pump():
    flow, head = np.random.default_rng(0).normal(size=(2, 300))
    time = pd.date_range("2026-03-28 22:00", periods=300, freq="min", tz="UTC", unit="us")
    state = np.where(flow > 0, "fast", "slow")
    return pd.DataFrame(
        {"time": time, "device": "p1", "flow": flow, "rpm": (100 * head).astype(int), "state": state}
    )


@pytest.fixture(scope="module")
def model(pump):
    return api.train("anomaly", pump)


def test_a_pandas_frame_reads_as_its_file_does_however_it_is_typed(pump, model, tmp_path):
    gappy = pump.astype({"rpm": "Int64"})
    gappy.loc[200, ["flow", "rpm", "state"]] = None
    gappy.to_csv(tmp_path / "pump.csv", index=False)
    expected = api.replay(model, tmp_path / "pump.csv")
    berlin = gappy.assign(time=gappy["time"].dt.tz_convert("Europe/Berlin"))  # whose clocks go forward
    for frame in (
        berlin.set_index("time").rename_axis(None),
        berlin.set_index("time", drop=False),
        berlin.set_index(["device", "time"]),
        berlin.convert_dtypes(),
        berlin.convert_dtypes(dtype_backend="pyarrow"),
        berlin.astype("category"),
        berlin.astype(object),
        pl.from_pandas(berlin).lazy(),
    ):
        assert_frame_equal(api.replay(model, frame), expected)


def test_pandas_needs_no_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import pandas as pd
from tuyere_trainer.keywords import as_tables
columns = {"id": pd.array([2**60 + 1, None]), "on": pd.array([True, None]), "state": ["a", None]}
frame = pd.DataFrame(columns, pd.date_range("2026-07-01", periods=2, tz="Europe/Berlin"))
print(as_tables(frame.assign(kind=pd.Categorical([None, "b"]))).write_csv(datetime_format="%H:%M%z"))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert printed == ["time,id,on,state,kind", f"22:00+0000,{2**60 + 1},true,a,", "22:00+0000,,,,b"]


def test_options_may_be_python_values(pump):
    given = {"seed": np.int64(3), "on_delay": timedelta(minutes=2), "zone": ZoneInfo("Europe/Berlin")}
    written = {"seed": "3", "on_delay": "120.0", "zone": "Europe/Berlin"}
    ours = api.train("anomaly", pump, ignore=pump.columns[-1:], **given)
    assert encode(ours) == encode(api.train("anomaly", pump, ignore="state", **written))


@pytest.mark.parametrize(
    ("task", "options", "why"),
    [
        ("anomaly", {"lable": "x"}, "unknown option"),
        ("anomaly", {"method": "x"}, "choose auto"),
        ("anomaly", {"seed": 1.5}, "whole number"),
        ("anomaly", {"seed": -1}, "--seed must be"),
        ("anomaly", {"no_history": "no"}, "True or False"),
        ("softsensor", {}, "give target"),
        ("recommender", {"source": [pl.DataFrame()]}, "one polars or pandas frame"),
    ],
)
def test_a_wrong_option_is_refused_before_anything_is_read(task, options, why):
    with pytest.raises(TuyereError, match=why):
        api.train(task, "never-read.csv", **options)


def test_a_signal_is_no_identifier_for_its_name_alone(pump):
    frame = pump.assign(melt_index=pump["flow"].to_numpy()[::-1], batch_id=pump["rpm"].to_numpy()[::-1])
    names = [signal.name for signal in api.train("anomaly", frame).inputs]
    assert "melt_index" in names and "batch_id" not in names


def test_a_row_with_a_blank_batch_belongs_to_the_batch_before():
    recording = read_tables(pl.DataFrame({"heat": [1, None, 2, None], "x": [1, 2, 3, 5]}))
    assert groups(recording, "heat").tolist() == [0, 0, 1, 1]


def test_nan_is_a_blank_in_pandas_and_a_bad_reading_in_polars():
    cells = {"x": [1.0, np.nan, np.inf]}
    for frame, second in (pd.DataFrame(cells), np.nan), (pl.DataFrame(cells), np.inf):
        np.testing.assert_equal(read_tables(as_tables(frame)).column("x"), [1, second, np.inf])


@pytest.mark.filterwarnings("error")
def test_the_largest_floats_do_not_overflow_what_is_kept_of_an_input():
    recording = read_tables(pl.DataFrame({"x": [1e308, -1e308, 0.5] * 10}))
    assert np.isfinite(blank_model("own", recording, usable_signals(recording)).inputs[0].change)


def test_a_report_is_text_a_page_and_frames(pump, model):
    report = api.evaluate(model, pump.assign(**{'"><b>': 1}))
    assert report.tables and all(title in report and title in report.html for title in report.tables)
    assert any(kind.is_numeric() for table in report.tables.values() for kind in table.dtypes)
    framed = re.fullmatch(r'<iframe sandbox [^>]*srcdoc="([^"<]*)"></iframe>', report._repr_html_())
    assert html.unescape(framed[1]) == report.html


def test_a_report_can_come_back_from_another_process(pump, model):
    report = api.evaluate(model, pump)
    copy = pickle.loads(pickle.dumps(report))
    assert (copy, copy.html, list(copy.tables)) == (report, report.html, list(report.tables))


def test_a_notebook_is_warned_and_the_rows_of_a_frame_stay_out_of_the_model(caplog):
    caplog.set_level("WARNING", "tuyere_trainer")
    log = pd.DataFrame({"user": list("aabbc"), "item": list("xyxzx")})
    model = api.train("recommender", log, source=log.assign(item="secret"), method="popularity")
    assert "too few to judge" in caplog.text
    assert "secret" not in str(model.options)
    assert api.recommend(model, "stranger", top=1).drop("score").rows() == [(1, "x", "popular")]


def test_a_model_with_an_option_that_this_version_lacks_still_replays(pump, model):
    assert len(api.replay(replace(model, options=model.options | {"newer": 1}), pump)) == len(pump)


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        ("-o lab.csv", "would be written over"),
        ("-o plant.csv", "would be written over"),
        ("-o twin.csv", "would be written over"),
        ("-o other.csv", "is no model"),
        ("-o m --report other.csv", "is no report"),
        ("-o m --report m", "would be written over"),
        ("-o .", "is a folder"),
        ("-o other.csv/m", "no folder"),
        ("-o " + "m" * 300, "cannot write"),
    ],
)
def test_a_bad_output_is_refused_before_training_and_nothing_is_lost(
    tmp_path, tuyere, monkeypatch, flags, why
):
    monkeypatch.chdir(tmp_path)
    for name in "plant.csv", "lab.csv", "other.csv":
        Path(name).write_text("time,y\n1,2\n")
    Path("twin.csv").hardlink_to("plant.csv")
    train = "train", "softsensor", "pl*.csv", "--target", "y", "--lab", "lab.csv"
    assert why in tuyere(*train, *flags.split(), fails=True).err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["time,y\n1,2\n"] * 4


def test_a_model_is_written_over_but_trouble_with_its_report_cannot_cost_it(pump, tmp_path, monkeypatch):
    api.train("anomaly", pump, output=tmp_path / "m.tuyere")
    assert (tmp_path / "m.html").exists()
    monkeypatch.setattr(api, "report_on", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        api.train("anomaly", pump, output=tmp_path / "m.tuyere", seed=1)
    assert api.load(tmp_path / "m.tuyere").options["seed"] == 1


def test_lab_results_are_given_to_evaluate_as_they_were_to_train(pump, model, tmp_path, tuyere):
    pump.to_csv(tmp_path / "pump.csv", index=False)
    pump[["time"]].assign(y=2 * pump["flow"])[::3].to_csv(tmp_path / "lab.csv", index=False)
    tables = tmp_path / "pump.csv", "--lab", tmp_path / "lab.csv"
    tuyere("train", "softsensor", *tables, "--target", "y", "--method", "rbf-plain", "-o", tmp_path / "m")
    assert "Matched 100 of 100" in tuyere("evaluate", tmp_path / "m", *tables).err
    assert len(tuyere("replay", tmp_path / "m", *tables).out.splitlines()) == 1 + len(pump)
    with pytest.raises(TuyereError, match="no lab results"):
        api.evaluate(model, pump, lab=tmp_path / "lab.csv")


def test_an_onnx_file_is_not_written_over_a_file_of_another_kind(model, tuyere, tmp_path):
    api.save(model, tmp_path / "m")
    (tmp_path / "pump.csv").write_text("a,b\n")
    refused = tuyere("export", tmp_path / "m", "--onnx", tmp_path / "pump.csv", fails=True)
    assert "is no .onnx file" in refused.err
    assert (tmp_path / "pump.csv").read_text() == "a,b\n"
