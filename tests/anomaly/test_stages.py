import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from support.anomaly import fleet, pump, raised, recorded, run, train
from tuyere.engine import Pipeline
from tuyere.errors import ModelError
from tuyere.quality import WARMING_UP
from tuyere.stages.detector.features import EXTRAPOLATION
from tuyere.stages.detector.sensor_checks import Sensor
from tuyere.stages.detector.series import CEILING, OUTLIER, QUICK, SLOW, SPIKE_WEIGHT, ChartLimits
from tuyere.stages.predictors.linear import linear_spec
from tuyere_trainer.modelling.builder import ModelBuilder

CHECKS, REGRESSION, CHARTS, POOLING = range(4)


@pytest.fixture(scope="module")
def model():
    return train(fleet({"known": pump(290)}))  # too few rows for lags and bends


def changed(model, stage, settings=None, **arrays):
    stages = list(model.stages)
    spec = stages[stage]
    stages[stage] = replace(spec, settings=spec.settings | (settings or {}), arrays=spec.arrays | arrays)
    return replace(model, stages=stages)


def traced(model):
    """Up to the control charts."""
    return replace(
        model, stages=changed(model, CHARTS, {"traced": True}).stages[:POOLING], outputs={}, alarms=[]
    )


def troubled(seed):
    """A trained and a new device, with faults, gaps and wild readings."""
    recording = fleet({"known": pump(300, seed), "new": pump(300, seed + 1)})
    chance = np.random.default_rng(seed)
    for _ in range(8):
        start = chance.integers(600)
        cells = recording.values[start : start + chance.integers(1, 80), chance.integers(4)]
        cells[:] = [cells + 3, np.nan, np.inf, 1e300, 20.0][chance.integers(5)]
    return recording.rows(chance.random(600) > 0.05)


def slow_statistics(values, limits):
    """One series' four, from their definitions."""
    forecast = values[0]
    ewma = SLOW * values[0]
    activity = 0.0
    reach = OUTLIER * limits.noise
    most = CEILING / np.array([limits.ewma.rise, limits.activity])
    for row in range(1, len(values)):
        value = values[row]
        median = np.median([value, values[row - 1], values[row - 2] if row > 1 else 0])
        ewma += SLOW * (np.clip(value, median - reach, median + reach) - ewma)
        change = min(abs(value - values[row - 1]), reach) / limits.noise
        activity += SLOW * (change - limits.usual_activity - activity)
        ewma, activity = np.clip([ewma, activity], -most, most)
        yield median, ewma, max(median - forecast, SPIKE_WEIGHT * (value - median), key=abs), activity
        forecast += QUICK * (median - forecast)


@given(st.integers(1, 1000), st.floats(-5, 5))
def test_statistics_match_their_definitions(model, seed, shift):
    columns = pump(40, seed)
    columns["b"][20:] += shift
    recording = fleet({"known": columns})
    statistics = ModelBuilder(traced(model)).columns["control-charts"]["statistics"]
    found = run(traced(model), recording, keep=[statistics]).kept[statistics].reshape(40, 8, 4)

    sensors = Sensor.view(model.stages[CHECKS].arrays["sensors"][0])
    bias, terms, weights = (model.stages[REGRESSION].arrays[name][0] for name in ("bias", "terms", "weights"))
    limits = ChartLimits.view(model.stages[CHARTS].arrays["limits"]).ravel()
    levels = (recording.values - sensors.centre) / sensors.scale
    residuals = levels - bias - (levels[:, terms] * weights).sum(axis=2)
    beyond = np.maximum(np.maximum(levels - sensors.seen_high, sensors.seen_low - levels), 0)
    doubts = EXTRAPOLATION * (beyond[:, terms] * np.abs(weights)).sum(axis=2)
    residuals -= np.clip(residuals, -doubts, doubts)
    for j, values in enumerate(np.hstack([levels, residuals]).T):
        assert np.allclose(found[1:, j], list(slow_statistics(values, limits[j])), atol=1e-3)


@given(st.integers(1, 1000), st.sampled_from([7, 64, 100]))
def test_alarms_do_not_depend_on_blocks_and_only_unjudged_rows_lack_a_score(model, seed, block_rows):
    whole = run(model, troubled(seed))
    assert whole.changes == run(model, troubled(seed), block_rows=block_rows).changes
    assert np.array_equal(np.isfinite(whole.outputs["score"]), whole.quality < WARMING_UP)


def test_another_predictor_can_supply_the_expected_value(model):
    """Here each signal is expected at the mean level of the others."""
    builder = ModelBuilder(replace(model, stages=model.stages[:REGRESSION]))
    checked = builder.columns["sensor-checks"]
    expected = builder.add(linear_spec((1 - np.eye(4)) / 3), checked["level"])
    no_doubt = builder.add(linear_spec(np.zeros((4, 4))), checked["level"], writes="doubt")
    uncorrected = changed(model, CHARTS, sources=model.stages[CHARTS].arrays["sources"][..., :0])
    builder.add(uncorrected.stages[CHARTS], checked, expected, no_doubt)
    for later in model.stages[POOLING:]:
        builder.add(later)

    columns = pump(300, seed=5)
    assert not raised(run(builder.model, fleet({"known": columns})))
    columns["c"][200:] += 2  # within its usual range
    (alarm,) = raised(run(builder.model, fleet({"known": columns})))
    assert 200 <= alarm.step < 210
    assert alarm.causes[0].signal == "c"
    assert alarm.causes[0].expected == pytest.approx(columns["c"][alarm.step] - 2, abs=0.6)


def test_a_damaged_profile_is_refused(model):
    for damaged in (
        changed(model, REGRESSION, terms=model.stages[REGRESSION].arrays["terms"] + 100),
        changed(model, CHARTS, limits=model.stages[CHARTS].arrays["limits"][:, :, 1:]),
        changed(model, POOLING, limits=model.stages[POOLING].arrays["limits"][:, 2:]),
        changed(model, CHECKS, {"template": 1}),
    ):
        with pytest.raises(ModelError):
            Pipeline(damaged)


def test_the_same_rows_give_the_same_profile_with_or_without_a_device_name(model):
    for named, nameless in zip(model.stages, train(recorded(pump(290))).stages[:-1], strict=True):
        np.testing.assert_equal(named.arrays, nameless.arrays)
