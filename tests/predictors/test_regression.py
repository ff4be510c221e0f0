"""Searching, averaging and intervals, as every recipe that predicts a number uses them."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tuyere import quality
from tuyere.engine.opening import answers
from tuyere.model import Input, Model, Timing
from tuyere.stages import Columns
from tuyere.stages.predictors.interval import IntervalSettings
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.modelling.splits import Fold, Split, forward_folds
from tuyere_trainer.recipes.regression.ensemble import (
    Ensemble,
    add_ensemble,
    boosted,
    forest,
    linear,
    network,
    select_ensemble,
)
from tuyere_trainer.recipes.regression.evaluation import held_out_parts, summarise_held_out
from tuyere_trainer.recipes.regression.interval import calibrate
from tuyere_trainer.recipes.regression.problem import Problem
from tuyere_trainer.recipes.regression.screening import screen_features

INPUT = Columns.of_matrix("inputs", 1)


@pytest.fixture
def builder():
    return ModelBuilder(Model(task="test", inputs=[Input(name="x")], timing=Timing(events=True)))


def outputs(builder, columns, rows):
    builder.set_outputs(**{str(j): columns[j] for j in range(columns.count)})
    return answers(builder.model, "", np.zeros(len(rows)), rows)


def uneven_noise(seed, count):
    random = np.random.default_rng(seed)
    rows = random.uniform(1, 10, (count, 1))
    return rows, rows[:, 0] * (5 + random.normal(size=count) / 4)


def test_folds_keep_groups_whole_and_the_future_out():
    group = np.array([7, 7, 3, 9, 3, 1, 1, 9])
    for train, test in Split.between(group).folds(3):
        assert not set(group[train]) & set(group[test])
    time = np.random.default_rng(0).permutation(50).astype(float)
    assert all(time[train].max() < time[test].min() for train, test in forward_folds(time))


@pytest.mark.parametrize("rooted", [False, True])
def test_the_stages_give_what_the_search_measured(builder, rooted):
    rows, target = uneven_noise(0, 200)
    everything = np.arange(200)
    problem = Problem({INPUT: rows}, target, [Fold(everything, everything)])
    candidates = [
        replace(forest(n_estimators=3), on_linear_residuals=True, sqrt_target=rooted),
        replace(network(copies=2, max_iter=3), sqrt_target=rooted),
        boosted(max_iter=3),
    ]
    found = replace(
        select_ensemble(problem, candidates), weights={"forest": 0.5, "network": 0.3, "boosted trees": 0.2}
    )
    assert_allclose(outputs(builder, add_ensemble(builder, found), rows)[:, 1], found.predicted, rtol=1e-6)


def test_each_fold_screens_many_signals_without_its_own_rows():
    """One signal matters only in the rows that are held back."""
    rows, late = np.random.default_rng(0).normal(size=(600, 200)), np.arange(600) >= 300
    folds = [Fold(np.flatnonzero(~late), np.flatnonzero(late))]
    target = np.abs(rows[:, 7]) + 9 * late * rows[:, 150]
    problem, reads = screen_features(Problem({Columns.of_matrix("inputs", 200): rows}, target, folds))
    assert (len(reads), str(reads[0])) == (32, "inputs[150]")
    assert_allclose(problem.fold_features[0][reads[0]][:, 0], rows[:, 7])


def test_the_average_leaves_out_a_bad_candidate():
    rows, target = uneven_noise(0, 200)
    problem = Problem({INPUT: rows}, target, forward_folds(np.arange(200.0)))
    assert select_ensemble(problem, [linear("numb", alpha=1e9), linear()]).weights == {"linear": 1}


def test_the_interval_holds_nine_in_ten_where_errors_are_small_and_where_they_are_large(builder):
    rows, target = uneven_noise(0, 3000)
    problem = Problem({INPUT: rows}, target, forward_folds(np.arange(3000.0)))
    found = select_ensemble(problem, [linear()])
    predicted = add_ensemble(builder, found)
    interval = calibrate(problem, found.predicted).spec(IntervalSettings(), [rows])
    estimate = builder.add(interval, predicted, INPUT)
    new, truth = uneven_noise(1, 1000)
    _, _, low, high = outputs(builder, estimate, new).T
    for part in (new[:, 0] < 4, new[:, 0] > 7):
        assert 0.85 < ((low < truth) & (truth < high))[part].mean() < 0.95
    marks, value, *_ = outputs(builder, estimate, np.array([[5.0], [12], [np.nan]])).T
    assert list(marks) == [quality.GOOD, quality.OUTSIDE_TRAINING_RANGE, quality.MISSING]
    assert_allclose(value, [25, 60, np.nan], rtol=0.02)


@pytest.mark.parametrize(
    ("gain", "scatter", "words"),
    [(0.5, 0, "beats"), (0.02, 0, "less than 5%"), (0.3, 0.6, "may well be chance"), (-0.1, 0, "no better")],
)
def test_the_verdict_says_how_the_model_stands_to_the_naive_rule(gain, scatter, words):
    problem = Problem({}, np.zeros(20), Split.between(np.arange(20)).folds(), groups=np.arange(20))
    found = Ensemble(problem, [], {"it": 1 - gain + scatter * (-1) ** np.arange(20)}, {"it": 1})
    assert (
        words in held_out_parts(summarise_held_out(found, found.predicted, {"rule": np.ones(20)}, ""))[0].text
    )
