"""A machine that cycles wrongly, within its usual range."""

import re

import pytest

from support.machines import Watch, fridge_model, fridge_run
from tuyere_sim.machines.fridge import FridgeOptions


def watch(kind):
    return Watch(fridge_model(), fridge_run(2, f"1day..1.5days:{kind}"))


def test_healthy_cycling_is_quiet():
    weeks = Watch(fridge_model(), fridge_run(21))
    assert len(weeks.announced()) <= 3
    assert weeks.in_alarm() < 0.01


@pytest.mark.parametrize("kind", FridgeOptions.FAULTS)
def test_a_wrong_cycle_is_one_alarm_from_its_second_hour_until_it_is_mended(kind):
    faulty = watch(kind)
    assert faulty.in_alarm(until=1) == faulty.in_alarm(since=1.7) == 0
    assert faulty.in_alarm(1 + 2 / 24, 1.5) == 1
    assert len(faulty.announced(until=1.5)) == 1


@pytest.mark.parametrize(("kind", "longer"), [("short-cycles", False), ("weak-cooling", True)])
def test_the_message_compares_the_spell_with_the_usual_one(kind, longer):
    faulty = watch(kind)
    said = [change.message for change in faulty.replayed.changes if change.on and faulty.day_of(change) < 1.5]
    spells = re.findall(r"stays (?:high|low) (\d+) min at a time, usually (\d+) min", said[-1])
    assert spells
    for now, usual in spells:
        assert 14 <= int(usual) <= 32
        assert (int(now) > int(usual)) == longer


def test_a_wrong_cycle_that_was_accepted_leaves_no_alarm_or_drift_after_its_repair():
    mended = Watch(fridge_model(), fridge_run(10, "1day..7days:short-cycles"))
    assert mended.named("drift", 5.5, 7) == {"temperature"}
    assert mended.in_alarm(since=7.6) == 0
    assert mended.named("drift", since=7.6) == {""}
