"""Pools the evidence of all a device's signals into one score, which is 1 at the limit.

Two joint charts catch what is too small in any one signal: EWMAs of the mean jump, and of the sum of
squares, in the manner of Hotelling's T-squared. The score is the strongest evidence of those and of the
signals. It is then steadied, so that a fault which comes and goes is one fault.
"""

import math

import numpy as np

from tuyere.block import Floats
from tuyere.kernels import F64, Array, Record, inline, kernel
from tuyere.model import StageSpec
from tuyere.quality import MISSING, NOT_RUNNING, PARTIAL, WARMING_UP
from tuyere.stages import StageSettings, Step, stage_spec
from tuyere.stages.detector.adaptation import NEW_FOR_DAYS, QUICK_TAIL, TROUBLED
from tuyere.stages.detector.adaptive_limits import (
    LEAST_DAYS,
    Habit,
    Law,
    LawSettings,
    Limit,
    against,
    end_habit,
    has_ended,
    is_instructive,
    learn_peak,
    relax,
    settle,
)
from tuyere.stages.detector.context import DetectorStage, profile_of
from tuyere.stages.detector.findings import Charted
from tuyere.stages.detector.series import ONSET, SERIES, capped

JUMP_WEIGHT = 1 / 2  # of the newest row in its average
SQUARES_WEIGHT = 1 / 8
CLEAR = 0.75  # the score at which an alarm ends
SURE = 2.0  # a lower score passes 1 only at its second row
LONGEST_LULL = 50  # rows
LULL_DAYS = 0.2  # and at most this long, if rows are far apart


class Joint(Record):
    mean_jump: float
    sum_of_squares: float


class JointHistory(Record):
    """By which the joint charts' limits follow the plant."""

    days: float
    troubled_days: float
    in_alarm: float  # the part of today
    habit: Habit
    mean_jump: Limit
    sum_of_squares: Limit


class JointLimits(Record):
    gain: Joint  # 1 / limit, or 0 for no limit
    usual: Joint
    weights: Array[F64, SERIES, "signals"]  # of each median in the sum of squares
    rehearsed: JointHistory  # as training ended with it


class PoolState(Record):
    history: JointHistory
    averages: Joint
    joint_since: float  # seconds since the onset
    last_score: float
    lull: float  # 0 if there has been no fault of late, else 1 more than the calm rows since
    patience: float  # calm rows for which the score is held above CLEAR
    since: Array[F64, "signals"]


class Pooled(Record):
    score: float
    duration: float  # seconds since the onset of the strongest evidence
    joint: Joint


@inline
def gather(
    limits: JointLimits, own: PoolState, charted: Charted, step: Step, pooled: Pooled
) -> tuple[int, float]:
    """Gives the number of signals judged, and the joint evidence. Writes the signals' own score."""
    context = charted.context
    if context.afresh:  # nothing shows that a fault came and went meanwhile
        own.lull = own.patience = 0.0
    score = duration = jumps = squares = 0.0
    judged = 0
    for j, evidence in enumerate(charted.evidence):
        own.since[j] = own.since[j] + context.seconds if evidence > ONSET else 0.0
        if evidence > score:
            score = evidence
            duration = own.since[j]
        for series, median in enumerate(charted.medians[j]):
            if not math.isnan(median):
                squares += min(abs(median) * limits.weights[series, j], 1.0) ** 2
        if not math.isnan(charted.jump[j]):
            jumps += abs(charted.jump[j])
            judged += 1

    averages = own.averages
    if not judged:
        pooled.score = pooled.duration = pooled.joint.mean_jump = pooled.joint.sum_of_squares = math.nan
        if step.quality == NOT_RUNNING:
            averages.mean_jump = averages.sum_of_squares = own.lull = own.patience = 0.0
        else:
            step.quality = WARMING_UP if context.warming else MISSING
        return 0, math.nan
    averages.mean_jump += JUMP_WEIGHT * (jumps / judged - limits.usual.mean_jump - averages.mean_jump)
    history = own.history
    gain = limits.gain
    excess = squares - limits.usual.sum_of_squares - averages.sum_of_squares
    if context.independent:
        averages.sum_of_squares += excess
    else:
        moved = averages.sum_of_squares + SQUARES_WEIGHT * excess
        averages.sum_of_squares = capped(moved, gain.sum_of_squares * history.sum_of_squares.gain)
    pooled.score = score
    pooled.duration = duration
    pooled.joint = averages
    jumping = against(history.mean_jump, averages.mean_jump * gain.mean_jump)
    joint = max(jumping, against(history.sum_of_squares, averages.sum_of_squares * gain.sum_of_squares))
    history.in_alarm += context.days * (joint > 1)
    return judged, min(joint, 1.0) if context.subsiding else joint


