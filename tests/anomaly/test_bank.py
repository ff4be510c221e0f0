import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from support.anomaly import fleet, pump, recorded, run, train
from tuyere.engine import Pipeline
from tuyere.errors import ModelError
from tuyere.kernels import bank, tracks
from tuyere.stages.detector.bank import Layout, reference


@pytest.fixture(scope="module")
def model():
    return train(fleet({"known": pump(500)}))


def with_bank(model, **changes):
    return replace(model, stages=[replace(model.stages[0], **changes)])


def traced(model):
    return with_bank(model, settings=model.stages[0].settings | {"traced": True})


def troubled(seed):
    """A trained and a new device, with faults, gaps and wild readings."""
    recording, chance = (
        fleet({"known": pump(300, seed), "new": pump(300, seed + 1)}),
        np.random.default_rng(seed),
    )
    for _ in range(8):
        start, rows = chance.integers(600), chance.integers(1, 80)
        cells = recording.values[start : start + rows, chance.integers(4)]
        cells[:] = [cells + 3, np.nan, np.inf, 1e300, 20.0][chance.integers(5)]
    return recording.rows(chance.random(600) > 0.05)


def slow_checks(values, series):
    """One series' four checks, from their definitions."""
    trend, average, active = values[0], tracks.SLOW * values[0], 0.0
    for row in range(1, len(values)):
        value, now = values[row], np.median([values[row], values[row - 1], values[row - 2] if row > 1 else 0])
        reach = tracks.OUTLIER * series[tracks.NOISE]
        average += tracks.SLOW * (np.clip(value, now - reach, now + reach) - average)
        change = min(abs(value - values[row - 1]), reach) / series[tracks.NOISE]
        active += tracks.SLOW * (change - series[tracks.USUAL_ACTIVITY] - active)
        most = tracks.CEILING / series[[tracks.LASTING, tracks.ACTIVITY]]
        average, active = np.clip([average, active], -most, most)
        yield now, average, max(now - trend, tracks.SPIKE_WEIGHT * (value - now), key=abs), active
        trend += tracks.QUICK * (now - trend)


@given(st.integers(1, 1000), st.floats(-5, 5))
def test_checks_match_their_definitions(model, seed, shift):
    columns, layout = pump(40, seed), Layout(4)
    columns["b"][20:] += shift
    recording, checks = fleet({"known": columns}), reference(layout.checks)
    found = run(traced(model), recording, keep=[checks]).kept[checks].reshape(40, 8, tracks.CHECKS)
    signals, series, terms, weights = (
        model.stages[0].arrays[name][0] for name in ("signals", "series", "terms", "weights")
    )
    levels = (recording.values - signals[:, bank.CENTRE]) / signals[:, bank.SCALE]
    relations = levels - signals[:, bank.BIAS] - (levels[:, terms] * weights).sum(axis=2)
    for j, values in enumerate(np.hstack([levels, relations]).T):
        assert np.allclose(found[1:, j], list(slow_checks(values, series[j])))


@given(st.integers(1, 1000), st.sampled_from([7, 64, 100]))
def test_results_do_not_depend_on_blocks_or_tracing(model, seed, block_rows):
    whole, cut = run(model, troubled(seed)), run(traced(model), troubled(seed), block_rows=block_rows)
    assert np.array_equal(whole.outputs["score"], cut.outputs["score"], equal_nan=True)
    assert whole.changes == cut.changes
    assert np.array_equal(np.isfinite(whole.outputs["score"]), whole.quality < bank.WARMING_UP)


@pytest.mark.parametrize("form", [lambda model: model, traced])
def test_the_kernel_stays_within_its_arrays(model, form, request):
    compiled = run(form(model), troubled(3))
    request.getfixturevalue("interpreted")
    assert np.allclose(
        run(form(model), troubled(3)).outputs["score"], compiled.outputs["score"], equal_nan=True
    )


def test_a_damaged_profile_is_refused(model):
    arrays, settings = model.stages[0].arrays, model.stages[0].settings
    for damage in (
        {"arrays": arrays | {"terms": arrays["terms"] + 100}},
        {"arrays": arrays | {"series": arrays["series"][:, 1:]}},
        {"settings": settings | {"template": 1}},
        {"arrays": arrays | {"falls": arrays["falls"][:, 1:]}},
    ):
        with pytest.raises(ModelError):
            Pipeline(with_bank(model, **damage))


def test_the_same_rows_give_the_same_model(model):
    again = train(recorded(pump(500))).stages[0].arrays
    assert all(
        np.array_equal(again[name], each, equal_nan=True) for name, each in model.stages[0].arrays.items()
    )
