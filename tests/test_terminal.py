"""What `tuyere train` shows while it works, and how it is stopped."""

import logging
import signal

import polars as pl
import pytest

from support.models import messages, normal_readings
from tuyere.cli import main
from tuyere_trainer import jobs
from tuyere_trainer.tables.rows import reader


@pytest.fixture
def train(tmp_path):
    pl.DataFrame(messages(normal_readings(400))).with_columns(stuck=pl.lit("jammed")).write_csv(
        tmp_path / "pump.csv"
    )
    return ["train", "anomaly", str(tmp_path / "pump.csv"), "-o", str(tmp_path / "m.tuyere")]


def test_findings_are_shown_once_and_again_in_a_later_report(tuyere, train, tmp_path):
    assert tuyere(*train).err.count('Left out "stuck": it never changes.') == 1
    tuyere("evaluate", tmp_path / "m.tuyere", tmp_path / "pump.csv")
    page = (tmp_path / "m-evaluation.html").read_text("utf-8")
    assert "it never changes" in page.partition("What training found")[2].partition("</section>")[0]


def test_progress_is_shown_only_when_the_work_takes_long(tuyere, train, monkeypatch):
    monkeypatch.setattr(jobs, "PROGRESS_SECONDS", 1000)
    monkeypatch.setattr(reader, "PROGRESS_SECONDS", 1000)
    quick = tuyere(*train).err
    monkeypatch.setattr(jobs, "PROGRESS_SECONDS", -1)
    monkeypatch.setattr(reader, "PROGRESS_SECONDS", -1)
    slow = tuyere(*train).err
    for progress in "Reading: 400 rows so far.", "Fitted 1 ":
        assert progress in slow
        assert progress not in quick


def test_ctrl_c_stops_training_and_writes_nothing(train, tmp_path, monkeypatch):
    def interrupt(record):
        if "never changes" in record.getMessage():
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(logging.getLogger("tuyere_trainer.modelling.findings"), "filters", [interrupt])
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        assert main(train) == 130
    finally:
        signal.signal(signal.SIGINT, usual)
    assert [path.name for path in tmp_path.iterdir()] == ["pump.csv"]
