import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuyere import quality
from tuyere.block import code_of
from tuyere.engine import Pipeline
from tuyere.errors import ModelError
from tuyere.model import Input, Model, StageSpec, Timing
from tuyere.stages.flows.host_counts import RecentCounts
from tuyere.stages.flows.host_timers import peer_of

START = 1_800_000_000.0


def run(kind, values, time=None, host=None, settings=None, **arrays):
    values = np.array(values, float).reshape(len(values), -1)
    spec = StageSpec(kind=kind, reads=["inputs"], writes="out", settings=settings or {}, arrays=arrays)
    inputs = [Input(name=str(j)) for j in range(values.shape[1])]
    pipeline = Pipeline(Model(task="intrusion", inputs=inputs, timing=Timing(events=True), stages=[spec]))
    for name in "ab":
        pipeline.admit(name)
    host = np.zeros(len(values)) if host is None else host
    time = np.zeros(len(values)) if time is None else time
    return pipeline.run(np.array(host, np.int32), START + np.array(time, float), values)


def counts(values, time=None, host=None):
    result = run("host_counts", values, time, host, {"window": 60}, columns=np.arange(4, dtype=np.int32))
    return dict(zip(RecentCounts.layout.fields, result.matrices["out"].T, strict=True))


FLOWS = st.tuples(
    st.integers(0, 1), st.integers(-20, 70), st.integers(0, 2), st.integers(0, 1), st.integers(0, 99)
)


@pytest.mark.parametrize("how", ["compiled", "python"])
@given(flows=st.lists(FLOWS, min_size=1, max_size=40))
def test_counts_agree_with_a_list_of_each_hosts_flows(request, how, flows):
    if how == "python":
        request.getfixturevalue("interpreted")
    host, gaps, target, back, size = np.array(flows).T
    time = np.cumsum(gaps)
    found = counts(np.column_stack([target, np.full(len(host), 502), back, size]), time, host)
    for row in range(len(host)):
        own = np.flatnonzero(host[: row + 1] == host[row])
        clock = np.maximum.accumulate(time[own])
        windows_ago = clock[-1] // 60 - clock // 60
        weight = (windows_ago == 0) + (windows_ago == 1) * (1 - clock[-1] % 60 / 60)
        before = clock[:-1][target[own[:-1]] == target[row]]
        assert found["host_flows"][row] == pytest.approx(weight.sum())
        assert found["host_unanswered"][row] == pytest.approx(weight @ (back[own] == 0), abs=1e-6)
        assert found["host_bytes"][row] == pytest.approx(weight @ size[own], abs=1e-4)
        assert found["repeat_gap"][row] == (clock[-1] - before[-1] if len(before) else 3600)
        different = sum(weight[target[own] == each].max(initial=0) for each in range(3))
        assert found["host_destinations"][row] == pytest.approx(different, rel=0.01)


@pytest.mark.parametrize("different", [10, 100, 400])
def test_many_destinations_and_ports_are_estimated_closely(different):
    flows = [[code_of(f"10.0.{n // 250}.{n % 250}"), n, 0, 60] for n in range(different)]
    found = counts(flows * 2)
    assert [found["host_destinations"][-1], found["host_ports"][-1]] == pytest.approx(
        [different] * 2, rel=0.15
    )


def test_one_flow_from_the_far_future_does_not_stop_counts_from_fading():
    assert counts([[1, 1, 1, 1]] * 4, [1e8, 0, 200, 400])["host_flows"].tolist() == [1, 1, 1, 1]


def test_unseen_text_and_gaps_get_their_own_numbers_and_an_empty_row_gets_none(interpreted):
    result = run(
        "encode",
        [[7, 1, 0], [3, np.nan, 0], [5, 2, 0], [99, 2, 0], [np.nan, 2, 0], [7, np.nan, np.nan]],
        needed=np.ones(3, np.int8),
        columns=np.array([0, 1], np.int32),
        first=np.array([0, 2, 2], np.int32),
        codes=np.array([3.0, 7]),
        numbers=np.array([1.0, 0]),
        unseen=np.array([2.0, 0]),
        fill=np.array([3.0, -1]),
    )
    np.testing.assert_equal(result.matrices["out"], [[0, 1], [1, -1], [2, 2], [2, 2], [3, 2], [np.nan] * 2])
    assert result.steps.quality[[0, 1, 5]].tolist() == [quality.GOOD, quality.PARTIAL, quality.MISSING]


def test_attacks_pass_the_threshold_together_and_no_answer_is_never_normal(interpreted):
    chances = [[0.3, 0.35, 0.35 + 1e-9], [0.5, 0.45, 0.05], [np.nan] * 3]
    found = run("decide", chances, settings={"normal": 1, "threshold": 0.6}).matrices["out"]
    np.testing.assert_allclose(found, [[2, 0.35], [1, 0.45], [np.nan] * 2])


def tally(labels, time=None, leak=0.04):
    arrays = {"watched": np.array([1, 2], np.int32), "leak": np.full(2, leak)}
    return run("tally", labels, time, settings={"least": 5, "quiet": 300}, **arrays).matrices["out"]


def test_an_episode_counts_all_its_flows_and_ends_after_a_quiet_time(interpreted):
    found = tally([1] * 8 + [0, 0, 1], [*range(8), 300, 308, 309])
    assert found[:, 0].tolist() == [0, 0, 0, 0, 5, 6, 7, 8, 8, 0, 0]


def test_false_positives_at_their_usual_rate_never_add_up():
    assert not tally(np.random.default_rng(0).random(4000) < 0.01).any()


def test_an_attacks_strays_raise_no_second_class():
    assert tally([1, 1, 1, 1, 1, 1, 1, 1, 1, 2] * 100).max(axis=0).tolist() == [900, 0]


def test_a_column_outside_the_row_is_refused():
    with pytest.raises(ModelError, match="points outside"):
        run("host_counts", [[1, 2]], settings={"window": 60}, columns=np.arange(4, dtype=np.int32))


def timed(time, peers, known=()):
    """The run, gap and port at each call of one host, which is followed with four places."""
    arrays = {"columns": np.arange(2, dtype=np.int32), "known": np.array(known, float)}
    return run("host_timers", peers, time, settings={"peers": 4}, **arrays).matrices["out"]


@pytest.mark.parametrize("how", ["compiled", "python"])
def test_a_timer_is_found_among_other_calls_unless_it_is_known(request, how):
    if how == "python":
        request.getfixturevalue("interpreted")
    random = np.random.default_rng(0)
    time = np.concatenate([30 * (np.arange(40) + random.uniform(0, 0.2, 40)), random.uniform(100, 2000, 300)])
    peers = np.concatenate([np.tile([7, 443], (40, 1)), random.integers(10, 500, (300, 2))]).astype(float)
    peers[50:55] = np.nan
    order = np.argsort(time)
    found = timed(time[order], peers[order])
    assert found[found[:, 0].argmax()] == pytest.approx([40, 30, 443], abs=2)
    assert found[-1, 0] <= 2
    assert timed(time[order], peers[order], [1, peer_of(7, 443), 1e18])[:, 0].max() <= 2


@pytest.mark.parametrize("gap", [0.01, 5, 200])
def test_random_calls_to_one_peer_make_no_long_run(gap):
    time = np.cumsum(np.random.default_rng(0).exponential(gap, 2000))
    assert timed(time, np.tile([7, 443], (2000, 1)))[:, 0].max() < 10
