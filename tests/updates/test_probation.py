from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from support import wait_for
from support.models import START, echo_model
from tuyere.agent.plans import Plan
from tuyere.agent.updates.comparison import Comparison, Side
from tuyere.agent.updates.slot import MAX_STARTS
from tuyere.block import Block, Devices
from tuyere.engine.clocks import RECORDED
from tuyere.engine.monitor import Monitor
from tuyere.model import AlarmRule

pytestmark = pytest.mark.slow


def test_a_model_that_floods_is_rolled_back_for_good(site):
    site.run("push", site.model(10))
    site.feed(*[0, 20] * 15)
    assert "flooded" in site.wait(state="rolled-back")["reason"]
    site.agent.kill()
    site.start()
    assert not site.alarms_at(60) and site.report()["running"] == site.digest(site.first)


def test_an_upset_in_which_the_old_model_floods_too_is_not_held_against_the_new(site):
    site.run("push", new := site.model(50), "--probation", "2s")
    site.feed(*[0, 120] * 15)
    report = site.wait(state="running")
    assert report["running"] == site.digest(new) and report["difference"]["both"] == 15


def test_a_model_that_has_used_no_row_stays_on_probation(site):
    site.run("push", site.model(50, names="xy"), "--probation", "1s")
    assert "waits for the first reading" in site.run("fleet").out
    site.publish(1, 2, 3)
    wait_for(lambda: site.report()["difference"]["rows"])
    site.agent.stop()
    assert site.report()["state"] == "probation"


def test_crashes_in_probation_roll_back_but_clean_restarts_do_not(site):
    site.run("push", site.model(50))
    for stop in [site.agent.stop] * MAX_STARTS + [site.agent.kill] * MAX_STARTS:
        assert site.report()["state"] == "probation"
        stop()
        site.start()
    assert "stopped unexpectedly" in site.wait(state="rolled-back")["reason"]
    assert not site.alarms_at(60)


def test_a_model_that_replaces_one_on_probation_falls_back_to_the_proven_one(site):
    site.run("push", site.model(50))
    assert "still on probation" in site.run("push", site.model(40), "--shadow", fails=True).err
    site.run("push", site.model(10))
    site.feed(*[0, 20] * 15)
    assert site.wait(state="rolled-back")["running"] == site.digest(site.first)


@pytest.fixture
def comparison(request):
    devices, rows = Devices(), Counter()

    def side(limit, name="a"):
        model = echo_model(name, [AlarmRule(name="high", reads="inputs[0]", limit=limit)])
        return Side(Plan("m", "m", model, "", [name], [], []), Monitor(model, [name], devices, [], None))

    def feed(value, count):
        times = START + rows["fed"] + np.arange(count, dtype=float)
        rows["fed"] += count
        values = np.full((count, 2), [value, np.nan])
        block = Block(("a", "x"), np.full(count, devices.index("d"), np.int32), times, values)
        for each in (made.old, made.new):
            each.run(block, RECORDED, 0)
        made.tick(count, [])

    made = Comparison(side(100), side(50, getattr(request, "param", "a")))
    return SimpleNamespace(made=made, feed=feed)


@pytest.mark.parametrize("comparison", ["x"], indirect=True)
def test_a_model_whose_inputs_never_come_is_blind_once_it_has_had_time_and_rows(comparison):
    comparison.feed(1.0, 2)
    comparison.made.tick(600, [])
    assert not comparison.made.fault(ending=True)
    comparison.feed(1.0, 2)
    assert "inputs' names" in comparison.made.fault(ending=False)


def test_time_without_readings_is_no_probation(comparison):
    comparison.made.tick(3600, [])
    assert comparison.made.seconds == 0


@pytest.mark.parametrize(("value", "faulty"), [(60.0, True), (120.0, False), (0.0, False)])
def test_one_endless_alarm_that_the_old_model_does_not_share_is_a_fault(comparison, value, faulty):
    comparison.feed(value, 200)
    assert bool(comparison.made.fault(ending=False)) == faulty


def test_an_exception_ends_only_the_model_on_probation(comparison):
    comparison.made.new.monitor.pipeline.run = lambda *_: 1 / 0
    comparison.feed(1.0, 5)
    assert "ZeroDivisionError" in comparison.made.fault(ending=False) and comparison.made.old.usable == 5
