"""Each fuzz target, without atheris: on its seeds, and on every input that once showed a fault."""

from importlib import import_module
from random import Random

import pytest
from fuzz import FINDINGS, TARGETS, models

from tuyere.stages import Stage

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_pass(name):
    target = import_module(f"fuzz.{name}")
    seeds = target.seeds()
    assert seeds
    for seed in seeds:
        target.check(seed)
    if hasattr(target, "mutate"):
        assert target.mutate(seeds[0], Random(0)) != seeds[0]


@pytest.mark.parametrize(
    "path", sorted(FINDINGS.glob("*/*")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_a_finding_stays_mended(path):
    import_module(f"fuzz.{path.parent.name}").check(path.read_bytes())


def test_models_that_no_longer_give_their_known_answers_are_still_run():
    assert all(map(models.check, models.seeds()))
    assert models.check(b'["anomaly", [["known", "outputs"], "fill", 0, 7]]')


def test_the_target_notices_a_stage_that_does_not_check_its_indices(monkeypatch):
    before_the_start = b'["others", [["stages", 4, "arrays", "windows"], "cell", 5, -1]]'
    assert not models.check(before_the_start)
    monkeypatch.setattr(Stage, "require", lambda *_: None)
    with pytest.raises(IndexError):
        models.check(before_the_start)