@inline
def settle_jointly(history: JointHistory, law: Law) -> None:
    settle(history.mean_jump, law, history.days, 1.0, 0.0)
    settle(history.sum_of_squares, law, history.days, 1.0, 0.0)
    history.in_alarm = 0.0


@inline
def end_day(history: JointHistory, law: Law) -> None:
    """As for a signal's charts, but a day later: what those accept, these need not."""
    lasted = history.troubled_days
    history.troubled_days = lasted + 1 if history.in_alarm > TROUBLED else 0.0
    instructive = is_instructive(history.habit, history.mean_jump, history.sum_of_squares)
    if instructive and not (history.troubled_days and lasted):
        learn_peak(history.mean_jump, law, history.days, QUICK_TAIL)
        learn_peak(history.sum_of_squares, law, history.days, QUICK_TAIL)
        history.days += 1
    elif lasted > NEW_FOR_DAYS + 1:
        history.days = max(history.days, LEAST_DAYS)
        relax(history.mean_jump)
        relax(history.sum_of_squares)
    settle_jointly(history, law)


@inline
def steadied(own: PoolState, score: float, days: float) -> float:
    """Each return of a fault keeps the score above CLEAR for longer."""
    confirmed = score > SURE or own.last_score > 1
    own.last_score = score
    lull = own.lull
    longest = min(LONGEST_LULL, LULL_DAYS / (days + 1e-12))
    if score > 1:
        if lull > 1:
            own.patience = min(own.patience + 2 * lull, longest)
        own.lull = 1
    elif lull > LONGEST_LULL:
        own.lull = own.patience = 0
    elif lull and score <= CLEAR:
        own.lull = lull + 1
        if lull < own.patience:
            return CLEAR + 0.01
    return score if confirmed else min(score, 1.0)


@inline
def conclude(own: PoolState, charted: Charted, step: Step, judged: int, joint: float, pooled: Pooled) -> None:
    own.joint_since = own.joint_since + charted.context.seconds if joint > ONSET else 0.0
    if not pooled.score > joint:
        pooled.duration = own.joint_since
    score = max(pooled.score, joint)
    pooled.score = score if charted.context.independent else steadied(own, score, charted.context.days)
    if judged < len(charted.evidence):
        step.quality = max(step.quality, PARTIAL)


@kernel
def pool(
    limits: Array[JointLimits, "profiles"],
    law: Law,
    state: Array[PoolState, "slots"],
    steps: Array[Step, "rows"],
    values: Array[Charted, "rows"],
    out: Array[Pooled, "rows"],
) -> None:
    for row, step in enumerate(steps):
        charted = values[row]
        own = state[step.slot]
        trained = limits[profile_of(charted.context, len(limits))]
        if not own.history.mean_jump.gain or has_ended(own.history.habit):
            own.history = trained.rehearsed
            end_habit(own.history.habit)
            if not own.history.days:
                own.history.mean_jump.learnt = own.history.sum_of_squares.learnt = 1.0
            settle_jointly(own.history, law)
        judged, joint = gather(trained, own, charted, step, out[row])
        if judged:
            conclude(own, charted, step, judged, joint, out[row])
        if charted.context.day_ends:
            end_day(own.history, law)


class PoolingSettings(StageSettings):
    law: LawSettings = LawSettings()


class Pooling(DetectorStage):
    settings: PoolingSettings

    def load(self) -> None:
        self.bind_profiles(pool, law=self.settings.law.packed())

    def cool(self, state: Floats) -> None:
        state[PoolState.layout.offset("averages", self.sizes) :] = 0


def pooling_spec(settings: PoolingSettings, limits: np.ndarray) -> StageSpec:
    return stage_spec("pooling", settings, limits=limits)
