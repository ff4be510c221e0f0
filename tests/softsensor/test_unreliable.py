"""Outcomes that contradict a model raise an alarm, and mark its estimates, until they agree again."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from tuyere import quality
from tuyere.agent.gateway import Gateway
from tuyere.agent.plans import plans_of
from tuyere.agent.services.commands import LabResult
from tuyere.agent.settings.loader import check_settings
from tuyere.agent.unreliable import with_unreliable_alarm
from tuyere.delivery import Delivery, DeviceRecord
from tuyere.engine import Pipeline, load_model
from tuyere.engine.clocks import Clocks
from tuyere.engine.opening import answers, prove
from tuyere.model import Input, KnownAnswers, Model, Timing
from tuyere.stages.batch.adaptive_interval import AdaptiveSettings, adaptive_interval_spec
from tuyere.stages.batch.clock import BatchSettings, clock_spec
from tuyere.stages.predictors.linear import linear_spec
from tuyere.stages.softsensor.lab import LabSettings, lab_spec
from tuyere_trainer.modelling.builder import ModelBuilder

STORED = Path(__file__).parents[1] / "stored"
HOUR = 3600.0


class Watched:
    def __init__(self, model):
        self.pipeline = Pipeline(with_unreliable_alarm(model))
        self.pipeline.admit("")
        self.time = 0.0
        self.changes = []

    def step(self, *values):
        self.time += HOUR
        result = self.pipeline.run(np.zeros(1, np.int32), np.array([self.time]), np.array([values], float))
        self.changes += result.changes
        self.quality = quality.NAMES[result.steps.quality[0]]

    @property
    def alarms(self):
        return [change.on for change in self.changes]


class Sensor(Watched):
    """It predicts 0, with a usual error of 1. Results are told, or with a delay come in the rows."""

    def __init__(self, delay=None):
        self.delay = delay
        inputs = [Input(name="x", hold=HOUR), Input(name="y", optional=True)]
        builder = ModelBuilder(Model(task="softsensor", inputs=inputs, timing=Timing()))
        estimate = builder.add(linear_spec(np.ones((3, 1)), [0, -1.7, 1.7]), builder.input("x"))
        times = {"delay": delay, "period": HOUR, "hold": HOUR, "reach": 24 * HOUR, "pace": HOUR}
        reads = [estimate] if delay is None else [estimate, builder.input("y")]
        builder.add(lab_spec(LabSettings(**times, limit=3, wildest=100)), *reads, writes="corrected")
        self.model = builder.model
        super().__init__(self.model)
        self.random = np.random.default_rng(0)

    def assay(self, count, offset=0, noise=1):
        for result in offset + noise * self.random.normal(size=count):
            self.step(0, result)
            if self.delay is None:
                self.pipeline.tell(0, "lab", self.time, result)


DELAYS = pytest.mark.parametrize("delay", [None, HOUR])


@DELAYS
def test_sound_results_and_a_few_wild_ones_raise_nothing(delay):
    sensor = Sensor(delay)
    for wild in (50, -9999, -30, 9999):
        sensor.assay(300)
        sensor.assay(1, offset=wild)
    assert (sensor.alarms, sensor.quality) == ([], "good")


@DELAYS
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"noise": 8}, "Check the lab's results"),
        ({"offset": -20}, "moved the estimate by -"),
        ({"offset": 5000}, "the last 8 lab results were refused"),
    ],
)
def test_wrong_results_raise_one_alarm_that_clears_when_they_mend(delay, fault, words):
    sensor = Sensor(delay)
    sensor.assay(20)
    sensor.assay(30, **fault)
    assert sensor.alarms[-1]
    sensor.changes = sensor.changes[-1:]
    sensor.assay(200, **fault)
    assert (sensor.alarms, sensor.quality) == ([True], "unreliable")
    assert words in sensor.changes[0].message
    sensor.assay(25 if delay is None else 300)
    assert (sensor.alarms, sensor.quality) == ([True, False], "good")
    sensor.assay(1, offset=50)
    sensor.assay(3)
    assert sensor.alarms == [True, False]


def test_the_alarm_stands_over_a_row_without_a_value_which_keeps_its_own_quality():
    sensor = Sensor()
    sensor.assay(5, offset=20)
    for _ in range(10):
        sensor.step(np.inf, np.nan)
    assert (sensor.alarms, sensor.quality) == ([True], "missing")


def test_a_model_of_0_2_0_gets_the_alarm_and_its_checkpoint_keeps_the_doubt():
    model = load_model(STORED / "0.2.0/models/zinc.tuyere")
    known = model.known
    row = known.values[np.flatnonzero(np.isfinite(known.outputs[:, 1]))[-1]]
    sensor, restarted = Watched(model), Watched(model)
    random = np.random.default_rng(0)
    for _ in range(40):
        sensor.step(*row)
        sensor.pipeline.tell(0, "lab", sensor.time, random.uniform(0, 30))
    assert sensor.alarms[-1]
    restarted.pipeline.restore(0, sensor.pipeline.checkpoint(0))
    restarted.time = sensor.time
    restarted.step(*row)
    assert (restarted.alarms, restarted.quality) == ([True], "unreliable")


def test_an_end_point_whose_batches_keep_missing_its_interval_is_unreliable():
    inputs = [Input(name=name, hold=HOUR) for name in ("start", "level")]
    builder = ModelBuilder(Model(task="endpoint", inputs=inputs, timing=Timing()))
    level = builder.input("level")
    batch = builder.add(clock_spec(BatchSettings(start=True), 1), level, builder.input("start"))
    estimate = builder.add(linear_spec(np.zeros((3, 1)), [0, -1, 1]), level)
    settings = AdaptiveSettings(time_left=False, stride=HOUR, shortest=0)
    builder.add(adaptive_interval_spec(settings), batch["clock"], estimate, level, writes="widened")
    furnace = Watched(builder.model)

    def batches(*outcomes):
        for outcome in outcomes:
            for values in [(1, 0), (0, 0), (0, outcome)]:
                furnace.step(*values)

    batches(*[0] * 5, 20, 20, *[0] * 20)
    assert (furnace.alarms, furnace.quality) == ([], "good")
    batches(*[20] * 5)
    assert (furnace.alarms, furnace.quality) == ([True], "unreliable")
    assert "5.812 times as wide" in furnace.changes[0].message
    batches(*[0] * 20)
    assert (furnace.alarms, furnace.quality) == ([True, False], "good")


def test_known_answers_from_before_there_was_this_quality_are_still_met():
    model = Sensor(delay=HOUR).model
    model.outputs = {"value": "corrected[0]"}
    time, values = HOUR * np.arange(20), np.tile([0.0, 20.0], (20, 1))
    outputs = answers(model, "", time, values)
    assert outputs[-1, 0] == quality.UNRELIABLE
    outputs[:, 0] = quality.GOOD
    model.known = KnownAnswers(device="", time=time, values=values, outputs=outputs)
    prove(model)


def test_a_gateway_raises_it_for_a_model_of_0_2_0_and_clears_it_after_a_restart(tmp_path):
    path = STORED / "0.2.0/models/zinc.tuyere"
    model = load_model(path)
    row = model.known.values[np.flatnonzero(np.isfinite(model.known.outputs[:, 1]))[-1]]
    fields = {signal.name: value for signal, value in zip(model.inputs, row.tolist(), strict=True)}
    tables = {"sources": {"s": {"type": "serial", "port": "loop://"}}, "models": {"m": {"file": str(path)}}}
    settings = check_settings(tables, tmp_path)

    def assay(gateway, hours, result):
        for now in 1.7e9 + HOUR * np.array(hours):
            delivery = Delivery(records=[DeviceRecord("furnace", now, fields)])
            gateway.feeds.take("s", delivery, Clocks(now, now))
            LabResult(device="furnace", time=float(now), value=result).carry_out(gateway, now)
        gateway.database.commit()
        alarms = [key.name for key, alarm in gateway.book.standing.items() if alarm.on]
        return alarms, gateway.models["m"].latest["furnace"].quality == "unreliable"

    sound = float(model.known.outputs[np.isfinite(model.known.outputs[:, 1]), 1][-1])
    with closing(Gateway(settings, plans_of(settings))) as gateway:
        assert assay(gateway, range(5), sound) == ([], False)
        assert assay(gateway, range(5, 10), sound + 20) == (["unreliable"], True)
    with closing(Gateway(settings, plans_of(settings))) as gateway:
        assert assay(gateway, [10], sound) == (["unreliable"], True)
        assert assay(gateway, range(11, 20), sound) == ([], False)
