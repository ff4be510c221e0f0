"""The stages that follow a batch, against slow twins."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tuyere import quality
from tuyere.engine import Pipeline
from tuyere.errors import ModelError
from tuyere.model import Input, Model, StageSpec, Timing
from tuyere.stages.batch.clock import BatchRow
from tuyere.stages.batch.grey import Forecasts
from tuyere.stages.batch.history import STEADYING, CourseFeatures

NAN = np.nan
SCALES, EARLY = np.array([1.0, 4.0, 15.0]), 6.0
HISTORY = StageSpec(
    kind="history", reads=["batch"], writes="out", settings={"early": EARLY}, arrays={"scales": SCALES}
)


def pipeline(signals, *stages, low=-np.inf, high=np.inf, **settings):
    marks = [mark for mark in ("named", "start", "end") if settings.get(mark)]
    arrays = {name: np.full(signals, float(x)) for name, x in (("usual", 7), ("low", low), ("high", high))}
    model = Model(
        task="endpoint",
        inputs=[Input(name=name, hold=0.1) for name in [*map(str, range(signals)), *marks]],
        timing=Timing(period=1.0, batch="named" if "named" in marks else None),
        stages=[
            StageSpec(kind="batch", reads=["inputs"], writes="batch", settings=settings, arrays=arrays),
            *stages,
        ],
    )
    built = Pipeline(model)
    built.admit("a")
    built.admit("b")
    return built


def run(built, *columns, time=None, device=0):
    values = np.column_stack(columns).astype(float)
    time = np.arange(len(values)) if time is None else time
    return built.run(np.full(len(values), device, np.int32), np.array(time, float), values)


def clock(result):
    return BatchRow.view(result.matrices["batch"], signals=1).clock


def elapsed(result):
    return clock(result).elapsed


def forecasts(stage, series, time=None):
    return Forecasts.view(run(pipeline(1, stage), series, time=time).matrices["out"], signals=1)


def grey_stage(window, ahead=1.0, goal=1.0, stride=1.0, lengths=(0.0, 50.0, 1000.0)):
    settings = {"window": window, "stride": stride, "ahead": ahead, "lengths": lengths}
    return StageSpec(
        kind="grey", reads=["batch"], writes="out", settings=settings, arrays={"goals": np.array([goal])}
    )


@pytest.mark.usefixtures("interpreted")
class TestMarks:
    def test_pulses_begin_and_end_a_batch(self):
        start, end = [0, 1, 0, 0, 0, 0, 1, 0], [0, 0, 0, 0, 1, 0, 0, 0]
        result = run(pipeline(1, start=True, end=True), range(8), start, end)
        assert_array_equal(elapsed(result), [NAN, 0, 1, 2, NAN, NAN, 0, 1])
        assert_array_equal(result.steps.quality == quality.NOT_RUNNING, np.isnan(elapsed(result)))

    def test_a_start_that_still_holds_after_the_end_begins_nothing(self):
        start, end = [1, 0, 1, 1, 1, 0, 1], [0, 0, 0, 1, 0, 0, 0]
        result = run(pipeline(1, start=True, end=True), range(7), start, end)
        assert_array_equal(elapsed(result), [0, 1, 2, NAN, NAN, NAN, 0])

    def test_a_start_waits_for_the_end_condition_to_lapse(self):
        result = run(pipeline(1, start=True, end=True), range(4), [0, 1, 1, 1], [1, 1, 0, 0])
        assert_array_equal(elapsed(result), [NAN, NAN, 0, 1])

    def test_without_an_end_each_start_begins_a_batch(self):
        result = run(pipeline(1, start=True), range(6), [1, 1, 0, 1, 0, 0])
        assert_array_equal(elapsed(result), [0, 1, 2, 0, 1, 2])

    def test_an_unknown_condition_changes_nothing(self):
        result = run(pipeline(1, start=True, end=True), range(4), [1, NAN, 1, 1], [0, NAN, NAN, 0])
        assert_array_equal(elapsed(result), [0, 1, 2, 3])

    def test_named_batches_may_overlap_and_count_time_from_zero(self):
        result = run(pipeline(1, named=True), range(5), [1, 2, 1, 2, 3], time=[0, 0, 5, 3, 0])
        assert_array_equal(elapsed(result), [0, 0, 5, 3, 0])

    def test_a_name_that_returns_after_a_long_silence_is_a_new_batch(self):
        result = run(pipeline(1, named=True, abandon=50.0), range(4), [1] * 4, time=[0, 40, 100, 101])
        assert_array_equal(elapsed(result), [0, 40, 0, 1])

    def test_a_bad_name_is_no_batch(self):
        result = run(pipeline(1, named=True), range(3), [1, np.inf, 2])
        assert result.steps.quality[1] == quality.NOT_RUNNING

    def test_rows_stand_for_time_where_training_had_no_clock(self):
        result = run(pipeline(1, named=True, counts_rows=True), range(3), [1] * 3, time=[0, 60, 120])
        assert_array_equal(elapsed(result), [0, 1, 2])

    def test_a_reading_holds_within_its_batch_only(self):
        result = run(pipeline(2, named=True), [3, NAN, NAN, 4], range(4), [1, 1, 2, 2])
        assert_array_equal(BatchRow.view(result.matrices["batch"], signals=2).signals[:, 0], [3, 3, 7, 4])

    def test_only_a_batch_whose_start_went_unseen_can_be_joined_late(self):
        result = run(pipeline(1, end=True, low=0, high=2), [50, 51, 0, 50], [0, 0, 1, 0])
        assert_array_equal(clock(result).joined_late, [1, 1, NAN, 0])
        assert result.steps.quality.tolist() == [quality.PARTIAL] * 2 + [quality.NOT_RUNNING, quality.GOOD]

    def test_earlier_batches_are_averaged_for_each_device_unless_cut_short(self):
        stage = StageSpec(
            kind="earlier-batches",
            reads=["batch"],
            writes="out",
            settings={"shortest": 1.0, "least": 0.0, "most": 40.0},
            arrays={"paces": np.array([1.0, 0.5, 0.0]), "initial": np.full(3, 10.0)},
        )
        built = pipeline(1, stage, named=True)
        out = run(built, [1, 20, 5, 1, 99, 2], [1, 1, 2, 3, 3, 4]).matrices["out"]
        assert_array_equal(out[:, :3], [[10, 10, 10]] * 2 + [[20, 15, 10]] * 3 + [[40, 27.5, 10]])
        assert_array_equal(out[-1, 3:], [38, 25.5, 8])
        assert_array_equal(run(built, [1], [9], device=1).matrices["out"][0, :3], [10, 10, 10])


def slow_history(time, x):
    age = time - time[-1]
    found = {}
    for name, scale in zip(("short", "medium", "long"), SCALES, strict=True):
        weights = np.exp(age / scale)
        centre = np.average(age, weights=weights)
        mean = np.average(x, weights=weights)
        spread = np.average((age - centre) ** 2, weights=weights) + (STEADYING * scale) ** 2
        slope = np.average((age - centre) * (x - mean), weights=weights) / spread
        found |= {f"slope_{name}": slope, f"level_{name}": mean - slope * centre, f"mean_{name}": mean}
    early = x[time <= EARLY].mean()
    area = np.trapezoid(x - x[0], time)
    changes = time[1:][np.diff(x) != 0]
    return found | {
        "baseline": early, "mean": x[0] + (area / time[-1] if time[-1] else 0), "now": x[-1], "first": x[0],
        "change": x[-1] - x[0], "drift": found["level_medium"] - early, "integral": area, "highest": x.max(),
        "lowest": x.min(), "fall": x.max() - x[-1], "rise": x[-1] - x.min(),
        "stillness": time[-1] - changes.max(initial=0), "step": x[-1] - x[-2:][0],
    }  # fmt: skip


@given(seed=st.integers(0, 1000), rows=st.integers(1, 40), offset=st.sampled_from([0, 88e6]))
def test_history_matches_its_slow_twin_in_each_batch(seed, rows, offset):
    random = np.random.default_rng(seed)
    time = np.cumsum(random.exponential(1, 2 * rows + 1))
    values = offset + random.integers(-2, 3, (2 * rows + 1, 2)).cumsum(axis=0)
    out = run(pipeline(2, HISTORY, end=True), values, np.arange(2 * rows + 1) == rows, time=time).matrices[
        "out"
    ]
    assert np.isnan(out[rows]).all()
    for part in (slice(0, rows), slice(rows + 1, None)):
        for j in range(2):
            wanted = slow_history(time[part] - time[part][0], values[part, j].astype(float))
            found = CourseFeatures.view(out[part][-1], signals=2)
            for name in CourseFeatures.layout.fields:
                assert_allclose(found[name][j], wanted[name], rtol=0, atol=1e-6, err_msg=name)


def slow_grey(series, ahead):
    """The textbook's steps: accumulate, regress, follow the time response, difference back."""
    sums = np.cumsum(series)
    design = np.column_stack([-(sums[1:] + sums[:-1]) / 2, np.ones(len(series) - 1)])
    a, u = np.linalg.lstsq(design, series[1:])[0]
    k = len(series) - 1 + ahead
    response = (series[0] - u / a) * np.exp(-a * np.array([k - 1, k])) + u / a
    return response[1] - response[0], a, u


