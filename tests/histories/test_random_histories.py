"""No real fault is met with silence, and no healthy device with an alarm."""

import pytest

from support.histories.inventing import invent
from support.histories.playing import play, train_detectors
from support.histories.verdict import judge

QUICK = range(16)
LONGER = range(16, 80)


@pytest.fixture(scope="module")
def detectors(tmp_path_factory):
    return train_detectors(tmp_path_factory.mktemp("detectors"))


@pytest.mark.parametrize("seed", [*QUICK, *(pytest.param(it, marks=pytest.mark.slow) for it in LONGER)])
def test_every_fault_is_announced_in_time_and_nothing_else_is(seed, tmp_path, detectors):
    history = invent(seed)
    demanded, failures = judge(history, play(history, tmp_path, detectors))
    assert demanded
    assert not failures, f"`python -m support.histories {seed}`, in tests/, shrinks it and tells its story"
