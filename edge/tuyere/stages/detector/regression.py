"""The expected level of each signal, by a sparse linear regression on what else is known in the same row.

Its features are the trusted levels of the other signals, the centre of the nearest operating mode, and
harmonics of the time of day. Where a signal is not trusted, its own expected level stands in for it, so that
one bad sensor does not spoil the predictions of the rest. A sensor that was replaced is shifted, as a
feature, to where the old one would have read, so that the residuals of the rest stay as they were.
"""

import math

import numpy as np

from tuyere.kernels import F64, I32, Array, Record, inline, kernel
from tuyere.model import StageSpec
from tuyere.stages import StageSettings, Step, stage_spec
from tuyere.stages.detector.baseline import Baseline, Spread, learn
from tuyere.stages.detector.context import DetectorStage, profile_of
from tuyere.stages.detector.sensor_checks import Checked

TERMS = 6  # at most, for one signal
MODES = 8  # at most, for one device
WAVES = 6  # a sine and a cosine for each of three harmonics
SWEEPS = 8  # in which the stand-ins of replaced sensors settle, if they predict each other
LEAST_SHIFT_ROWS = 32  # from which a replaced sensor's shift is believed
ASTRAY = 0.5  # deviations; one that strays further from its stand-in differs by more than a shift


class Feature(Record):
    """What is learnt live about one signal."""

    residual: Baseline  # which a stand-in must allow for
    replaced: float
    anchor: float  # the usual level of the old sensor
    shift: Baseline  # of the new sensor from the old


class Expected(Record):
    level: Array[F64, "signals"]  # NaN for a signal that has no model, or lacks a feature
    features: Array[F64, "traced"]  # for training


def feature_count(signals: int) -> int:
    """A term is an index into these: each level, each level of the mode's centre, and the waves."""
    return 2 * signals + WAVES


@inline
def nearest_mode(modes: F64, levels: F64) -> int:
    best = 0
    least = math.inf
    for mode, centre in enumerate(modes):
        if math.isnan(centre[0]):  # it has no more
            break
        distance = 0.0
        for j, level in enumerate(centre):
            apart = (levels[j] - level) ** 2
            distance += apart if apart > 0 else 0.0
        if distance < least:
            best = mode
            least = distance
    return best


@inline
def predict(bias: float, terms: I32, weights: F64, features: F64) -> float:
    total = bias
    for k, term in enumerate(terms):
        if term < 0:  # it has no more
            break
        total += weights[k] * features[term]
    return total


@inline
def shifted(own: Feature, spread: Spread, level: float) -> float:
    """NaN unless a shift is known to bring the new sensor into line with the old."""
    shift = own.shift
    known = shift.seen >= LEAST_SHIFT_ROWS
    in_line = shift.squares <= shift.seen * max(2 * spread.deviation, ASTRAY) ** 2
    return level - shift.offset if known and in_line else math.nan


@kernel
def regress(
    bias: Array[F64, "profiles signals"],
    terms: Array[I32, "profiles signals", TERMS],
    weights: Array[F64, "profiles signals", TERMS],
    modes: Array[F64, "profiles", MODES, "signals"],
    spreads: Array[Spread, "profiles signals"],
    daily: int,
    features: Array[F64, "features"],
    lacking: Array[F64, "signals"],
    state: Array[Feature, "slots signals"],
    steps: Array[Step, "rows"],
    values: Array[Checked, "rows"],
    out: Array[Expected, "rows"],
) -> None:
    for row, step in enumerate(steps):
        checked = values[row]
        own = state[step.slot]
        warm_rows = checked.context.warm_rows
        profile = profile_of(checked.context, len(bias))
        signals = len(own)
        for j in range(signals):
            features[j] = checked.trusted[j]
            if warm_rows and own[j].replaced:
                features[j] = shifted(own[j], spreads[profile, j], features[j])
        centre = modes[profile, nearest_mode(modes[profile], features)]
        sweeps = 1
        for j in range(signals):
            features[signals + j] = centre[j]
            lacking[j] = math.isnan(features[j])
            if lacking[j] and own[j].replaced:
                features[j] = own[j].anchor
                sweeps = SWEEPS
        for k in range(WAVES if daily else 0):
            angle = step.time_of_day * ((k // 2 + 1) * 2 * math.pi / 86_400) + k % 2 * math.pi / 2
            features[2 * signals + k] = math.sin(angle)
        for _ in range(sweeps):
            for j in range(signals):
                if lacking[j]:
                    stand_in = predict(bias[profile, j], terms[profile, j], weights[profile, j], features)
                    features[j] = stand_in + own[j].residual.offset
        for j in range(signals):
            expected = predict(bias[profile, j], terms[profile, j], weights[profile, j], features)
            out[row].level[j] = expected
            if warm_rows and not checked.frozen[j]:
                residual = checked.level[j] - expected
                learn(own[j].residual, spreads[profile, j], residual, warm_rows)
                if own[j].replaced:
                    learn(own[j].shift, spreads[profile, j], residual - own[j].residual.offset, warm_rows)
        for k in range(len(out[row].features)):
            out[row].features[k] = features[k]


class RegressionSettings(StageSettings):
    daily: bool = False  # the time of day is among the features
    traced: bool = False  # the features are written too


class Regression(DetectorStage):
    settings: RegressionSettings

    def load(self) -> None:
        signals = self.array("bias", None, None).shape[1]
        count = feature_count(signals)
        self.indices("terms", None, None, None, least=-1, below=count)
        self.daily = self.settings.daily
        sizes = {"traced": count if self.settings.traced else 0}
        self.bind_profiles(regress, sizes, features=np.full(count, np.nan), lacking=np.zeros(signals))


def regression_spec(settings: RegressionSettings, **arrays: np.ndarray) -> StageSpec:
    return stage_spec("regression", settings, **arrays)
