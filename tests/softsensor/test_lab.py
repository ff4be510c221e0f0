"""Lab results correct a prediction. Here the prediction is simply the input, give or take 1."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tuyere.engine import Pipeline
from tuyere.model import Input, Model, Timing
from tuyere.stages.predictors.linear import linear_spec
from tuyere.stages.softsensor.lab import LabSettings, lab_spec
from tuyere_trainer.modelling.builder import ModelBuilder

HOUR = 3600


class Sensor:
    def __init__(self, sloped=False, **settings):
        usual = {"period": 1, "hold": 5, "reach": 24 * HOUR, "pace": HOUR, "limit": 2, "wildest": 500}
        given = LabSettings(**usual | settings)
        inputs = [Input(name="x"), Input(name="y", optional=True)]
        builder = ModelBuilder(Model(task="test", inputs=inputs, timing=Timing()))
        x, y = builder.input("x"), builder.input("y")
        estimate = builder.add(linear_spec(np.ones((3, 1)), [0, -1, 1]), x)
        reads = [estimate, *[x] * sloped, *[y] * (given.delay is not None)]
        builder.add(lab_spec(given), *reads, writes="corrected")
        self.pipeline = Pipeline(builder.model)
        self.pipeline.admit("")

    def run(self, time, x, y=np.nan):
        time, x, y = (np.array(each, float) for each in np.broadcast_arrays(np.atleast_1d(time), x, y))
        blocks = np.array_split(np.arange(len(time)), -(-len(time) // 500))
        results = [
            self.pipeline.run(np.zeros(len(b), np.int32), time[b], np.column_stack([x[b], y[b]]))
            for b in blocks
        ]
        return np.vstack([result.matrices["corrected"][:, :3] for result in results])

    def bias(self, time):
        return self.run(time, 0)[0, 0]

    def tell(self, time, value):
        return self.pipeline.tell(0, "lab", time, value)


def test_a_result_is_compared_with_the_prediction_of_hours_ago():
    sensor, time = Sensor(), np.arange(20 * HOUR)
    sensor.run(time, 20 * np.sin(time / 2000))
    for sampled in range(HOUR // 2, 20 * HOUR, HOUR):
        assert sensor.tell(sampled, 20 * np.sin(sampled / 2000) + 1.5)
    assert sensor.bias(20 * HOUR) == pytest.approx(1.5, abs=0.1)


def test_one_wild_result_does_no_harm_even_if_sent_twice_but_two_that_agree_are_believed(interpreted):
    sensor = Sensor()
    sensor.run(np.arange(50), 10)
    assert sensor.tell(10, 100)
    assert not sensor.tell(10, 100)
    assert abs(sensor.bias(50)) < 0.1
    sensor.tell(20, 10)
    sensor.tell(30, 30)
    assert abs(sensor.bias(51)) < 0.2
    sensor.tell(40, 30.5)
    assert sensor.bias(52) == pytest.approx(20, abs=0.3)


@pytest.mark.parametrize(
    ("time", "value"), [(-100, 1), (500, 1), (5000, 1), (5, -9999), (5, np.nan), (np.nan, 1), (-np.inf, 1)]
)
def test_a_result_with_no_prediction_or_no_sense_is_refused(time, value):
    sensor = Sensor()
    sensor.run([*range(10), *range(1000, 1010)], 0)
    assert not sensor.tell(time, value)
    assert sensor.bias(1010) == 0


@pytest.mark.parametrize("delay", [0, 1, 7, 600])
def test_a_value_in_the_rows_is_used_only_after_its_delay(interpreted, delay):
    truth = np.where(np.arange(delay + 30) == 20, 1.0, np.nan)
    value = Sensor(delay=delay, pace=1).run(np.arange(len(truth)), 0, truth)[:, 0]
    assert np.flatnonzero(value)[0] == 20 + max(delay, 1)


def test_more_results_than_the_queue_holds_still_correct():
    assert Sensor(delay=3000, pace=1).run(np.arange(9000), 0, 1)[-1, 0] == pytest.approx(1, abs=0.01)


def test_a_slope_is_learnt_and_the_interval_follows_the_errors():
    random = np.random.default_rng(0)
    x = random.normal(size=6000)
    truth = 1.5 * x + 0.1 * random.normal(size=6000)
    sensor = Sensor(True, delay=5, pace=1, drift=1e-4, slope_drift=1e-4)
    value, low, high = sensor.run(np.arange(6000), x, truth)[2000:].T
    assert np.std(value - truth[2000:]) < 0.11
    assert 0.88 < np.mean((low < truth[2000:]) & (truth[2000:] < high)) < 0.92
    _, low, high = sensor.run(np.arange(6000, 6100), 0)[-1]
    assert_allclose(high - low, 2)  # as wide again as without results


def test_a_checkpoint_keeps_the_bias_and_the_history():
    sensor, restarted = Sensor(), Sensor()
    sensor.run(np.arange(50), 10)
    sensor.tell(10, 11)
    restarted.pipeline.restore(0, sensor.pipeline.checkpoint(0))
    assert sensor.tell(20, 11)
    assert restarted.tell(20, 11)
    assert_array_equal(restarted.run(50, 0), sensor.run(50, 0))
