import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from support.models import START, echo_model, recording
from tuyere import quality
from tuyere.block import ABSENT, BAD
from tuyere.engine import Pipeline
from tuyere.engine.clocks import Clocks
from tuyere.model import AlarmRule
from tuyere_trainer.replaying import replay

_ = ABSENT
HIGH = AlarmRule(name="high", reads="inputs", signals=["a", "b"], limit=5.0, deadband=1.0, on_rows=2)


def aligned(values, time, **settings):
    done = replay(echo_model(**settings), recording(values, time), keep=["inputs"])
    return [quality.NAMES[code] for code in done.quality], done.kept["inputs"][done.stepped]


def test_one_signal_to_a_message_gives_the_rows_that_whole_messages_would():
    marks, steps = aligned([[1, _], [_, 2], [_, 4], [3, _], [5, _], [_, 6]], [0, 0.01, 1, 1.02, 2, 2])
    assert marks == ["merged", "good"] * 3
    assert steps.tolist() == [[1, 2], [3, 4], [5, 6]]


def test_a_slow_signal_is_held_and_does_not_delay_a_fast_one():
    rows = [row for n in range(12) for row in ([[_, n, n]] if n % 4 == 0 else []) + [[n, _, n + 0.01]]]
    _marks, steps = aligned([row[:2] for row in rows], [row[2] for row in rows])
    assert steps[-6:].tolist() == [[6, 4], [7, 4], [8, 8], [9, 8], [10, 8], [11, 8]]


def test_a_reading_holds_for_a_while_and_a_bad_one_ends_the_hold():
    marks, steps = aligned(
        [[1, 2], [1, _], [1, _], [1, 3], [1, BAD], [1, _], [BAD, _]], [0, 1, 9, 10, 11, 12, 13]
    )
    assert marks == ["good", "good", "partial", "good", "partial", "partial", "missing"]
    assert_array_equal(steps[:, 1], [2, 2, _, 3, _, _, _])


def test_repeated_and_late_rows_are_not_scored():
    marks, _steps = aligned([[1, 1], [2, 2], [2, 2], [9, 9], [3, 3]], [0, 1, 1, 0.5, 2])
    assert marks == ["good", "good", "repeat", "late", "good"]


def test_readings_faster_than_training_are_thinned():
    marks, _steps = aligned([[n, n] for n in range(20)], np.arange(20) / 4, spacing=0.75)
    assert marks.count("good") == 7


def test_a_recording_goes_on_after_its_clock_is_set_back():
    marks, _steps = aligned([[n, n] for n in range(7)], [100, 101, 0, 1, 2, 3, 4])
    assert marks == ["good", "good", "late", "late", "good", "good", "good"]


def live(*rows):
    """Each row is its own time, the gateway's wall clock and the steady one."""
    pipeline = Pipeline(echo_model())
    device = np.array([pipeline.admit("d")], np.int32)
    results = [
        pipeline.run(
            device, np.array([START + own], float), np.full((1, 2), float(n)), Clocks(START + wall, steady)
        )
        for n, (own, wall, steady) in enumerate(rows)
    ]
    return [quality.NAMES[each.verdicts[0]] for each in results], [
        gap for each in results for gap in each.steps.gap
    ]


def test_a_backlog_sent_again_is_never_taken_for_a_clock_that_was_set():
    marks, _gaps = live(*((n % 400, 501 + n / 100, 1 + n / 100) for n in range(799)))
    assert set(marks[400:]) == {"late"}


def test_a_device_whose_clock_fell_back_is_soon_scored_again():
    marks, _gaps = live((-50, -1, -1), (0, 0, 0), (1, 1, 1), *((n - 10**6, n, n) for n in range(2, 7)))
    assert marks[3:] == ["late", "late", "good", "good", "good"]


def test_one_row_from_the_future_does_not_make_the_rest_late():
    marks, _gaps = live((0, 0, 0), (10**6, 1, 1), (2, 2, 2), (62, 3, 3))
    assert marks == ["good", "future", "good", "good"]


def test_a_gateway_whose_clock_is_years_behind_still_scores():
    marks, _gaps = live(*((n, n - 10**8, n) for n in range(5)))
    assert marks[2:] == ["good"] * 3


@pytest.mark.parametrize("step", [-86_400, 86_400])
def test_a_step_of_the_gateways_clock_is_no_gap_in_readings_that_it_dates(step):
    marks, gaps = live((0, 0, 0), (1, 1, 1), (2 + step, 2 + step, 2), (3 + step, 3 + step, 3))
    assert (marks, gaps) == (["good"] * 4, [0, 1, 1, 1])


