"""Baselines and standing alarms outlast the model that found them."""

import shutil
from datetime import UTC

import numpy as np
import pytest

from support.anomaly import changed, fleet, noise, pump, pumps_model, train
from support.stored import FOLDER
from tuyere.agent.running.baselines import live_baselines
from tuyere.agent.updates.slot import MAX_STARTS
from tuyere.engine import Pipeline
from tuyere_sim.motes import MoteOptions, simulate_motes

ONCE = ["active"]
MENDED = ["active", "cleared-unacknowledged"]


def first(method="auto"):
    return pumps_model("p0", "p1", method=method)


def second(method="auto"):
    return pumps_model("p0", "p1", "p2", seed=10, method=method)


def newcomer(rows, seed, **by):
    """It differs from the trained pumps, but not by enough to be reported."""
    return changed(changed(pump(rows, seed), a=2, b=-2), **by)


def push(site, model):
    site.push(model)


def flash(site, model):
    site.start(model)


def probation(site, model):
    site.push(model, probation=600)


def promoted_shadow(site, model):
    site.push(model, "shadow")
    site.push(model)


def push_and_kill(site, model):
    site.push(model)
    site.start()


def kills_in_probation(site, model):
    site.push(model, probation=600)
    for _ in range(MAX_STARTS):
        site.start()
    assert site.slot.entry.state == "rolled-back"


def rollback(site, model):
    site.push(model)
    site.roll_back()


SWAPS = pytest.mark.parametrize(
    "swap", [push, flash, probation, promoted_shadow, push_and_kill, kills_in_probation, rollback]
)


@SWAPS
@pytest.mark.parametrize("shift", [1.0, 8.0])
def test_a_live_baseline_and_its_alarm_outlast_a_change_of_model(site, swap, shift):
    site.start(first())
    site.send(new=newcomer(300, 20))
    site.send(new=newcomer(100, 21, c=shift))
    assert site.states() == ONCE
    swap(site, second())
    site.send(new=newcomer(400, 22, c=shift))
    assert site.states() == ONCE
    site.send(new=newcomer(300, 23))
    assert site.states() == MENDED
    assert not site.on()


@SWAPS
def test_a_sound_newcomer_is_watched_at_once_after_a_change_of_model(site, swap):
    site.start(first())
    site.send(new=newcomer(300, 20))
    swap(site, second())
    site.send(new=newcomer(100, 21))
    assert not site.heard
    site.send(new=newcomer(40, 22, c=2))
    assert site.states() == ONCE


@SWAPS
def test_an_alarm_that_only_the_slow_chart_sees_stands_while_the_charts_are_cold(site, swap):
    def lone(rows, seed, shift=0):
        return {"a": 10 + noise(rows, seed) + shift}

    def model(seed):
        recording = fleet({"p": lone(3000, seed)})
        return train(recording), recording

    site.start(model(0))
    site.send(p=lone(100, 2, 2.3))
    swap(site, model(1))
    site.send(p=lone(10, 3, 2.3), rows_a_tick=1)
    site.start()
    site.send(p=lone(100, 4, 2.3), rows_a_tick=3)
    assert site.states() == ONCE
    site.send(p=lone(40, 5))
    assert site.states() == MENDED


@pytest.mark.parametrize(("name", "reading"), [("stuck", 20.0), ("stale", np.nan)])
def test_a_sensors_alarm_stands_until_it_reads_again(site, name, reading):
    def broken(seed):
        return pump(200, seed) | {"b": np.full(200, reading)}

    site.start(first())
    site.send(p0=pump(20, 20))
    site.send(p0=broken(21))
    site.push(second())
    site.send(p0=broken(22), rows_a_tick=2)
    assert site.states(name) == ONCE
    site.send(p0=pump(10, 23))
    assert site.states(name) == MENDED


def test_a_restart_with_the_same_model_does_not_delay_the_clearing(site):
    site.start(first())
    site.send(p0=changed(pump(100, 20), c=3))
    site.start()
    site.send(p0=pump(30, 21))
    assert site.states() == MENDED


def test_training_wins_and_a_rollback_finds_the_live_baseline_again(site):
    site.start(first())
    site.send(p2=newcomer(300, 20))
    site.push(second())
    site.send(p2=changed(pump(100, 21), a=0.6))
    assert not site.heard
    site.roll_back()
    site.send(p2=newcomer(100, 22))
    assert not site.heard
    site.send(p2=newcomer(40, 23, c=2))
    assert site.states() == ONCE


def test_a_device_in_alarm_that_the_new_model_never_saw_keeps_its_trained_baseline(site):
    site.start(second())
    site.send(p2=changed(pump(100, 20), a=0.6, c=2))
    site.push(first())
    site.send(p2=changed(pump(400, 21), a=0.6, c=2))
    assert site.states() == ONCE
    site.send(p2=changed(pump(100, 22), a=0.6))
    assert site.states() == MENDED


