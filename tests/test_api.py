import io

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from support.models import messages, normal_readings
from tuyere.errors import TuyereError
from tuyere_trainer import api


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


@pytest.mark.parametrize(
    ("options", "why"), [({"lable": "x"}, "unknown option"), ({"method": "x"}, "choose auto")]
)
def test_a_wrong_option_is_refused_with_the_choices(options, why):
    with pytest.raises(TuyereError, match=why):
        api.train("anomaly", "never-read.csv", **options)


def test_training_never_writes_over_one_of_its_tables(tmp_path, tuyere):
    lab = tmp_path / "lab.csv"
    lab.write_text("time,y\n1,2\n")
    refusal = tuyere("train", "softsensor", "plant.csv", "--target", "y", "--lab", lab, "-o", lab, fails=True)
    assert "would be written over" in refusal.err
