"""Made-up plants, and detectors trained on them."""

from functools import cache

import numpy as np
from scipy.signal import lfilter

from tuyere.block import code_of
from tuyere_trainer.recipes.anomaly.options import AnomalyOptions
from tuyere_trainer.recipes.anomaly.recipe import AnomalyRecipe
from tuyere_trainer.replaying import replay
from tuyere_trainer.tables import Recording

MIDNIGHT = 1_767_571_200.0


def noise(rows, seed=0, memory=0.0):
    white = np.random.default_rng(seed).normal(size=rows + 500)
    return lfilter([(1 - memory**2) ** 0.5], [1, -memory], white)[500:]


def pump(rows, seed=0, names="abcd"):
    """Signals near 10, 20 and so on, which share one load."""
    load = noise(rows, [seed, 0], 0.9)
    return {name: 10 * j + load + 0.2 * noise(rows, [seed, j]) for j, name in enumerate(names, 1)}


def recorded(columns, period=1.0, device=None):
    """Rows of the named devices come in turn; columns of strings are text."""
    columns = {name: np.asarray(column) for name, column in columns.items()}
    words = {
        name: {code_of(word): word for word in set(column.tolist())}
        for name, column in columns.items()
        if column.dtype.kind == "U"
    }
    values = np.column_stack(
        [
            [code_of(word) for word in column.tolist()] if name in words else column
            for name, column in columns.items()
        ]
    ).astype(float)
    rows, devices = np.arange(len(values)), device or [""]
    time, index = MIDNIGHT + period * (rows // len(devices)), (rows % len(devices)).astype(np.int32)
    return Recording(list(columns), values, time, index, devices, rows, "utc", words)


def fleet(members, period=1.0):
    """`members` gives each device's columns."""
    names = next(iter(members.values()))
    joined = {name: np.column_stack([each[name] for each in members.values()]).ravel() for name in names}
    return recorded(joined, period, list(members))


def train(data, **options):
    return AnomalyRecipe().fit(
        data if isinstance(data, Recording) else recorded(data), AnomalyOptions(**options)
    )


def run(model, data, **how):
    return replay(model, data if isinstance(data, Recording) else recorded(data), **how)


def raised(replayed, name=None):
    return [change for change in replayed.changes if change.is_announced and name in (None, change.name)]


def changed(columns, **by):
    """With these amounts added to some of the signals."""
    return {name: column + by.get(name, 0) for name, column in columns.items()}


@cache
def pumps_model(*devices, seed=0, method="auto"):
    """A model and its rows, of pumps that run a little apart. With no devices, it has no device column."""
    members = {name: changed(pump(1000, seed + n), a=0.3 * n) for n, name in enumerate(devices)}
    recording = fleet(members) if devices else recorded(pump(1000, seed))
    return train(recording, method=method), recording