cells = st.sampled_from([ABSENT, BAD, 0.0, 4.5, 7.0])
rows = st.lists(
    st.tuples(st.integers(0, 2), st.sampled_from([-3, 0, 0.1, 1, 9]), cells, cells), min_size=1, max_size=60
)


@given(rows=rows, size=st.integers(1, 9), batch=st.sampled_from([None, "b"]))
def test_results_depend_neither_on_how_rows_are_cut_nor_on_compilation(monkeypatch, rows, size, batch):
    table = np.array(rows)
    model, data = (
        echo_model(alarms=[HIGH], batch=batch),
        recording(table[:, 2:], table[:, 1].cumsum(), table[:, 0]),
    )
    whole = replay(model, data, keep=["inputs", "ages"])
    with monkeypatch.context() as patch:
        patch.setenv("TUYERE_KERNELS", "python")
        cut = replay(model, data, keep=["inputs", "ages"], block_rows=size)
    assert whole.changes == cut.changes
    assert_array_equal(whole.quality, cut.quality)
    assert_array_equal(whole.kept["inputs"], cut.kept["inputs"])
    assert_array_equal(whole.kept["ages"], cut.kept["ages"])


def test_joining_in_the_middle_of_a_round_of_messages_soon_pairs_the_right_readings():
    rows = [row for n in range(6) for row in ([n, _, n], [_, n, n + 0.01])][1:]
    _marks, steps = aligned([row[:2] for row in rows], [row[2] for row in rows], spacing=0.75)
    assert steps[-3:].tolist() == [[3, 3], [4, 4], [5, 5]]


def test_one_row_dated_too_late_within_a_backlog_hides_none_after_it():
    marks, _gaps = live(*((3600 if n == 2 else n, 9000, 0) for n in range(6)))
    assert marks == ["good"] * 6


def test_a_logger_that_uploads_in_bursts_is_scored_again_after_its_clock_fell_back():
    marks, _gaps = live((0, 0, 0), *((4 * n - 9000, 12 * (1 + n // 3), 12 * (1 + n // 3)) for n in range(6)))
    assert marks[4:] == ["good"] * 3


def test_a_stopped_clock_is_replaced_by_arrival():
    _marks, gaps = live(*((0, 9000 + n, n) for n in range(6)))
    assert gaps[-3:] == [1, 1, 1]


def test_a_break_in_the_whole_stream_ends_holds_but_makes_no_signal_stale():
    done = replay(echo_model(), recording([[1, 2], [1, _]], [0, 900]), keep=["inputs", "ages"])
    assert_array_equal([done.kept["inputs"][1], done.kept["ages"][1]], [[1, _], [0, 5]])


def test_a_backlog_that_a_few_live_rows_overtook_is_scored_but_a_repeat_of_those_is_not():
    times = [0, 1, 100, 101, 102, 101, 2, 3, 4, 103]
    marks, _gaps = live(*((time, 9000, 0) for time in times))
    assert marks == ["good"] * 5 + ["late"] + ["good"] * 4


def test_a_reading_lasts_into_a_new_batch_across_a_restart():
    model = echo_model("abc", batch="c")
    model.inputs[1].lasting = True
    before, after = Pipeline(model), Pipeline(model)
    device = np.array([before.admit("d")], np.int32)
    before.run(device, np.array([0.0]), np.array([[1.0, 2, 7]]))
    after.restore(after.admit("d"), before.checkpoint(0))
    for pipeline in (before, after):
        result = pipeline.run(device, np.array([1.0]), np.array([[3, _, 8]]))
        assert result.matrices["inputs"].tolist() == [[3, 2, 8]]


def test_a_clock_that_is_ahead_is_still_believed_in_the_next_batch():
    pipeline = Pipeline(echo_model(batch="b"))
    device = np.array([pipeline.admit("d")], np.int32)

    def mark(batch, second, lead=3600):
        time = np.array([START + second + lead], float)
        result = pipeline.run(
            device, time, np.array([[second, batch]], float), Clocks(START + second, second)
        )
        return quality.NAMES[result.verdicts[0]]

    assert [mark(1, n) for n in range(4)] == ["future", "future", "good", "good"]
    assert [mark(2, 600 + n) for n in range(3)] == ["good"] * 3
    assert mark(3, 1200, lead=7200) == "future"
