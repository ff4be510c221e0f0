"""The level that each signal would have had in training, by a sparse regression on the `features`.

Where a signal is not trusted, its own expected level stands in for it, so that one bad sensor does not spoil
the predictions of the rest. A sensor that was replaced is shifted, as a feature, to where the old one would
have read, so that the residuals of the rest stay as they were.
"""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta

from tuyere.block import Floats
from tuyere.kernels import F64, I32, Array, Record, inline, kernel
from tuyere.model import StageSpec
from tuyere.stages import StageSettings, Step, stage_spec
from tuyere.stages.detector.baseline import Baseline, Spread, learn
from tuyere.stages.detector.context import DetectorStage, clip, profile_of
from tuyere.stages.detector.features import (
    EXTRAPOLATION,
    EXTRAS,
    KNOTS,
    MODES,
    SCHEDULE,
    SLOT,
    SLOTS,
    WAVES,
    Lags,
    Slot,
    feature_count,
    forget_lags,
    has_extras,
    keep_lags,
    nearest_mode,
    scheduled,
    write_extras,
    write_waves,
)
from tuyere.stages.detector.sensor_checks import Checked
from tuyere.stages.detector.series import FARTHEST

PUNCTUALITY = 300.0  # seconds by which a schedule may always be out
SWEEPS = 8  # in which the stand-ins of replaced sensors settle, if they predict each other
RECENT = 1 / 8  # the weight of the newest row
LEAST_SHIFT_ROWS = 32  # from which a replaced sensor's shift is believed
ASTRAY = 0.5  # deviations; one that strays further from its stand-in differs by more than a shift


class Feature(Record):
    """What is learnt live about one signal."""

    residual: Baseline  # which a stand-in must allow for
    daily: float  # and beyond that, its mean over the last day
    recent: float  # and over the last rows
    replaced: float
    anchor: float  # the usual level of the old sensor
    shift: Baseline  # of the new sensor from the old


class RegressionState(Record):
    signals: Array[Feature, "signals"]
    lags: Array[Lags, "rich"]


class Expected(Record):
    level: Array[F64, "signals"]  # NaN for a signal that has no model, or lacks a feature
    doubt: Array[F64, "signals"]  # by how much more than in training it may be out
    terms: Array[F64, "signals adapted"]  # their values, if their weights are to be corrected


class TracedExpected(Record):
    expected: Expected
    features: Array[F64, "traced"]  # for training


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


@inline
def expect(
    bias: float, terms: I32, weights: F64, features: F64, doubts: F64, kept: F64
) -> tuple[float, float]:
    """As `predict`, with its doubt. The terms' values are `kept`, if there is room."""
    level = bias
    doubt = 0.0
    for k, term in enumerate(terms):
        value = 0.0
        if term >= 0:
            value = features[term]
            level += weights[k] * value
            doubt += abs(weights[k]) * doubts[term]
        if len(kept):
            kept[k] = value
    return level, doubt


@inline
def usual_residual(own: Feature) -> float:
    """As far as both means agree, so that neither a fault that is over nor one that has just begun counts."""
    agreed = max(min(own.daily, own.recent), min(max(own.daily, own.recent), 0.0))
    return own.residual.offset + agreed


@inline
def learn_residual(own: Feature, spread: Spread, checked: Checked, j: int, expected: float) -> None:
    warm_rows = checked.context.warm_rows
    if warm_rows and not checked.frozen[j]:
        residual = checked.level[j] - expected
        learn(own.residual, spread, residual, warm_rows)
        if own.replaced:
            learn(own.shift, spread, residual - usual_residual(own), warm_rows)
    beyond = checked.trusted[j] - expected - own.residual.offset
    if not (math.isnan(beyond) or own.replaced):
        own.daily += checked.context.days * clip(beyond - own.daily, 1.0)
        own.recent += RECENT * clip(beyond - own.recent, FARTHEST)


