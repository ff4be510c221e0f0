"""The simulated fuming furnace."""

import numpy as np
import polars as pl
import pytest

from tuyere.errors import TuyereError
from tuyere_sim.furnace import FAULTS, FurnaceOptions, campaign


def heats(count, **options):
    return campaign(FurnaceOptions(heats=count, **options))


def test_heats_last_about_two_hours_and_longer_with_more_cold_charge():
    each = heats(60).group_by("heat").agg(pl.max("remaining", "cold_charge"))
    minutes = each["remaining"] / 60
    assert 115 < minutes.mean() < 135
    assert 8 < minutes.std() < 20
    assert 0.5 < np.corrcoef(minutes, each["cold_charge"])[0, 1] < 0.95


def test_a_heat_ends_when_its_zinc_is_fumed_off():
    log = heats(5)
    assert (log.filter(remaining=0)["zinc"] - 2).abs().max() < 0.3
    assert (log["remaining"].is_null() == (log["running"] == 0)).all()
    assert set(np.diff(log["time"])) == {10}


def test_the_seed_decides_the_heats_and_the_period_hardly_matters():
    assert heats(2, seed=3).equals(heats(2, seed=3))
    fine, coarse, other = (
        heats(1, seed=seed, period=period)["remaining"][0] for seed, period in ((3, 1), (3, 60), (4, 1))
    )
    assert coarse == pytest.approx(fine, rel=0.02)
    assert other != fine


def test_assays_come_late_and_near_the_truth():
    sampled = heats(5).drop_nulls("assay")
    assert (sampled["reported"] - sampled["time"] >= 900).all()
    assert 0 < (sampled["assay"] / sampled["zinc"] - 1).abs().max() < 0.15


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_shows_from_its_onset_and_leaves_other_heats_alone(fault):
    sound, after_sound = heats(2).partition_by("heat")
    faulty, after = heats(2, fault=(f"1:{fault}",)).partition_by("heat")
    onset = faulty["fault"].index_of(fault)
    assert faulty["zinc"][:onset].equals(sound["zinc"][:onset])
    later = slice(onset + 100, onset + 130)
    signals = "outlet_temperature", "flame_brightness"
    assert max(abs(faulty[s][later].mean() - sound[s][later].mean()) for s in signals) > 8
    assert after["flame_brightness"].equals(after_sound["flame_brightness"])


def test_an_unknown_fault_is_refused_with_the_choices():
    with pytest.raises(TuyereError, match="blocked-feeder"):
        heats(1, fault=("1:gremlins",))
