"""Keeps typing errors and codes such as -9999 out of training, where one could outweigh all other rows."""

import logging
from dataclasses import replace

import numpy as np

from tuyere.block import BAD, Floats
from tuyere_trainer.tables import Recording

log = logging.getLogger(__name__)

MOST_SHARE = 0.01  # of a column's readings, at each end
GAP = 3.0  # ranges of the other readings, with nothing in it


def without_wild(recording: Recording) -> Recording:
    values = recording.values
    for j, name in enumerate(recording.names):
        column = values[:, j]
        if name in recording.words or (valid := np.isfinite(column)).sum() < 10:
            continue
        least, most = _tame_range(np.sort(column[valid]))
        if (wild := valid & ((column < least) | (column > most))).any():
            log.info(
                'Left out %d of "%s", such as %g: far from all its other readings.',
                wild.sum(),
                name,
                column[wild][0],
            )
            values = values.copy() if values is recording.values else values
            values[wild, j] = BAD
    return replace(recording, values=values)


def _tame_range(ordered: Floats) -> tuple[float, float]:
    few = max(1, int(MOST_SHARE * len(ordered)))
    least, most = ordered[few], ordered[-1 - few]
    if least == most:  # a switch that is rarely on
        return -np.inf, np.inf
    for value in ordered[-few:]:
        most = value if value - most <= GAP * (most - least) else most
    for value in ordered[few - 1 :: -1]:
        least = value if least - value <= GAP * (most - least) else least
    return least, most
