"""Finds how long ago each signal had its effect on the target.

A lag is the mean of a signal over a window of its past. The pool holds windows that widen with their age, and
for each signal one narrow window at its likeliest dead time. Forward selection then picks among them, by the
cross-validated error of a ridge regression.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tuyere.block import Floats, Indices, RowNumbers
from tuyere.stages.softsensor.lags import Lag, lags_spec
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.recipes.preparing import Prepared
from tuyere_trainer.recipes.regression.problem import Problem
from tuyere_trainer.recipes.regression.screening import correlations, standardised
from tuyere_trainer.recipes.softsensor.samples import hold_of, period_of
from tuyere_trainer.replaying import replay
from tuyere_trainer.tables import Recording

EDGES = 1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 36, 48, 64  # of windows, in cells
CELLS = 1, 16, 256  # periods in a cell: coarser grids reach further back
LONGEST_SHARE = 0.05  # of a device's rows; a longer lag cannot be told from a trend
MOST_SIGNALS = 24
MOST_WINDOWS = 24
BLOCKS = 5
RIDGE = 0.01
LEAST_GAIN = 0.005  # the share of the error that one more window must remove
ROOM = 2**24  # numbers in memory at once


@dataclass(frozen=True)
class Pool:
    """Windows that might matter, with their values at the rows that have a target."""

    windows: list[Lag]
    values: Floats
    density: float  # such rows to a period

    def of(self, windows: Sequence[Lag]) -> Floats:
        return self.values[:, [self.windows.index(window) for window in windows]]

    def choose(self, target: Floats, rows: RowNumbers) -> list[Lag]:
        """Among the windows of the signals that are most correlated with the target on these rows."""
        signal = np.array([window.signal for window in self.windows])
        ranked = signal[np.argsort(-correlations(self.values[rows], target[rows]), kind="stable")]
        kept = np.flatnonzero(np.isin(signal, list(dict.fromkeys(ranked.tolist()))[:MOST_SIGNALS]))
        narrowed = Pool([self.windows[j] for j in kept], self.values[np.ix_(rows, kept)], self.density)
        return narrowed.select_forwards(target[rows])

    def select_forwards(self, target: Floats) -> list[Lag]:
        """Adds one window at a time: that which most helps a linear model on left-out blocks of rows."""
        table = np.column_stack([standardised(self.values), np.ones(len(target)), target - target.mean()])
        # Every fit and its error follow from these sums of products: of each block, and of the rest.
        held = np.array([block.T @ block for block in np.array_split(table, BLOCKS)])
        rest = held.sum(axis=0) - held + RIDGE * len(target) * np.eye(table.shape[1])
        chosen = [len(self.windows)]  # the column of ones
        least_error = np.inf
        # The best of many useless windows gains by luck, the more so if it is long, and so has few values.
        widths = np.array([w.cell * (w.ends - w.begins) if w.cell > 1 else 1 for w in self.windows])
        independent = len(target) / np.maximum(widths * self.density, 1)
        hurdle = (1 + np.maximum(LEAST_GAIN, np.log(len(self.windows)) / independent)) ** 2
        while len(chosen) <= min(MOST_WINDOWS, len(self.windows)):
            trials = np.array([[*chosen, j] for j in range(len(self.windows)) if j not in chosen])
            square = np.s_[:, trials[:, :, None], trials[:, None, :]]
            weights = np.linalg.solve(rest[square], rest[:, trials, -1:])
            errors = (weights * (held[square] @ weights - 2 * held[:, trials, -1:])).sum(axis=(0, 2, 3))
            errors += held[:, -1, -1].sum()
            charged = errors * hurdle[trials[:, -1]]
            if charged.min() >= least_error:
                break
            chosen = list(trials[charged.argmin()])
            least_error = errors[charged.argmin()]
        return sorted({self.windows[j] for j in chosen[1:]})


def pool_windows(
    prepared: Prepared, recording: Recording, signals: Floats, rows: RowNumbers, problem: Problem
) -> Pool:
    """`signals` has all the recording's rows, and `rows` are the problem's among them.

    If there is no room for all signals, those most correlated with the target before the first fold are kept.
    """
    untested = problem.folds[0].train
    target = problem.target[untested]
    period = period_of(prepared.model)
    span = 1 + np.ptp(recording.time) / period
    longest = max(LONGEST_SHARE * min(span, np.bincount(recording.device).max()), 8)
    spans = [(0, 0, 0)] + [
        (cell, begins, ends)
        for cell in CELLS
        for begins, ends in pairwise(EDGES)
        if cell * ends <= longest and (cell == 1 or begins >= 4)
    ]
    sharp = _dead_times(recording.device, signals, rows[untested], target, longest)
    only = np.isin(np.arange(len(recording)), rows)
    count = len(prepared.names)
    cells = max(len(rows) * len(spans), len(recording.devices) * len(CELLS) * EDGES[-1])  # for one signal
    best: list[tuple[float, list[Lag], Floats]] = []
    at_once = max(1, ROOM // cells)
    for first in range(0, count, at_once):
        some = range(first, min(first + at_once, count))
        windows = [[sharp[j], *(Lag(cell, j, begins, ends) for cell, begins, ends in spans)] for j in some]
        builder = prepared.builder.branch()
        spec = lags_spec([window for own in windows for window in own], period, hold_of(builder.model))
        lags = builder.add(spec, prepared.signals)
        kept = replay(builder.model, recording, [lags], only=only).kept[lags]
        for own, values in zip(windows, np.hsplit(kept, len(some)), strict=True):
            best.append((float(correlations(values[untested], target).max()), own, values.copy()))
        best = sorted(best, key=lambda entry: -entry[0])[: max(MOST_SIGNALS, at_once)]
    pooled = [window for _, own, _ in best for window in own]
    return Pool(pooled, np.column_stack([values for _, _, values in best]), min(len(rows) / span, 1))


def _dead_times(
    device: Indices, signals: Floats, rows: RowNumbers, target: Floats, longest: float
) -> list[Lag]:
    """For each signal, the one cell that is most correlated with the target. Wider windows would blur it.

    Ages are counted in rows here. Where rows are uneven, that only offers a window that is then not chosen.
    """
    order = Groups(device).order
    place = np.argsort(order)
    cells = [
        (cell, age)
        for cell in CELLS
        for age in range(1 if cell == 1 else 4, EDGES[-1])
        if cell * (age + 1) <= longest
    ]
    then = (signals[order[np.maximum(place[rows] - cell * age - cell // 2, 0)]] for cell, age in cells)
    best = np.argmax([correlations(values, target) for values in then], axis=0)
    return [Lag(cell, j, age, age + 1) for j, (cell, age) in enumerate(cells[k] for k in best)]
