from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.modelling.search import Trial, best, cross_validate
from tuyere_trainer.modelling.splits import Split, block_slices, forward_folds

KEYS = st.lists(st.integers(0, 6), min_size=1, max_size=60).map(np.array)


@given(st.lists(st.tuples(st.integers(-2, 3), st.booleans()), max_size=30))
def test_groups_agree_with_a_plain_loop(rows):
    key, chosen = np.array([key for key, _ in rows], int), np.array([mark for _, mark in rows], bool)
    members = {k: np.flatnonzero(chosen & (key == k)).tolist() for k in sorted(set(key[chosen]))}
    groups = Groups(key, chosen)
    assert {k: own.tolist() for k, own in groups.members().items()} == members
    assert groups.rank.tolist() == [n for own in members.values() for n in range(len(own))]
    pairs = [pair for own in members.values() for pair in pairwise(own)]
    assert list(zip(*groups.pairs(), strict=True)) == pairs
    assert groups.differences(np.arange(len(key)) ** 2).tolist() == [b * b - a * a for a, b in pairs]
    for row, found in enumerate(Groups(key).last_marked(chosen)):
        so_far = np.flatnonzero(key[: row + 1] == key[row])
        assert found == max([so_far[0], *so_far[chosen[so_far]]])


@given(KEYS, st.booleans())
def test_every_row_is_tested_once_and_never_by_a_fold_that_learnt_from_it(key, round_down):
    for split in Split.within(key), Split.between(key):
        for folds in split.folds(3, round_down=round_down), split.interleaved(3, 7):
            assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(len(key)))
            assert all(sorted([*train, *test]) == list(range(len(key))) for train, test in folds)


@given(KEYS)
def test_a_split_between_groups_keeps_each_whole(key):
    assert all(not set(key[train]) & set(key[test]) for train, test in Split.between(key).folds())


def test_a_gap_parts_the_rows_learnt_from_and_those_tested():
    folds = Split.within(np.zeros(10, int)).folds(3, gap=2, round_down=True)
    assert (folds[1].train.tolist(), folds[1].test.tolist()) == ([0, 8, 9], [3, 4, 5])
    assert [fold.test.tolist() for fold in folds] == [list(range(10))[block] for block in block_slices(10, 3)]


def test_the_last_share_is_of_each_groups_counted_rows():
    device, counted = np.array([0, 1, 0, 1, 0, 0, 0, 0]), np.arange(8) < 6
    assert np.flatnonzero(Split.within(device, counted).last(0.5)).tolist() == [3, 4, 5, 6, 7]


def test_forward_folds_never_learn_from_the_future():
    time = np.random.default_rng(0).permutation(100)
    folds = forward_folds(time)
    assert [len(fold.train) for fold in folds] == [40, 55, 70, 85]
    assert all(time[train].max() < time[test].min() for train, test in folds)


def test_cross_validation_averages_a_folds_jobs_and_leaves_untested_rows_blank():
    folds = forward_folds(np.arange(3.0))
    plans = [[[(1, 1.0)], [(1, 2.0)]], [[(1, 10.0), (1, 20.0)], [(1, 11.0), (1, 21.0)]]]
    found = cross_validate(np.full, plans, folds, rows=3)
    np.testing.assert_equal(found, [[np.nan, 1, 2], [np.nan, 15, 16]])


@pytest.mark.parametrize(("tolerance", "chosen"), [(0, "c"), (0.2, "b")])
def test_the_first_candidate_that_is_good_enough_is_chosen(tolerance, chosen):
    trials = map(Trial, "abcd", [np.nan, 1.1, 1.0, 1.0])
    assert best(trials, tolerance).candidate == chosen
