"""Keeps typing errors and codes such as -9999 out of training, where one could outweigh all other rows."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from tuyere.block import BAD, Floats, Mask
from tuyere_trainer.modelling.findings import ReadingsLeftOut, emit
from tuyere_trainer.tables import Recording

GAP = 3.0  # ranges of the other readings, with nothing in it


def without_outliers(
    recording: Recording, names: Iterable[str], belongs: Callable[[Mask], bool] = lambda rows: False
) -> Recording:
    """`belongs` says, of the rows with a column's outliers, whether they are part of the process."""
    values = recording.values
    numeric = set(names) - recording.words.keys()
    for j, name in enumerate(recording.names):
        if name not in numeric:
            continue
        outliers = is_outlier(values[:, j])
        if outliers.any() and not belongs(outliers):
            example = values[outliers, j][0]
            emit(ReadingsLeftOut(name, outliers.sum(), "far from all its other readings", example))
            if values is recording.values:
                values = values.copy()
            values[outliers, j] = BAD
    return replace(recording, values=values)


def is_outlier(values: Floats) -> Mask:
    """At each end: at most one value in a hundred or, of few values, one in twenty."""
    ordered = np.sort(values[np.isfinite(values)])
    few = max(1, len(ordered) // 100, min(len(ordered) // 20, 10))
    if len(ordered) < 10 or ordered[few] == ordered[-1 - few]:  # as a switch that is rarely on
        return np.zeros(len(values), bool)
    least = ordered[few]
    most = ordered[-1 - few]
    for value in ordered[-few:].tolist():
        if value - most <= GAP * (most - least):
            most = value
    for value in ordered[few - 1 :: -1].tolist():
        if least - value <= GAP * (most - least):
            least = value
    return np.asarray(np.isfinite(values) & ((values < least) | (values > most)))
