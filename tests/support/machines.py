"""The simulator's pump and fridge, detectors trained on them, and what a user then sees."""

from functools import cache

import numpy as np
import polars as pl

from support.anomaly import MIDNIGHT, run, train
from tuyere_sim.machines.fridge import FridgeOptions, simulate_fridge
from tuyere_sim.machines.pump import PumpOptions, simulate_pump
from tuyere_trainer.replaying import replay_frame

HOUR = 3600
DAY = 86_400
FEBRUARY = MIDNIGHT + 28 * DAY  # a Monday, on which the pump's training has just ended


@cache
def pump_model(**options):
    """A model and its rows: four weeks of January."""
    january = simulate_pump(PumpOptions()).recording
    return train(january, **options), january


def pump_run(days, *faults, **options):
    """From February on."""
    return simulate_pump(PumpOptions(start=FEBRUARY, duration=days * DAY, fault=faults, **options)).recording


@cache
def fridge_model():
    return train(simulate_fridge(FridgeOptions()).recording)


def fridge_run(days, *faults):
    return simulate_fridge(FridgeOptions(seed=1, duration=days * DAY, fault=faults)).recording


class Watch:
    """A replay, by days since its first row."""

    def __init__(self, model, recording):
        self.replayed = run(model, recording)
        self.start = recording.time[0]
        days = pl.Series("day", (recording.time - self.start) / DAY)
        self.table = replay_frame(model, recording, self.replayed).with_columns(days)

    def day_of(self, change):
        return (change.time - self.start) / DAY

    def announced(self, name=None, since=0, until=np.inf):
        """Without a name, every alarm but drift."""
        return [
            change
            for change in self.replayed.changes
            if change.is_announced
            and (change.name == name if name else change.name != "drift")
            and since <= self.day_of(change) < until
        ]

    def in_alarm(self, since=0, until=np.inf):
        """The share of the rows."""
        return self._column("alarm", since, until).mean()

    def named(self, column, since=0, until=np.inf):
        """The different things that `causes` or `drift` says, each as its sorted names."""
        texts = self._column(column, since, until).cast(pl.String).fill_null("").unique()
        return {";".join(sorted(text.split(";"))) for text in texts}

    def _column(self, name, since, until):
        rows = self.table.filter(pl.col("day").is_between(since, until, closed="left"))
        assert rows.height
        return rows[name]


def blamed(change):
    return [cause.signal for cause in change.causes]
