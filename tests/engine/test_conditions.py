import pytest

from support.models import echo_model, recording
from tuyere.block import BAD
from tuyere.model import AlarmRule, Explanation
from tuyere_trainer.replaying import replay


@pytest.mark.parametrize(
    ("rule", "levels", "expected"),
    [
        ({}, [4, 6, 5, 6], "0101"),
        ({"deadband": 2}, [6, 4, 3.5, 3, 4], "11100"),
        ({"on_delay": 2}, [6, 6, 4, 6, 6, 6, 4], "0000010"),
        ({"off_delay": 2}, [6, 4, 4, 6, 4, 4, 4], "1111110"),
        ({"on_rows": 2, "off_rows": 2}, [6, 6, 4, 4], "0110"),
        ({"below": True, "deadband": 1}, [6, 4, 5.5, 6], "0110"),
        ({}, [6, BAD, BAD, 4, BAD], "11100"),
        ({"on_delay": 2}, [6, BAD, 6], "001"),
        ({"needs_level": True}, [6, BAD, 6], "101"),
    ],
)
def test_delay_deadband_and_missing_readings(rule, levels, expected):
    model = echo_model("a", [AlarmRule(name="limit", reads="inputs", limit=5, **rule)])
    assert "".join(str(int(on)) for on in replay(model, recording([[x] for x in levels])).alarm) == expected


def test_an_alarm_names_the_signals_that_share_the_blame():
    why = Explanation(signals=["a", "b", "c"], contribution="inputs", actual="inputs", expected="ages")
    rule = AlarmRule(
        name="odd",
        reads="inputs[0]",
        limit=5,
        on_delay=2,
        message="$causes",
        if_lasted=", for $duration",
        explanation=why,
    )
    (change,) = replay(echo_model("abc", [rule]), recording([[6, 1, 9]] * 3)).changes
    assert change.message == "c 9, expected 0; a 6, expected 0, for 2 s"


def test_a_count_ends_at_its_peak():
    rule = AlarmRule(name="scan", reads="inputs", limit=5, reports_peak=True, message="$level from $device")
    changes = replay(echo_model("a", [rule]), recording([[6], [900], [0]])).changes
    assert [change.message for change in changes] == ["6 from d0", "900 from d0"]


def test_two_readings_a_day_apart_do_not_show_that_a_level_lasted():
    model = echo_model("a", [AlarmRule(name="limit", reads="inputs", limit=5, on_delay=60)])
    assert replay(model, recording([[6]] * 3, [0, 86_400, 172_800])).alarm.tolist() == [False, False, True]