@pytest.mark.parametrize("rows_since", [0, 300])
def test_a_rollback_does_not_bring_back_a_baseline_that_an_operator_gave_up(site, rows_since):
    site.start(first())
    site.send(new=newcomer(300, 20))
    site.push(second())
    site.command("rebaseline", device="new")
    site.send(new=newcomer(rows_since, 21, c=8))
    site.roll_back()
    site.send(new=newcomer(300, 22, c=8))
    assert not site.heard


def test_a_muted_model_has_the_baselines_too(site):
    site.start(first())
    site.send(new=newcomer(300, 20))
    site.push(second(), "shadow")
    site.start()
    site.send(new=newcomer(60, 21, c=3))
    assert site.slot.comparison.difference().both == 1
    site.command("rebaseline", device="new")
    site.send(new=newcomer(300, 22, c=3))
    site.send(new=newcomer(60, 23))
    assert site.slot.comparison.difference().both == 2


def restless(rows, seed):
    return changed(pump(rows, seed), a=6 * noise(rows, seed))


def test_entropy_knn_takes_over_mean_entropies(site):
    site.start(first("entropy-knn"))
    site.send(new=pump(400, 20))
    site.send(new={name: np.full(100, 10.0 * j) + 0.01 * noise(100) for j, name in enumerate("abcd", 1)})
    assert site.states() == ONCE
    site.push(second("entropy-knn"))
    site.send(new={name: np.full(400, 10.0 * j) + 0.01 * noise(400) for j, name in enumerate("abcd", 1)})
    assert site.states() == ONCE
    site.send(new=pump(300, 21))
    assert site.states() == MENDED


def test_a_model_that_must_warm_up_on_a_device_in_alarm_says_so(site):
    site.start(first())
    site.send(new=pump(300, 20))
    site.send(new=restless(60, 21))
    site.push(second("entropy-knn"))
    site.send(new=restless(400, 22))
    (alarm,) = site.on("suspect-baseline")
    assert "in alarm when a new model had to warm up" in alarm.message


def test_a_baseline_from_a_checkpoint_of_0_2_0_goes_to_the_next_model(site):
    def learnt():
        monitor = site.gateway.models["pumps"].monitor
        found = {
            name: live_baselines(monitor, device)[0].figures()[0] for name, device in monitor.index.items()
        }
        return {(name, signal): own[signal]["mean"] for name, own in found.items() for signal in own}

    site.start(FOLDER / "models/fleet.tuyere", "pumps")
    site.close()
    shutil.copytree(FOLDER / "agent/state", site.settings.state, dirs_exist_ok=True)
    site.start()
    before = learnt()
    assert before
    site.tick(5)
    site.start(pumps_model("x", "y"), "pumps")
    assert before == pytest.approx({key: learnt()[key] for key in before})


def test_a_forgotten_device_loses_its_baseline(site):
    site.start(first())
    site.send(new=newcomer(300, 20))
    site.command("forget", device="new")
    site.push(second())
    site.send(new=pump(400, 21))
    assert not site.heard


def test_newcomers_stay_quiet_under_a_model_that_expects_another_daily_cycle():
    motes = simulate_motes(MoteOptions(motes=40, duration=7 * 86_400, period=300, faults=0, seed=2)).recording
    old, new = (Pipeline(train(motes.rows(motes.device // 5 == n)), UTC) for n in (0, 1))
    later = motes.time > np.median(motes.time)

    def changes(pipeline, rows):
        part = motes.rows(rows & (motes.device >= 10))
        blocks = (slice(start, start + 500) for start in range(0, len(part), 500))
        return [
            it
            for at in blocks
            for it in pipeline.run(part.device[at], part.time[at], part.values[at]).changes
        ]

    def baseline(pipeline, device):
        states = pipeline.states(device)
        return states[0][0].baseline(motes.devices[device], states)

    for name in motes.devices:
        old.admit(name)
        new.admit(name)
    changes(old, ~later)
    for device in range(10, 40):
        baseline(new, device).adopt(*baseline(old, device).figures(), in_alarm=False)
    assert baseline(new, 39).rows_left() == np.inf
    assert not changes(new, later)


def test_a_model_without_history_keeps_baselines_and_holds_no_alarm(site):
    recording = fleet({"p0": pump(1000), "p1": pump(1000, 1)})
    site.start((train(recording, no_history=True), recording))
    site.send(new=newcomer(300, 20))
    site.send(new=newcomer(5, 21, c=8))
    site.start()
    site.send(new=newcomer(5, 22, c=8))
    assert site.states() == ONCE
    site.send(new=newcomer(2, 23))
    assert site.states() == MENDED