@kernel
def regress(
    bias: Array[F64, "profiles signals"],
    terms: Array[I32, "profiles signals terms"],
    weights: Array[F64, "profiles signals terms"],
    modes: Array[F64, "profiles", MODES, "signals"],
    spreads: Array[Spread, "profiles signals"],
    knots: Array[F64, "profiles rich", KNOTS],
    schedule_of: Array[I32, "profiles rich"],
    schedules: Array[Slot, "schedules", SLOTS],
    daily: int,
    lead: float,
    slack: float,
    features: Array[F64, "features"],
    doubts: Array[F64, "features"],
    lacking: Array[F64, "signals"],
    state: Array[RegressionState, "slots"],
    steps: Array[Step, "rows"],
    values: Array[Checked, "rows"],
    out: Array[TracedExpected, "rows"],
) -> None:
    for row, step in enumerate(steps):
        checked = values[row]
        own = state[step.slot].signals
        lags = state[step.slot].lags
        profile = profile_of(checked.context, len(bias))
        signals = len(own)
        extras = 2 * signals + WAVES
        for j in range(signals):
            features[j] = checked.trusted[j]
            doubts[j] = 0.0 if math.isnan(features[j]) else EXTRAPOLATION * checked.beyond[j]
            if checked.context.warm_rows and own[j].replaced:
                features[j] = shifted(own[j], spreads[profile, j], features[j])
        centre = modes[profile, nearest_mode(modes[profile], features)]
        sweeps = 1
        for j in range(signals):
            features[signals + j] = centre[j]
            lacking[j] = math.isnan(features[j])
            if lacking[j] and own[j].replaced:
                features[j] = own[j].anchor
                sweeps = SWEEPS
        if daily:
            write_waves(step.time_of_week, slack, 2 * signals, features, doubts)
        for j, schedule in enumerate(schedule_of[profile]):
            place = extras + j * EXTRAS
            features[place + SCHEDULE] = doubts[place + SCHEDULE] = 0.0
            if schedule >= 0:
                found = scheduled(schedules[schedule], step.time_of_week + lead, slack + PUNCTUALITY)
                features[place + SCHEDULE], doubts[place + SCHEDULE] = found
            if has_extras(knots[profile, j]):
                if checked.context.afresh:
                    forget_lags(lags[j])
                write_extras(lags[j], knots[profile, j], j, place, features, doubts)

        for _ in range(sweeps):
            for j in range(signals):
                if lacking[j]:
                    stand_in = predict(bias[profile, j], terms[profile, j], weights[profile, j], features)
                    features[j] = stand_in + usual_residual(own[j])
                    if len(lags) and has_extras(knots[profile, j]):
                        write_extras(lags[j], knots[profile, j], j, extras + j * EXTRAS, features, doubts)
        for j, each in enumerate(lags):
            if has_extras(knots[profile, j]):
                keep_lags(each, not math.isnan(features[j]), extras + j * EXTRAS, features)

        expected = out[row].expected
        for j in range(signals):
            expected.level[j], expected.doubt[j] = expect(
                bias[profile, j], terms[profile, j], weights[profile, j], features, doubts, expected.terms[j]
            )
            learn_residual(own[j], spreads[profile, j], checked, j, expected.level[j])
        for k in range(len(out[row].features)):
            out[row].features[k] = features[k]


class RegressionSettings(StageSettings):
    daily: bool = False  # the time is among the features
    period: Annotated[float, Meta(ge=0)] = 0.0
    slack: Annotated[float, Meta(ge=0, le=86_400)] = 0.0  # seconds by which the plant's clock may be shifted
    adapted: bool = False  # the terms' values are written too
    traced: bool = False  # and the features


def lead_of(period: float) -> float:
    """Seconds that put a row on the hour well inside a slot."""
    return min(period, SLOT) / 2


class Regression(DetectorStage):
    settings: RegressionSettings

    def load(self) -> None:
        settings = self.settings
        signals = self.array("bias", None, None).shape[1]
        schedules = len(self.array("schedules", None, SLOTS, 2, dtype=np.float32))
        rich = self.indices("schedule_of", None, None, least=-1, below=schedules).shape[1]
        self.require(rich in (0, signals), "only some of its signals have rich features")
        count = feature_count(signals, rich > 0)
        terms = self.indices("terms", None, None, None, least=-1, below=count).shape[2]
        self.daily = settings.daily
        sizes = {"traced": count * settings.traced, "adapted": terms * settings.adapted}
        scratch = {
            "features": np.full(count, np.nan),
            "doubts": np.zeros(count),
            "lacking": np.zeros(signals),
        }
        self.bind_profiles(regress, sizes, lead=lead_of(settings.period), **scratch)

    def initial_state(self, device: str | None) -> Floats:
        state = np.zeros(self.state_width)
        lags = self.view("state", state).lags
        lags.averages = np.nan
        lags.doubts = 1
        return state


def regression_spec(settings: RegressionSettings, **arrays: np.ndarray) -> StageSpec:
    return stage_spec("regression", settings, **arrays)