@given(seed=st.integers(0, 1000), window=st.integers(4, 12), ahead=st.integers(0, 5))
def test_grey_model_matches_its_slow_twin_on_a_moving_window(seed, window, ahead):
    series = np.random.default_rng(seed).uniform(1, 3, 20).cumsum()
    out = forecasts(grey_stage(window, ahead), series)
    for row in range(3, len(series)):
        found = np.r_[out.forecast[row], out.a[row], out.u[row]]
        assert_allclose(found, slow_grey(series[: row + 1][-window:], ahead), rtol=1e-8)


@pytest.mark.usefixtures("interpreted")
class TestGreyModel:
    @pytest.mark.parametrize("level", [0.0, -3.0, 5.0, 88e6])
    @pytest.mark.parametrize("slope", [0.0, 1e-13])
    def test_a_flat_series_is_forecast_flat(self, level, slope):
        out = forecasts(grey_stage(8), level + slope * np.arange(12))
        assert_allclose(out.forecast, level, atol=1e-6)

    def test_a_ramp_through_zero_is_followed(self):
        out = forecasts(grey_stage(6), np.arange(-8.0, 4))
        assert_allclose(out.forecast[5:, 0], np.arange(-2, 5), atol=0.4)

    def test_time_left_is_when_a_decay_meets_its_goal(self):
        time = np.arange(0, 60, 0.5)
        stage = grey_stage(8, goal=100 * np.exp(-2), stride=2.0)
        out = forecasts(stage, 100 * np.exp(-time / 40), time=time)
        assert_allclose(out.time_left[40:, 0], 80 - time[40:], atol=0.2)

    def test_a_curve_that_leads_away_from_its_goal_gives_the_usual_time_left(self):
        out = forecasts(grey_stage(8, goal=1.0), 10 * 1.1 ** np.arange(10))
        assert_array_equal(out.time_left[:, 0], 50 - np.arange(10))


