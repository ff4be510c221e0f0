"""The default detector, trained once and left alone on long records of real plants, beside its peers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from river import anomaly, preprocessing

from benchmarks.common import table
from benchmarks.long_records import DAY, KINDS, MONTH, draw_faults, planted, read_records, row_at, rows_a_day
from benchmarks.topics.anomaly import train, with_threshold
from tuyere_trainer.replaying import replay, replay_frame
from tuyere_trainer.tables import Recording

TITLE = "Anomaly detection, left alone for years"
SEEDS = range(8)
QUIET_DAYS = 10  # between training and the first fault
LEAST_JUDGED_DAYS = 90
Z_LIMIT = 4
DEFAULT = "**tuyere**"


class Told(NamedTuple):
    """What a detector told the operator. Each array has an entry for each row."""

    named: np.ndarray  # and a column for each signal
    alarm: np.ndarray
    new_alarms: np.ndarray
    new_drifts: np.ndarray | None = None


Detector = Callable[[Recording], Told]


class Figures(NamedTuple):
    in_alarm: float  # %
    alarms: float  # a week
    drifts: float | None  # a week
    caught: list[tuple[str, bool]]  # for each fault, with its kind

    def percent_caught(self, kinds=KINDS) -> int:
        return round(100 * np.mean([caught for kind, caught in self.caught if kind in kinds]))

    def __str__(self) -> str:
        drifts = "-" if self.drifts is None else f"{self.drifts:.2f}"
        return f"{self.in_alarm:.1f} / {self.alarms:.2f} / {drifts} / {self.percent_caught()}"


@dataclass(frozen=True)
class Contender:
    fit: Callable[[Recording, int], Detector]  # from a record, and the number of its rows that train
    training_days: int = MONTH


def tuyere(record, first, factor=1.0, **options):
    model = with_threshold(train(record, first, **options), factor)

    def detect(played):
        replayed, announced = replay(model, played), np.zeros((2, len(played)), int)
        for change in replayed.changes:
            announced[int(change.advisory), change.step] |= change.is_announced
        causes = replay_frame(model, played, replayed)["causes"].cast(pl.String).fill_null("").str.split(";")
        named = np.column_stack([causes.list.contains(name) for name in played.names])
        return Told(named, replayed.alarm, announced[0], None if options.get("no_adapt") else announced[1])

    return detect


def peer(flag):
    """`flag` learns as it goes. It marks each reading, or in a single column each row."""

    def detect(played):
        flags = flag(played)
        onsets = np.diff(flags.astype(int), axis=0, prepend=0) > 0
        return Told(np.broadcast_to(flags, played.values.shape), flags.any(axis=1), onsets.any(axis=1))

    return Contender(lambda record, first: detect)


def z_score(record):
    readings, window = pl.all(), MONTH * rows_a_day(record)
    before = readings.shift()
    mean, deviation = before.rolling_mean(window, min_samples=2), before.rolling_std(window, min_samples=2)
    beyond = (readings - mean).abs() > Z_LIMIT * deviation
    return pl.DataFrame(record.values, nan_to_null=True).select(beyond.fill_null(False)).to_numpy()


def half_space_trees(record, days=None, protect=True):
    window = {"window_size": days * rows_a_day(record)} if days else {}
    trees = anomaly.HalfSpaceTrees(seed=42, **window)
    judge = anomaly.QuantileFilter(trees, q=0.95, protect_anomaly_detector=protect)
    scaler, flags = preprocessing.MinMaxScaler(), []
    for row in record.values.tolist():
        readings = dict(enumerate(row))
        scaler.learn_one(readings)
        scaled = scaler.transform_one(readings)
        flags.append([judge.classify(judge.score_one(scaled))])
        judge.learn_one(scaled)
    return np.array(flags)


def gaussian_scorers(record, days=7, protect=True):
    flags = np.zeros(record.values.shape, bool)
    for column, readings in enumerate(record.values.T.tolist()):
        scorer = anomaly.GaussianScorer(window_size=days * rows_a_day(record))
        judge = anomaly.ThresholdFilter(scorer, threshold=0.995, protect_anomaly_detector=protect)
        for row, reading in enumerate(readings):
            flags[row, column] = judge.classify(judge.score_one(None, reading))
            judge.learn_one(None, reading)
    return flags


CONTENDERS = {
    DEFAULT: Contender(tuyere),
    "limits 10% lower": Contender(partial(tuyere, factor=0.9)),
    "limits 10% higher": Contender(partial(tuyere, factor=1.1)),
    "trained on one week": Contender(tuyere, 7),
    "trained on one year": Contender(tuyere, 365),
    "`--no-adapt`": Contender(partial(tuyere, no_adapt=True)),
    "Rolling z-score": peer(z_score),
    "River HalfSpaceTrees": peer(half_space_trees),
    "River HalfSpaceTrees, four weeks": peer(partial(half_space_trees, days=MONTH, protect=False)),
    "River GaussianScorer": peer(gaussian_scorers),
    "River GaussianScorer, four weeks": peer(partial(gaussian_scorers, days=MONTH, protect=False)),
}


def left_alone(contender, record, draws):
    """None if training leaves too little of the record. `draws` has a list of faults for each seed."""
    days = contender.training_days
    if row_at(record, days + LEAST_JUDGED_DAYS) == len(record):
        return None
    first = row_at(record, days)
    detect = contender.fit(record, first)
    plain, caught = detect(record), []
    for drawn in draws:
        faults = [fault for fault in drawn if fault.rows.start >= row_at(record, days + QUIET_DAYS)]
        newly_named = detect(planted(record, faults)).named & ~plain.named
        caught += [(fault.kind, newly_named[fault.last_day, fault.column].any()) for fault in faults]
    weeks = np.ptp(record.time[first:]) / DAY / 7
    drifts = None if plain.new_drifts is None else plain.new_drifts[first:].sum() / weeks
    return Figures(100 * plain.alarm[first:].mean(), plain.new_alarms[first:].sum() / weeks, drifts, caught)


def measure(folder: Path) -> str:
    records, rows, by_kind = read_records(folder), {name: [name] for name in CONTENDERS}, []
    for title, record in records.items():
        draws = [draw_faults(record, seed, MONTH + QUIET_DAYS) for seed in SEEDS]
        found = {name: left_alone(contender, record, draws) for name, contender in CONTENDERS.items()}
        for name, figures in found.items():
            rows[name].append(figures or "-")
        sizes = round(np.ptp(record.time) / DAY), len(record.names), sum(map(len, draws))
        by_kind.append([title, *sizes, *(found[DEFAULT].percent_caught([kind]) for kind in KINDS)])
    columns = ["Record", "Days", "Signals", "Faults", "tuyere, % caught: step", "Drift", "Stuck", "Noise"]
    return f"""
