"""What a run of alarms amounts to, beside the labels if there are any."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats
from tuyere.times import SECONDS
from tuyere_trainer.replaying import Replay, last_marked_row
from tuyere_trainer.tables import Recording

Mask = NDArray[np.bool_]


class Figures(NamedTuple):
    false_alarms: int  # raised in no labelled event, and standing in none
    per_week: float | None  # of one device's normal running
    in_alarm: float | None  # % of the normal rows
    f1: float | None = None  # row by row
    missed: float | None = None  # % of the faulty rows
    caught: int | None = None  # events
    delay: float | None = None  # median seconds, of those caught


def f1(truth: Mask, alarm: Mask) -> float:
    return float(2 * np.sum(truth & alarm) / max(truth.sum() + alarm.sum(), 1))


def in_alarm(recording: Recording, replayed: Replay) -> Mask:
    """The rows in which the `anomaly` alarm stands, whatever the sensors' alarms do."""
    changed, on = np.zeros(len(recording), bool), np.zeros(len(recording), bool)
    for change in replayed.changes:
        if change.name == "anomaly":
            changed[change.step], on[change.step] = True, change.on
    return on[last_marked_row(recording, changed)]


class Judge:
    """Judges alarms on some rows of a recording, of which some may be known to be faulty."""

    def __init__(self, recording: Recording, rows: Mask, faulty: Mask, period: float) -> None:
        chosen = np.flatnonzero(rows)
        self._rows = chosen[np.argsort(recording.device[chosen], kind="stable")]
        self._time, self._truth = recording.time[self._rows], faulty[self._rows]
        self._first = np.diff(recording.device[self._rows], prepend=-1) != 0
        # A long gap is no running, and proves nothing.
        gaps = np.where(self._first, period, np.diff(self._time, prepend=0))
        self.normal_seconds = float(
            np.where((gaps < 0) | (gaps > 5 * period), period, gaps)[~self._truth].sum()
        )
        self._event = self._episodes(self._truth)
        self.events = int(self._event.max(initial=0))

    def figures(self, alarm: Mask) -> Figures:
        alarm, truth = alarm[self._rows], self._truth
        episode = self._episodes(alarm)
        false = int(episode.max(initial=0)) - len(np.unique(episode[alarm & truth]))
        weeks = self.normal_seconds / SECONDS["week"]
        found = Figures(
            false, *((false / weeks, 100 * float(alarm[~truth].mean())) if weeks else (None, None))
        )
        if not self.events:
            return found
        delays = self._delays(alarm)
        caught = delays[~np.isnan(delays)]
        return found._replace(
            f1=f1(truth, alarm),
            missed=100 * float((~alarm[truth]).mean()),
            caught=len(caught),
            delay=float(np.median(caught)) if len(caught) else None,
        )

    def each_event(self, alarm: Mask) -> list[tuple[int, float]]:
        """Its first row, and the seconds until it was in alarm; NaN if it never was."""
        return list(
            zip(self._rows[self._starts()].tolist(), self._delays(alarm[self._rows]).tolist(), strict=True)
        )

    def _delays(self, alarm: Mask) -> Floats:
        hits = np.flatnonzero(alarm & self._truth)
        events, first = np.unique(self._event[hits], return_index=True)
        delays = np.full(self.events, np.nan)
        delays[events - 1] = self._time[hits[first]] - self._time[self._starts()[events - 1]]
        return delays

    def _starts(self) -> NDArray[np.intp]:
        return np.flatnonzero(self._truth)[np.unique(self._event[self._truth], return_index=True)[1]]

    def _episodes(self, marks: Mask) -> NDArray[np.int64]:
        """A number from 1 for each unbroken run of marks, and 0 outside them."""
        return np.asarray(np.cumsum(marks & (self._first | ~np.roll(marks, 1))) * marks)
