import threading

import msgspec
import numpy as np
import polars as pl
import pytest

from support.models import messages, normal_readings
from tuyere.errors import ModelError
from tuyere.model import Model, Timing
from tuyere_trainer import api
from tuyere_trainer.jobs import run_jobs
from tuyere_trainer.modelling.findings import emit, listening
from tuyere_trainer.modelling.summary import Summary


@pytest.fixture(scope="module")
def table():
    return pl.DataFrame(messages(normal_readings(400))).with_columns(stuck=pl.lit("jammed"))


def test_a_finding_reaches_the_log_the_callback_the_file_and_the_report(table, tmp_path, caplog):
    caplog.set_level("INFO", "tuyere_trainer")
    events = []
    api.train("anomaly", table, output=tmp_path / "m.tuyere", on_event=events.append)
    finding = api.ColumnLeftOut("stuck", "it never changes")
    assert 'Left out "stuck": it never changes.' in caplog.messages
    assert finding in events
    assert finding in api.findings(tmp_path / "m.tuyere")
    assert "it never changes" in (tmp_path / "m.html").read_text("utf-8")
    assert {api.Status, api.Progress} <= set(map(type, events))
    assert all(isinstance(each, api.Finding) for each in api.findings(tmp_path / "m.tuyere"))
    assert {msgspec.json.decode(msgspec.json.encode(each))["kind"] for each in events} >= {"ColumnLeftOut"}


def test_the_reports_warnings_reach_the_callback():
    events = []
    log = pl.DataFrame({"user": list("aabbc"), "item": list("xyxzx")})
    api.train("recommender", log, method="popularity", on_event=events.append)
    assert isinstance(events[-1], api.WeakEvidence)
    assert "too few to judge" in events[-1].text


@pytest.mark.parametrize("kind", [api.Status, api.ColumnLeftOut, api.Progress])
def test_cancelling_stops_at_that_event_and_writes_nothing(table, tmp_path, kind):
    events, cancel = [], threading.Event()

    def watch(event):
        events.append(event)
        if isinstance(event, kind):
            cancel.set()

    with pytest.raises(api.Cancelled):
        api.train("anomaly", table, output=tmp_path / "m.tuyere", on_event=watch, cancel=cancel)
    assert [each for each in events if isinstance(each, kind)] == events[-1:]
    assert not list(tmp_path.iterdir())
    assert api.train("anomaly", table).inputs


@pytest.mark.filterwarnings("error")
def test_cancelling_stops_the_jobs_on_other_cores():
    cancel = threading.Event()
    with pytest.raises(api.Cancelled), listening(lambda event: cancel.set(), cancel):
        list(run_jobs(abs, [(n,) for n in range(500)], "numbers", heavy=True))


def test_progress_counts_the_jobs_and_other_threads_are_not_heard():
    events = []
    with listening(events.append):
        other = threading.Thread(target=emit, args=[api.Note("elsewhere")])
        other.start()
        other.join()
        assert list(run_jobs(abs, [(-1,), (-2,)], "numbers")) == [1, 2]
    assert events == [api.Progress("numbers", 1, 2), api.Progress("numbers", 2, 2)]


def test_a_kind_of_finding_from_a_later_version_is_passed_over():
    stored = [{"kind": "Newer"}, {"kind": "Note", "text": "known"}]
    assert api.findings(Model(task="", inputs=[], timing=Timing(), summary={"findings": stored})) == [
        api.Note("known")
    ]


def test_a_summary_is_stored_as_plain_data_beside_other_keys_and_read_back_typed():
    class Figures(Summary):
        errors: list[float]
        rows: int
        kinds: int | None = None

    model = Model(task="", inputs=[], timing=Timing(), summary={"other": 1})
    with pytest.raises(ModelError, match="errors"):
        Figures.of(model)
    Figures(np.array([0.5]), np.int64(3)).store(model)
    assert msgspec.json.encode(model.summary) == b'{"other":1,"errors":[0.5],"rows":3}'
    assert Figures.of(model) == Figures([0.5], 3)
