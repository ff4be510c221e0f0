"""Pools the evidence of all a device's signals into one score, which is 1 at the limit.

Two joint charts catch what is too small in any one signal: EWMAs of the mean jump, and of the sum of
squares, in the manner of Hotelling's T-squared. The score is the strongest evidence of those and of the
signals. It is then steadied, so that a fault which comes and goes is one fault.
"""

import math

import numpy as np

from tuyere.kernels import F64, Array, Record, inline, kernel
from tuyere.model import StageSpec
from tuyere.quality import MISSING, NOT_RUNNING, PARTIAL, WARMING_UP
from tuyere.stages import Step, stage_spec
from tuyere.stages.detector.context import DetectorStage, profile_of
from tuyere.stages.detector.control_charts import SERIES, Charted, capped

JUMP_WEIGHT = 1 / 2  # of the newest row in its average
SQUARES_WEIGHT = 1 / 8
CLEAR = 0.75  # the score at which an alarm ends
SURE = 2.0  # a lower score passes 1 only at its second row
ONSET = 0.5  # a fault's duration counts from when its evidence passed this
LONGEST_LULL = 50  # rows


class Joint(Record):
    mean_jump: float
    sum_of_squares: float


class JointLimits(Record):
    gain: Joint  # 1 / limit, or 0 for no limit
    usual: Joint
    weights: Array[F64, SERIES, "signals"]  # of each median in the sum of squares


class PoolState(Record):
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
    excess = squares - limits.usual.sum_of_squares - averages.sum_of_squares
    if context.independent:
        averages.sum_of_squares += excess
    else:
        moved = averages.sum_of_squares + SQUARES_WEIGHT * excess
        averages.sum_of_squares = capped(moved, limits.gain.sum_of_squares)
    pooled.score = score
    pooled.duration = duration
    pooled.joint = averages
    gain = limits.gain
    return judged, max(averages.mean_jump * gain.mean_jump, averages.sum_of_squares * gain.sum_of_squares)


@inline
def steadied(own: PoolState, score: float) -> float:
    """Each return of a fault keeps the score above CLEAR for longer."""
    confirmed = score > SURE or own.last_score > 1
    own.last_score = score
    lull = own.lull
    if score > 1:
        if lull > 1:
            own.patience = min(own.patience + 2 * lull, LONGEST_LULL)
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
    pooled.score = score if charted.context.independent else steadied(own, score)
    if judged < len(charted.evidence):
        step.quality = max(step.quality, PARTIAL)


@kernel
def pool(
    limits: Array[JointLimits, "profiles"],
    state: Array[PoolState, "slots"],
    steps: Array[Step, "rows"],
    values: Array[Charted, "rows"],
    out: Array[Pooled, "rows"],
) -> None:
    for row, step in enumerate(steps):
        charted = values[row]
        own = state[step.slot]
        judged, joint = gather(limits[profile_of(charted.context, len(limits))], own, charted, step, out[row])
        if judged:
            conclude(own, charted, step, judged, joint, out[row])


class Pooling(DetectorStage):
    def load(self) -> None:
        self.bind_profiles(pool)


def pooling_spec(limits: np.ndarray) -> StageSpec:
    return stage_spec("pooling", limits=limits)
