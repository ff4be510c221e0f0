"""Entropy segments and nearest neighbours, after Yadav and Ahamad, IJEECS 20(3), 2020.

1. Each signal is cut into segments of 50 readings, and a segment's feature is its Shannon entropy.
2. A segment's anomaly level is the sum of its rows' labels.
3. Its nearest training segments classify it, under the best of ten metrics in cross-validation.

Here every row ends a segment, so that a gateway can judge each as it comes. Such segments overlap, and
shuffling them would leak, so the folds are blocks of time that share no reading.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tuyere.block import Floats, Indices, Mask, RowNumbers
from tuyere.model import StageSpec
from tuyere.stages.predictors.neighbours import neighbours_spec
from tuyere.stages.signals.entropy import entropy_spec
from tuyere_trainer.jobs import run_jobs
from tuyere_trainer.modelling.search import Trial, best, out_of_fold
from tuyere_trainer.modelling.splits import Fold, Split
from tuyere_trainer.recipes.predictors import apply

LENGTH = 50  # readings in a segment
NEIGHBOURS = 5
FOLDS = 5
BIN_SAMPLE = 100_000  # readings of a signal from which its bins are sized
MAX_REFERENCES = 1000
MAX_VALIDATED = 20_000  # segments on which each metric is tried
DISTANCE, VOTE = range(2)  # what the classifier writes
MAJORITY = 0.5


@dataclass(frozen=True)
class Segments:
    """An entry for each segment, by device and then in time order."""

    length: int
    device: Indices
    entropy: Floats  # of each signal
    level: RowNumbers

    def folds(self) -> list[Fold]:
        return Split.within(self.device).folds(FOLDS, gap=self.length - 1, round_down=True)


class Scores(NamedTuple):
    """The paper gives only accuracy, which never alarming would match. All but F1 are percentages."""

    f1: float
    accuracy: float
    false_alarms: float
    missed: float

    @staticmethod
    def of(truth: Mask, alarm: Mask) -> "Scores":
        quiet, false, missed, hits = np.bincount(2 * truth + alarm, minlength=4).tolist()
        return Scores(
            2 * hits / max(2 * hits + false + missed, 1),
            100 * (1 - (false + missed) / len(truth)),
            100 * false / max(quiet + false, 1),
            100 * missed / max(hits + missed, 1),
        )


def fit_entropy(readings: Floats, length: int) -> StageSpec:
    """Step 1. `readings` are normal, by device and in time order."""
    origin, step = np.array([_bins(column, length) for column in readings.T]).T.copy()
    return entropy_spec(origin, step, length)


def _bins(column: Floats, length: int) -> tuple[float, float]:
    """Their origin, and a width of about half a segment's usual deviation, in whole steps of the sensor."""
    column = column[~np.isnan(column)]
    if len(column) < length:
        return 0.0, 1.0
    segments = column[: len(column) // length * length].reshape(-1, length)
    segments = segments[:: 1 + len(column) // BIN_SAMPLE]
    distinct = np.unique(segments)
    origin = float(distinct[len(distinct) // 2])
    if len(distinct) == 1:
        return origin, 1e-6 * abs(origin) or 1e-6
    resolution = np.diff(distinct).min()
    is_text = distinct[-1] >= 2**52
    deviation = 0 if is_text else np.median(segments.std(axis=1))
    return origin, float(resolution * max(1, np.round(deviation / 2 / resolution)))


def segment_sums(marks: Mask, length: int) -> RowNumbers:
    """Step 2: the marks in the segment that each row ends."""
    total = np.cumsum(marks, dtype=np.intp)
    total[length:] -= total[:-length].copy()
    return total


def fit_classifier(segments: Segments, among: RowNumbers, metric: str) -> StageSpec:
    """Step 3. Neighbouring segments are much alike, so thinning loses little. Faults get half the room."""
    anomalous = segments.level > 0
    faulty = _thinned(among[anomalous[among]], MAX_REFERENCES // 2)
    normal = _thinned(among[~anomalous[among]], MAX_REFERENCES - len(faulty))
    kept = np.union1d(normal, faulty)
    return neighbours_spec(segments.entropy[kept], NEIGHBOURS, metric, anomalous[kept])


def _thinned(rows: RowNumbers, most: int) -> RowNumbers:
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]


def classify_held_out(segments: Segments, metric: str, asked: RowNumbers) -> Floats:
    """The distance and the vote that the other blocks of time give each asked segment."""
    folds = [Fold(train, test[np.isin(test, asked)]) for train, test in segments.folds()]
    parts = [apply(fit_classifier(segments, train, metric), segments.entropy[test]) for train, test in folds]
    return out_of_fold(folds, parts, len(segments.level))[asked]


def choose_metric(segments: Segments, metrics: list[str]) -> tuple[str, dict[str, Scores]]:
    """The one with the best F1, and the scores of all, beside those of two rules that need no model."""
    asked = _thinned(np.arange(len(segments.level)), MAX_VALIDATED)
    truth = segments.level[asked] > 0
    results = run_jobs(classify_held_out, [(segments, metric, asked) for metric in metrics], "metrics")
    alarms = {metric: found[:, VOTE] > MAJORITY for metric, found in zip(metrics, results, strict=True)}
    alarms |= {"never alarm": np.zeros_like(truth), "always alarm": np.ones_like(truth)}
    scores = {name: Scores.of(truth, alarm) for name, alarm in alarms.items()}
    return best(Trial(metric, -scores[metric].f1) for metric in metrics).candidate, scores
