"""The simulated fuming furnace."""

from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tuyere.errors import TuyereError
from tuyere_sim.furnace import FAULTS, campaign, heats


def test_heats_last_about_two_hours_and_longer_with_more_cold_charge():
    logs = list(islice(heats(), 60))
    minutes = np.array([log.remaining[0] / 60 for log in logs])
    assert 115 < minutes.mean() < 135
    assert 8 < minutes.std() < 20
    assert 0.5 < np.corrcoef(minutes, [log.signals["cold_charge"].max() for log in logs])[0, 1] < 0.95


def test_a_heat_ends_when_its_zinc_is_fumed_off():
    log = campaign(5)
    assert np.abs(log.zinc[log.remaining == 0] - 2).max() < 0.3
    assert_array_equal(np.isnan(log.remaining), log.signals["running"] == 0)
    assert set(np.diff(log.time)) == {10}


def test_the_seed_decides_the_heats_and_the_period_hardly_matters():
    assert_array_equal(campaign(2, seed=3).signals["coal_feed"], campaign(2, seed=3).signals["coal_feed"])
    fine, coarse, other = (
        campaign(1, seed, period).remaining[0] for seed, period in ((3, 1), (3, 60), (4, 1))
    )
    assert coarse == pytest.approx(fine, rel=0.02)
    assert other != fine


def test_assays_come_late_and_near_the_truth():
    log = campaign(5)
    _, sampled, reported, zinc = np.array(log.assays).T
    assert (reported - sampled >= 900).all()
    assert 0 < np.abs(zinc / np.interp(sampled, log.time, log.zinc) - 1).max() < 0.15


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_shows_from_its_onset_and_leaves_other_heats_alone(fault):
    (sound, after_sound), (faulty, after) = (islice(heats(faults=faults), 2) for faults in ({}, {1: fault}))
    onset = np.argmax(faulty.fault == fault)
    assert_array_equal(faulty.zinc[:onset], sound.zinc[:onset])
    later = slice(onset + 100, onset + 130)
    signals = "outlet_temperature", "flame_brightness"
    assert max(abs(faulty.signals[s][later].mean() - sound.signals[s][later].mean()) for s in signals) > 8
    assert_array_equal(after.signals["flame_brightness"], after_sound.signals["flame_brightness"])


def test_an_unknown_fault_is_refused_with_the_choices():
    with pytest.raises(TuyereError, match="blocked-feeder"):
        heats(faults={1: "gremlins"})
