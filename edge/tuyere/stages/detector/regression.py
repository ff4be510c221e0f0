"""The expected level of each signal, by a sparse linear regression on what else is known in the same row.

Its features are the trusted levels of the other signals, the centre of the nearest operating mode, and
harmonics of the time of day. Where a signal is not trusted, its own expected level stands in for it, so that
one bad sensor does not spoil the predictions of the rest.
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
        for j, level in enumerate(levels):
            apart = (level - centre[j]) ** 2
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


@kernel
def regress(
    bias: Array[F64, "profiles signals"],
    terms: Array[I32, "profiles signals", TERMS],
    weights: Array[F64, "profiles signals", TERMS],
    modes: Array[F64, "profiles", MODES, "signals"],
    spreads: Array[Spread, "profiles signals"],
    daily: int,
    features: Array[F64, "features"],
    state: Array[Baseline, "slots signals"],
    steps: Array[Step, "rows"],
    values: Array[Checked, "rows"],
    out: Array[Expected, "rows"],
) -> None:
    """The state is where a new device's residuals lie, which a stand-in must allow for."""
    for row, step in enumerate(steps):
        checked = values[row]
        residuals = state[step.slot]
        warm_rows = checked.context.warm_rows
        profile = profile_of(checked.context, len(bias))
        signals = len(residuals)
        centre = modes[profile, nearest_mode(modes[profile], checked.trusted)]
        for j in range(signals):
            features[j] = checked.trusted[j]
            features[signals + j] = centre[j]
        for k in range(WAVES if daily else 0):
            angle = step.time_of_day * ((k // 2 + 1) * 2 * math.pi / 86_400) + k % 2 * math.pi / 2
            features[2 * signals + k] = math.sin(angle)
        for j in range(signals):
            if math.isnan(features[j]):
                stand_in = predict(bias[profile, j], terms[profile, j], weights[profile, j], features)
                features[j] = stand_in + residuals[j].offset
        for j in range(signals):
            expected = predict(bias[profile, j], terms[profile, j], weights[profile, j], features)
            out[row].level[j] = expected
            if warm_rows and not checked.frozen[j]:
                learn(residuals[j], spreads[profile, j], checked.level[j] - expected, warm_rows)
        for k in range(len(out[row].features)):
            out[row].features[k] = features[k]


class RegressionSettings(StageSettings):
    daily: bool = False  # the time of day is among the features
    traced: bool = False  # the features are written too


class Regression(DetectorStage):
    settings: RegressionSettings

    def load(self) -> None:
        count = feature_count(self.array("bias", None, None).shape[1])
        self.indices("terms", None, None, None, least=-1, below=count)
        self.daily = self.settings.daily
        sizes = {"traced": count if self.settings.traced else 0}
        self.bind_profiles(regress, sizes, features=np.full(count, np.nan))


def regression_spec(settings: RegressionSettings, **arrays: np.ndarray) -> StageSpec:
    return stage_spec("regression", settings, **arrays)
