import numpy as np
import polars as pl
import pytest

from tuyere import quality
from tuyere.errors import TuyereError
from tuyere.model import AlarmRule
from tuyere_trainer.recipes.preparing import PreparingOptions, prepare
from tuyere_trainer.replaying import replay
from tuyere_trainer.tables import Roles, TableOptions, read_tables

PLANT = {
    "time": [f"2026-03-0{day} {hour}:00:00" for day in (1, 2, 3) for hour in ("00", "12")],
    "inlet": [10.0, 11, 12, 13, 14, 15],
    "outlet": [30.0, 32, 12, 13, 38, 40],
    "speed": [900.0, 910, 0, 0, 905, 920],
    "mode": ["Run", "Run", "Stop", "Stop", "Run", "Run"],
}


def plant(zone=None, **changes):
    return read_tables(pl.DataFrame(PLANT | changes), TableOptions(zone=zone), Roles())


def prepared(recording, **options):
    return prepare("test", recording, PreparingOptions(**options), ["inlet", "outlet"])


def test_without_options_there_is_no_stage():
    found = prepared(plant())
    assert (str(found.signals), found.model.stages, found.rows.all()) == ("inputs", [], True)


@pytest.mark.parametrize("when", ["speed > 100", "mode == 'Run'", "rise > 1"])
def test_signals_are_derived_and_blank_while_the_plant_stands(when, interpreted):
    recording = plant()
    found = prepared(recording, when=when, derive=("rise = outlet - inlet", "`half rise`=rise/2"))
    replayed = replay(found.model, recording, [found.signals])
    assert found.names == ["inlet", "outlet", "rise", "half rise"]
    assert found.rows.tolist() == [True, True, False, False, True, True]
    assert replayed.kept[found.signals][1].tolist() == [11, 32, 21, 10.5]
    assert np.isnan(replayed.kept[found.signals][2:4]).all()
    assert (replayed.quality[2:4] == quality.NOT_RUNNING).all()
    assert found.model.inputs[1].low == 30


def test_an_alarm_clears_when_the_plant_stops_but_not_when_its_state_is_unknown():
    recording = plant(speed=np.array([900, np.inf, 0, 0, 905, 920]))
    found = prepared(recording, when="speed > 100")
    found.model.alarms = [AlarmRule(name="hot", reads=str(found.signals[1]), limit=20.0)]
    replayed = replay(found.model, recording)
    assert replayed.alarm.tolist() == [True, True, False, False, True, True]
    assert replayed.quality[1] == quality.MISSING


@pytest.mark.parametrize(
    ("zone", "period", "left_out"),
    [
        (None, "2026-03-02..2026-03-02", [2, 3]),
        (None, "..2026-03-01 12:00", [0, 1]),
        (None, "2026-03-03T00:00:01..", [5]),
        ("Asia/Tokyo", "2026-03-02..2026-03-02", [2, 3]),
        ("Asia/Tokyo", "2026-03-02T00:00Z..2026-03-02T16:00Z", [3, 4]),
    ],
)
def test_exclude_takes_both_ends_on_the_tables_clock(zone, period, left_out):
    assert np.flatnonzero(~prepared(plant(zone), exclude=(period,)).rows).tolist() == left_out


def test_exclude_counts_seconds_where_the_table_does():
    found = prepared(plant(time=[0, 30, 60, 90, 120, 150]), exclude=("30..1.5min", "150.."))
    assert np.flatnonzero(found.rows).tolist() == [0, 4]


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"when": "mode == 'run'"}, 'never "run"; it is Run or Stop'),
        ({"when": "speed == 'fast'"}, "it holds numbers"),
        ({"when": "speed > 1e6"}, "never true"),
        ({"when": "sped > 1"}, "did you mean `speed`"),
        ({"derive": ("outlet - inlet",)}, "needs a name"),
        ({"derive": ("outlet >= inlet",)}, "needs a name"),
        ({"derive": ("speed = inlet",)}, "already is a signal"),
        ({"derive": ("x = x + 1",)}, 'no column "x"'),
        ({"derive": ("x = inlet", "y = rate(x)")}, "measured columns"),
        ({"derive": ("x = inlet / 0",)}, "never has a value"),
        ({"exclude": ("2026-03-02",)}, "not a period"),
        ({"exclude": ("02/03/2026..",)}, "not a period"),
        ({"exclude": ("2026-03-03..2026-03-01",)}, "ends before it starts"),
        ({"exclude": ("2025-03-01..2025-03-02",)}, "outside the table"),
        ({"exclude": ("2026-03-02T00:00Z..",)}, "give --zone"),
        ({"exclude": ("..",)}, "no row"),
        ({"exclude": ("2026-03-02..2026-03-02",), "when": "speed == 0"}, "no row"),
    ],
)
def test_mistakes_are_named(options, why):
    with pytest.raises(TuyereError, match=why):
        prepared(plant(), **options)