@pytest.mark.parametrize("stage", [HISTORY, grey_stage(5)], ids=lambda stage: stage.kind)
@pytest.mark.parametrize("seed", range(3))
def test_wild_rows_give_finite_features_however_they_are_cut(stage, seed, interpreted):
    random = np.random.default_rng(seed)
    time, end = np.cumsum(random.lognormal(0, 3, 60)), random.random(60) < 0.1
    values = random.choice([0, 1e-9, -1, 1e9, NAN, np.inf], 60)
    whole, built = run(pipeline(1, stage, end=True), values, end, time=time), pipeline(1, stage, end=True)
    parts = [run(built, values[i : i + 7], end[i : i + 7], time=time[i : i + 7]) for i in range(0, 60, 7)]
    assert_array_equal(np.vstack([part.matrices["out"] for part in parts]), whole.matrices["out"])
    assert np.isfinite(whole.matrices["out"][whole.steps.quality < quality.NOT_RUNNING]).all()


@pytest.mark.parametrize(
    "stage",
    [
        grey_stage(3),
        grey_stage(8, stride=0.0),
        StageSpec(
            kind="history", reads=["inputs"], writes="out", settings={"early": 1}, arrays={"scales": SCALES}
        ),
        StageSpec(kind="either", reads=["batch[0:4]"], writes="out"),
        StageSpec(kind="earlier-batches", reads=["inputs"], writes="out"),
    ],
)
def test_a_malformed_stage_is_refused(stage):
    with pytest.raises(ModelError, match='stage "out"'):
        pipeline(1, stage)
