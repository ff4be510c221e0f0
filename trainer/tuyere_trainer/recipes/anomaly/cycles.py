"""Finds the signals that cycle at a steady pace, so that their spells can be watched."""

from typing import NamedTuple

import numpy as np

from tuyere.block import Floats, RowNumbers
from tuyere.model import StageSpec
from tuyere.stages.detector.spells import SpellSettings, spells_spec

MOST_CYCLES = 3
LEAST_SPELLS = 20  # high, and as many low
SHORTEST = 4  # rows in the usual spell; fewer cannot be timed
LONGEST = 8 * 3600.0  # seconds in the usual cycle; a longer one belongs to the clock
STEADY = 0.35  # the deviation of the spells' logarithms; noise that wanders has 0.7
THRESHOLDS = 0.4, 0.6  # of the signal's usual range
SAME_CYCLE = 0.15  # signals whose cycles are this near in length show the same one
MOST_ROWS = 50_000  # of a device
LOOKED_AT = 20  # devices, in choosing the signals
LONGEST_GAP = 5  # usual ones


class Cycle(NamedTuple):
    falls_below: float
    rises_above: float
    low: float  # the usual spell, in seconds
    high: float
    unsteadiness: float


def find_cycle(time: Floats, values: Floats, period: float) -> Cycle | None:
    valid = np.isfinite(values)
    time, values = time[valid], values[valid]
    if len(values) < 2 * LEAST_SPELLS * SHORTEST:
        return None
    least, most = np.quantile(values, [0.05, 0.95])
    below, above = (float(least + share * (most - least)) for share in THRESHOLDS)
    clear = (values < below) | (values > above)
    high = values[clear] > above
    edges = np.flatnonzero(np.diff(high)) + 1
    spells = np.log(np.maximum(np.diff(time[clear][edges]), period))
    gaps = np.cumsum(np.diff(time, prepend=time[0]) > LONGEST_GAP * period)[clear]
    whole = gaps[edges[1:]] == gaps[edges[:-1] - 1]  # a gateway cannot time the others
    sides = spells[whole & ~high[edges[:-1]]], spells[whole & high[edges[:-1]]]
    if min(map(len, sides)) < LEAST_SPELLS:
        return None
    usual = [float(np.exp(np.median(each))) for each in sides]
    unsteadiness = max(float(np.ptp(np.quantile(each, [0.05, 0.95]))) / 3.3 for each in sides)
    if min(usual) < SHORTEST * period or sum(usual) > LONGEST or unsteadiness > STEADY:
        return None
    return Cycle(below, above, usual[0], usual[1], unsteadiness)


def fit_spells(
    time: Floats, values: Floats, devices: dict[str, RowNumbers], period: float
) -> tuple[list[int], StageSpec] | None:
    """The columns that cycle in most devices, and the stage that times them."""

    def of(rows: RowNumbers, column: int) -> Cycle | None:
        return find_cycle(time[rows[:MOST_ROWS]], values[rows[:MOST_ROWS], column], period)

    sample = list(devices.values())[:: 1 + len(devices) // LOOKED_AT]
    typical = {}
    for column in range(values.shape[1]):
        found = [cycle for rows in sample if (cycle := of(rows, column))]
        if 2 * len(found) > len(sample):
            typical[column] = Cycle(*np.median(found, axis=0))
    chosen: list[int] = []
    for column in sorted(typical, key=lambda it: typical[it].unsteadiness):
        lengths = [typical[it].low + typical[it].high for it in (column, *chosen)]
        if (np.abs(np.log(np.divide(lengths[1:], lengths[0]))) > SAME_CYCLE).all():
            chosen.append(column)
    del chosen[MOST_CYCLES:]
    if not chosen:
        return None
    none = Cycle(*[np.nan] * len(Cycle._fields))
    cycles = [[of(rows, column) or none for column in chosen] for rows in devices.values()]
    cycles.append([typical[column] for column in chosen])
    settings = SpellSettings(list(devices), LONGEST_GAP * period)
    return chosen, spells_spec(settings, chosen, np.array(cycles)[..., :-1].copy())
