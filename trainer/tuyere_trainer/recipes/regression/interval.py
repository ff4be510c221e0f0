"""A 90% interval, by conformal prediction from the errors on held-back rows.

Rows are sorted by their prediction, or by another column, and cut into parts. Each part's error quantiles set
how far the interval reaches at a knot there. Then all of it is stretched until it holds enough of the rows.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from tuyere.block import Floats, RowNumbers
from tuyere.model import StageSpec
from tuyere.stages.predictors.interval import IntervalSettings, interval_spec
from tuyere_trainer.recipes.regression.problem import Problem

COVERAGE = 0.9
MOST_KNOTS = 6
MOST_BATCH_KNOTS = 16  # errors change far more along a batch
ROWS_A_KNOT = 200
RANGE_MARGIN = 0.05  # of the training range: new data often passes the old extremes by a little


class Interval(NamedTuple):
    """How far it reaches from the prediction, at each knot. Between knots, it is interpolated."""

    knots: Floats
    below: Floats
    above: Floats

    def reach(self, by: Floats) -> tuple[Floats, Floats]:
        return np.interp(by, self.knots, self.below), np.interp(by, self.knots, self.above)

    def stretch_needed(self, errors: Floats, by: Floats) -> Floats:
        """At most 1 where the interval holds the truth, which lies `errors` above the prediction."""
        return np.abs(errors) / np.where(errors < 0, *self.reach(by))

    def spec(self, settings: IntervalSettings, watched: Collection[Floats] = ()) -> StageSpec:
        """`watched` has the training rows of the last columns read. A row beyond their range is marked so."""
        least = np.concatenate([[], *(np.fmin.reduce(seen, initial=np.inf) for seen in watched)])
        most = np.concatenate([[], *(np.fmax.reduce(seen, initial=-np.inf) for seen in watched)])
        margin = RANGE_MARGIN * np.maximum(most - least, 0)
        return interval_spec(settings, *self, least - margin, most + margin)


def calibrate(
    problem: Problem, predicted: Floats, rows: RowNumbers | None = None, by: Floats | None = None
) -> Interval:
    """From held-back predictions, of the rows given or else all that the folds test.

    `by` is finite, and has for each row what the width is to follow in place of the prediction.
    """
    rows = problem.tested if rows is None else rows
    truth = problem.target[rows]
    errors = truth - predicted[rows]
    weights = problem.weights_of(rows)
    along = (predicted if by is None else by)[rows]

    def quantile(values: Floats, level: float, part: RowNumbers | slice = slice(None)) -> float:
        return float(np.quantile(values[part], level, weights=weights[part], method="inverted_cdf"))

    tail = (1 - COVERAGE) / 2
    most = MOST_KNOTS if problem.groups is None else MOST_BATCH_KNOTS
    parts = np.array_split(np.argsort(along), np.clip(len(rows) // ROWS_A_KNOT, 1, most))
    knots, first = np.unique([np.median(along[part]) for part in parts], return_index=True)
    reach = np.array([[-quantile(errors, tail, part), quantile(errors, 1 - tail, part)] for part in parts])
    # Which way the held-back rows erred says little about later ones, so each side is half the other's.
    reach = (np.maximum(reach[first], 0) + np.abs(reach[first]).mean(axis=1, keepdims=True)) / 2
    reach = np.maximum(reach, max(1e-3 * reach.max(), 1e-12 * np.abs(truth).max(), 1e-300))
    needed = Interval(knots, *reach.T).stretch_needed(errors, along)
    # The next batch is as likely as any of these to be the worst, so few of them ask for more (conformal).
    evidence = len(rows if problem.groups is None else np.unique(problem.groups[rows]))
    stretch = max(quantile(needed, min(1, COVERAGE * (1 + 1 / evidence))), 1e-3)
    if problem.drifts:
        periods = [np.flatnonzero(np.isin(rows, fold.test)) for fold in problem.folds]
        stretches = [quantile(needed, COVERAGE, period) for period in periods if len(period)]
        stretch = max(stretch, float(np.quantile(stretches, 0.75)))
    return Interval(knots, stretch * reach[:, 0], stretch * reach[:, 1])


def held_out_coverage(problem: Problem, predicted: Floats, by: Floats | None = None) -> float | None:
    """The share of each fold's rows that lie in an interval calibrated on the other folds."""
    if len(problem.folds) < 2:
        return None
    by = predicted if by is None else by
    held = []
    for _, test in problem.folds:
        interval = calibrate(problem, predicted, np.setdiff1d(problem.tested, test), by)
        held.append(interval.stretch_needed(problem.target[test] - predicted[test], by[test]) <= 1)
    return float(np.average(np.concatenate(held), weights=problem.weights_of(problem.tested)))
