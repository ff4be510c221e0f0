"""Schedules: a signal's usual level in each half hour of the week.

Three are tried, in which all days, the working days or no two days are alike. Each is judged on blocks of
rows that it was not fitted to, and must do much better than a simpler one, beginning with smooth waves. A
signal that keeps to none may still have a routine event, such as a purge. A fourth schedule has only those.
"""

from typing import NamedTuple

import numpy as np

from tuyere.block import Floats, Indices
from tuyere.stages.detector.features import SLOT, SLOTS, Slot
from tuyere_trainer.modelling.splits import block_slices
from tuyere_trainer.recipes.anomaly.control_limits import mean
from tuyere_trainer.recipes.anomaly.residual_models import FOLDS

DAILY_SLOTS = SLOTS // 7
KINDS_OF_DAY = [0] * 7, [0] * 5 + [1] * 2, list(range(7)), list(range(7))
EVENTS = 3  # the schedule that has only those
WORTH = 0.6  # of the simpler one's mean square error
USUAL_ERRORS = 4.5  # median ones; a slot in which the schedule has been further out is doubted
STRICT = 0.15  # of its variance is left, if a signal keeps to its schedule
FOLLOWS = 0.8  # a correlation, above which one signal is taken to follow another


class Schedules(NamedTuple):
    signals: list[int]  # that have one
    tables: np.ndarray  # of `Slot`s: a set for each fold that was left out, then one from all rows
    leaders: list[int]  # signals that are to be judged by their schedule, since the others follow them


def _medians(values: Floats) -> Floats:
    """Along the first axis, of the numbers; NaN if there is none."""
    ordered = np.sort(values, axis=0)
    count = (~np.isnan(values)).sum(axis=0, keepdims=True)
    middle = [np.take_along_axis(ordered, np.maximum(count - less, 0) // 2, 0) for less in (0, 1)]
    return np.asarray((middle[0][0] + middle[1][0]) / 2)


def _tables(means: Floats) -> list[Floats]:
    """From each week's slots. One that was never seen is as in the simpler table, or as the one before."""
    days = means.reshape(len(means), 7, DAILY_SLOTS, -1)
    tables: list[Floats] = []
    for kinds in map(np.array, KINDS_OF_DAY[:EVENTS]):
        alike = [days[:, kinds == kind].reshape(-1, *days.shape[2:]) for kind in range(kinds.max() + 1)]
        table = np.array([_medians(each) for each in alike])[kinds].reshape(SLOTS, -1)
        tables.append(np.where(np.isnan(table), tables[-1], table) if tables else table)
    seen = np.where(np.isnan(tables[0]), 0, np.arange(SLOTS)[:, None])
    before = np.maximum.accumulate(seen, axis=0)
    tables = [np.nan_to_num(np.take_along_axis(table, before, 0)) for table in tables]
    usual = np.median(tables[-1], axis=0)
    apart = np.abs(tables[-1] - usual)
    return [*tables, np.where(apart > USUAL_ERRORS * np.median(apart, axis=0), tables[-1], usual)]


def _slot_means(levels: Floats, cell: Indices, weeks: int) -> Floats:
    valid = ~np.isnan(levels)
    sums = [np.bincount(cell, each, weeks * SLOTS) for each in np.where(valid, levels, 0).T]
    counts = np.array([np.bincount(cell, each, weeks * SLOTS) for each in valid.T])
    return np.asarray((sums / np.where(counts, counts, np.nan)).T.reshape(weeks, SLOTS, -1))


def _doubts(errors: Floats, slot: Indices, kinds: list[int], usual: float) -> Floats:
    group = (np.array(kinds)[:, None] * DAILY_SLOTS + np.arange(DAILY_SLOTS)).ravel()
    worst = np.zeros(SLOTS)
    np.fmax.at(worst, group[slot], errors)
    return np.asarray(np.maximum(worst[group] - usual, 0))


def fit_schedules(levels: Floats, time: Floats, time_of_week: Floats, waves: Floats) -> Schedules:
    """`time_of_week` is as the gateway looks a slot up."""
    slot = (time_of_week // SLOT).astype(np.int32) % SLOTS
    week = np.unique(
        np.round((time - slot * SLOT - (time[0] - slot[0] * SLOT)) / (SLOTS * SLOT)), return_inverse=True
    )[1]
    cell, weeks = week * SLOTS + slot, int(week.max()) + 1
    folds = block_slices(len(levels), FOLDS)
    others = [np.delete(np.arange(len(levels)), fold) for fold in (*folds, slice(0))]
    tables = np.array([_tables(_slot_means(levels[rows], cell[rows], weeks)) for rows in others])
    errors = np.concatenate(
        [np.abs(tables[k][:, slot[fold]] - levels[fold]) for k, fold in enumerate(folds)], 1
    )

    smooth = waves @ np.linalg.lstsq(waves, np.nan_to_num(levels), rcond=None)[0]
    left = mean((levels - smooth) ** 2)
    chosen = np.full(len(left), -1)
    for kind, each in enumerate(errors[:EVENTS]):
        better = (squares := mean(each**2)) < WORTH * left
        chosen[better] = kind
        left[better] = squares[better]
    # Rare events add little to the mean square, but they are most of the fourth power.
    chosen[(chosen < 0) & (mean(errors[EVENTS] ** 4) < WORTH**2 * mean((levels - smooth) ** 4))] = EVENTS

    signals: list[int] = np.flatnonzero(chosen >= 0).tolist()
    found = Slot.zeros(FOLDS + 1, len(signals), SLOTS)
    for k, j in enumerate(signals):
        found.level[:, k] = tables[:, chosen[j], :, j]
        own = errors[chosen[j], :, j]
        usual = USUAL_ERRORS * float(np.nanmedian(own))
        for fold, rows in enumerate(others):
            found.doubt[fold, k] = _doubts(own[rows], slot[rows], KINDS_OF_DAY[chosen[j]], usual)
    leaders: list[int] = []
    for j in sorted(signals, key=left.__getitem__):
        if left[j] < STRICT and all(
            abs(np.nanmean(levels[:, j] * levels[:, it])) < FOLLOWS for it in leaders
        ):
            leaders.append(j)
    return Schedules(signals, found, leaders)
