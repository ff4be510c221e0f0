import csv
import io
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest

from tuyere.engine import save_model
from tuyere.model.schema import AlarmRule
from tuyere_trainer.recipes.inputs import blank_model
from tuyere_trainer.training import add_known_answers


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture
def model(read, tmp_path):
    """Its score is `a`, and it alarms on each signal that is above 10."""
    recording = read("time,a,b\n" + "".join(f"{n},{n % 3},{n % 5}\n" for n in range(40)))
    model = blank_model("test", recording, ["a", "b"])
    model.outputs, model.table_options = {"score": "inputs[0]"}, {"device": "pump", "ignore": ["note"]}
    model.alarms = [AlarmRule(name="high", reads="inputs", signals=["a", "b"], limit=10)]
    add_known_answers(model, recording)
    save_model(model, tmp_path / "model")
    return tmp_path / "model"


def test_replay_answers_each_row_in_the_files_order(tuyere, model, save):
    table = save(
        "time,pump,a,b\n4,=cmd,1,1\n3,=cmd,1,20\nsoon,=cmd,1,1\n2,=cmd,20,20\n1,=cmd,0.1234567890123456,1\n"
    )
    rows = rows_of(tuyere("replay", model, table).out)
    assert list(rows[0]) == ["time", "device", "quality", "score", "alarm", "causes"]
    assert [row["time"] for row in rows] == ["4.0", "3.0", "", "2.0", "1.0"]
    assert [row["score"] for row in rows] == ["1.0", "1.0", "", "20.0", "0.1234567890123456"]
    assert [(row["alarm"], row["causes"]) for row in rows if row["time"]] == [
        ("0", ""),
        ("1", "b"),
        ("1", "a;b"),
        ("0", ""),
    ]
    assert {row["device"] for row in rows} == {"'=cmd"}


def test_replay_does_without_remembered_columns_and_takes_new_flags(tuyere, model, save):
    table = save("time,unit,a,b\n2026-07-01 12:00:00,x,1,1\n")
    assert rows_of(tuyere("replay", model, table).out)[0]["device"] == ""
    (row,) = rows_of(tuyere("replay", model, table, "--device", "unit", "--zone", "Europe/Berlin").out)
    assert (row["time"], row["device"]) == ("2026-07-01T10:00:00Z", "x")
    assert 'no column "b"' in tuyere("replay", model, save("time,a\n1,1\n"), fails=True).err


def test_the_first_part_of_a_file_replays_as_it_does_in_the_whole(tuyere, model, save):
    times = [*range(30), 12.5, *range(30, 60), *range(50, 70), *np.arange(40.5, 70)]
    lines = ["time,a,b", *(f"{time},{time % 13},1" for time in times)]
    whole = rows_of(tuyere("replay", model, save("\n".join(lines))).out)
    assert {"late", "repeat"} < {row["quality"] for row in whole}
    for cut in (31, 66, 83):
        assert rows_of(tuyere("replay", model, save("\n".join(lines[: cut + 1]))).out) == whole[:cut]


def test_inspect_measures_each_signal(tuyere, save):
    times = [*range(0, 300, 10), *range(900, 1100, 10)]
    levels = ["Bad Input"] * 5 + ["7"] * 13 + list(map(str, range(32)))
    rows = "".join(f"{t},p1,{level},{int(t > 950)}\n" for t, level in zip(times, levels, strict=True))
    said = tuyere("inspect", save("time,device,level,fault\n" + rows), "--label", "fault").out
    assert 'Time: "time"' in said and 'Device: "device"' in said and 'Label: "fault": 0 72%, 1 28%.' in said
    line = " ".join(said.splitlines()[-1].split())
    assert line == "level 50 10% 0 9 31 10 s 1 (longest 10 min) 1 (longest 2 min)"


def test_the_readings_can_be_read_again(tuyere, save):
    table = save("time,device,a,@b\n1,x,1,=run\n1,y,NaN,idle\n1,x,2,\n")
    first = tuyere("inspect", table, "--readings").out
    assert "1.0,x,a,2\n" in first and "1.0,x,'@b,'=run\n" in first and len(rows_of(first)) == 4
    again = tuyere("inspect", save(first), "--readings").out
    assert sorted(again.splitlines()) == sorted(first.splitlines())


def test_inspect_shows_what_a_model_reads_and_a_model_is_not_taken_for_a_table(tuyere):
    model = Path(__file__).parents[1] / "stored/format-1/endpoint.tuyere"
    out = tuyere("inspect", model).out
    assert "Task: endpoint" in out and sha256(model.read_bytes()).hexdigest()[:12] in out
    assert ["coal_feed", "number", "29.3", "42.2", "5", "min"] in map(str.split, out.splitlines())
    assert "it is a model" in tuyere("replay", model, model, fails=True).err
