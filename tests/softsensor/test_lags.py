"""The lags stage, against means taken directly."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tuyere import quality
from tuyere.engine.opening import answers
from tuyere.errors import ModelError
from tuyere.model import Input, Model, StageSpec, Timing


def lagged(windows, time, values):
    arrays, settings = {"windows": np.array(windows, np.int32)}, {"period": 1, "hold": 5}
    stage = StageSpec(kind="lags", reads=["inputs"], writes="lags", settings=settings, arrays=arrays)
    outputs = {str(j): f"lags[{j}]" for j in range(len(windows))}
    model = Model(task="test", inputs=[Input(name="x")], timing=Timing(), stages=[stage], outputs=outputs)
    return answers(model, "", np.asarray(time, float), np.asarray(values, float)[:, None].copy())


@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 99))
def test_a_window_is_the_mean_of_its_rows(interpreted, begins, length, seed):
    values = np.random.default_rng(seed).normal(size=60)
    found = lagged([[1, 0, begins, begins + length], [0, 0, 0, 0]], np.arange(60), values)
    expected = [values[row - begins - length + 1 : row - begins + 1].mean() for row in range(20, 60)]
    assert_allclose(found[20:, 1], expected)
    assert_allclose(found[:, 2], values)


def test_lags_are_in_seconds_however_often_rows_come():
    time = np.cumsum(np.random.default_rng(0).uniform(0.02, 0.2, 900))
    found = lagged([[1, 0, 10, 14], [4, 0, 5, 8]], time, time)[time > 40]
    assert_allclose(found[:, 1:], time[time > 40, None] - [12, 26], atol=0.3)


def test_without_a_past_the_present_stands_in_and_is_marked():
    found = lagged([[1, 0, 2, 3]], [0, 1, 2, 3, 4, 1000], [10, 11, 12, 13, 14, 50])
    assert list(found[:, 1]) == [10, 11, 12, 11, 12, 50]
    assert list(found[:, 0]) == [quality.PARTIAL] * 3 + [quality.GOOD] * 2 + [quality.PARTIAL]


@pytest.mark.parametrize("window", [[1, 1, 1, 2], [1, 0, 0, 2], [1, 0, 2, 2], [0, 0, 1, 2], [1, 0, 1, 10**6]])
def test_an_unsound_window_is_refused(window):
    with pytest.raises(ModelError):
        lagged([window], [0], [0])
