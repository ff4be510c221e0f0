"""How a detector's alarms compare with what is known to have happened."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tuyere.block import Floats, Mask
from tuyere.engine import Change
from tuyere.times import SECONDS
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.replaying import Replay, last_marked_row
from tuyere_trainer.tables import Recording


class Performance(NamedTuple):
    """A model's summary keeps these as lists, in this order."""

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
    """The rows in which an `anomaly` alarm stands, whatever the sensors' alarms do."""
    changed, on = np.zeros((2, len(recording)), bool)
    standing: Counter[str] = Counter()
    for change in replayed.changes:
        if change.name == "anomaly" and not change.news:
            standing[change.device] += 1 if change.on else -1
            changed[change.step] = True
            on[change.step] = standing[change.device] > 0
    return on[last_marked_row(recording, changed)]


class GroundTruth:
    """Some rows of a recording, and the events among them: unbroken runs of a device's faulty rows."""

    def __init__(self, recording: Recording, rows: Mask, faulty: Mask, period: float) -> None:
        devices = Groups(recording.device, rows)
        self._rows = devices.order
        self._time = recording.time[self._rows]
        self._faulty = faulty[self._rows]
        self._first = devices.first
        gaps = np.diff(self._time, prepend=0)
        gaps[self._first | (gaps < 0) | (gaps > 5 * period)] = period  # a long gap is no running
        self.normal_seconds = float(gaps[~self._faulty].sum())
        self._onsets = self._begins(self._faulty)
        self.onset_rows = self._rows[self._onsets]
        self.events = len(self.onset_rows)

    def performance(self, alarm: Mask) -> Performance:
        marks = alarm[self._rows]
        raised = self._begins(marks)
        false = int(raised.sum()) - len(np.unique(raised.cumsum()[marks & self._faulty]))
        found = Performance(false, None, None)
        if self.normal_seconds:
            weeks = self.normal_seconds / SECONDS["week"]
            found = Performance(false, false / weeks, 100 * float(marks[~self._faulty].mean()))
        if not self.events:
            return found
        delays = self.delays(alarm)
        caught = delays[~np.isnan(delays)]
        return found._replace(
            f1=f1(self._faulty, marks),
            missed=100 * float((~marks[self._faulty]).mean()),
            caught=len(caught),
            delay=float(np.median(caught)) if len(caught) else None,
        )

    def as_announced(self, alarm: Mask, changes: Iterable[Change]) -> Performance:
        """Each alarm that an operator would get is false if it stood in no event. One row's are one."""
        found = self.performance(alarm)
        announced = np.zeros(len(alarm), bool)
        announced[[change.step for change in changes if change.is_announced]] = True
        marks = alarm[self._rows]
        further = announced[self._rows] & ~self._begins(marks) & ~self._faulty
        false = found.false_alarms + int(further.sum())
        weeks = self.normal_seconds / SECONDS["week"]
        return found._replace(false_alarms=false, per_week=false / weeks if weeks else None)

    def delays(self, alarm: Mask) -> Floats:
        """The seconds until each event was in alarm; NaN if it never was."""
        hits = np.flatnonzero(alarm[self._rows] & self._faulty)
        events, first = np.unique(self._onsets.cumsum()[hits] - 1, return_index=True)
        delays = np.full(self.events, np.nan)
        delays[events] = self._time[hits[first]] - self._time[self._onsets][events]
        return delays

    def _begins(self, marks: Mask) -> Mask:
        """The first row of each unbroken run of marks."""
        return np.asarray(marks & (self._first | ~np.roll(marks, 1)))
