"""After a hold-up of the agent's own, the reading that ends a delay may still be on its way in."""

import pytest

from support.simulation import Simulation

HOT = '[alarms.hot]\nsignal = "temp"\nabove = 85\non_delay = 10\n'


@pytest.fixture
def plant(tmp_path):
    """Eight seconds into the delay."""
    with Simulation(tmp_path, HOT) as simulation:
        simulation.send("tank", temp=90, time=simulation.now)
        simulation.wait(8)
        yield simulation


def tick_after(plant, seconds):
    plant.clock.now += seconds
    plant.wait()


def is_hot(plant):
    return any(key.name == "hot" for key in plant.gateway.book.standing)


def test_a_reading_that_comes_just_after_a_hold_up_still_ends_the_delay(plant):
    cooled = plant.now + 1
    tick_after(plant, 4)
    plant.send("tank", temp=70, time=cooled)
    plant.wait(5)
    assert not plant.raised


@pytest.mark.parametrize("next_tick", [1.01, 4], ids=["on time", "held up again"])
def test_a_hold_up_puts_a_delay_off_by_one_tick_only(plant, next_tick):
    tick_after(plant, 4)
    assert not is_hot(plant)
    tick_after(plant, next_tick)
    assert is_hot(plant)


def test_a_tick_that_is_a_little_late_is_no_hold_up(plant):
    plant.wait(1.1)
    assert not is_hot(plant)
    tick_after(plant, 1.2)
    assert is_hot(plant)