`tuyere train anomaly` runs once, with default settings, on the first four weeks of a real plant's record.
Each cell is % of the later time in alarm / alarms a week / new drifts a week / % of planted faults caught.

{table(["Detector", *records], rows.values())}

{table(columns, by_kind)}

**The turbine's and the transformer's figures are not blind:** the method was developed on those records, and
on others of weather and solar power. Air was looked at only to report. So was wind, but for one rule that it
prompted: a signal may rest at 0 without being stuck.

The first three figures are from a replay of the [record](data-sets.md) as it is, from its first row. It has
real upsets and no labels, so not every alarm is false. Every alarm that an operator would be told counts,
sensors' included, even while another stands; those of one row count as one. A drift counts again when it has
grown. A year of training leaves only the second year to judge, and too little of air and wind.

The record is then replayed for each of {len(SEEDS)} seeds, with a three-day fault in one signal every 15 days
or so: a step of 2 deviations, a drift to 3, a stuck reading, or noise of 1. The deviation is the signal's
over the four weeks before. A fault is caught if on its last day the alarm names its signal, at a row where
the plain replay does not. A detector that is often in alarm catches some by chance.

The peers learn as they go, and have no delay or deadband. The z-score has a window of four weeks and a limit
of {Z_LIMIT}. River {version("river")} is set as in its documentation's examples, and does not learn what it
flags: HalfSpaceTrees with a MinMaxScaler and a QuantileFilter at 0.95, and for each signal a GaussianScorer
over a week with a ThresholdFilter at 0.995. Its rows marked "four weeks" have that window and learn every
reading, as River suggests for data that drifts. HalfSpaceTrees names no signal, so its alarm names them all.

The air station's reference analysers are left out, and the wind's direction gets no fault. The turbine's rows
have no times, and its first 17,520 are taken as consecutive hours.
"""
