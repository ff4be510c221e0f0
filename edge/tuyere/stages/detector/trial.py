"""Pooling for a model that was trained without a device column.

Any live device may be the one that it was trained on, so each begins on trial. One that is unlike the profile
during its trial, while others are reporting too, is taken for another device, and warms up.
"""

import math
from collections.abc import Iterator

import numpy as np

from tuyere.block import Floats
from tuyere.kernels import F64, Array, Record, inline, kernel
from tuyere.model import StageSpec
from tuyere.quality import WARMING_UP
from tuyere.stages import Step, Steps, stage_spec
from tuyere.stages.detector.context import NEWCOMER, DetectorStage, profile_of
from tuyere.stages.detector.control_charts import Charted
from tuyere.stages.detector.pooling import JointLimits, Pooled, PoolState, conclude, gather

TRIAL_ROWS = 48
FIRST_ROWS = 2  # after which the other devices, if there are any, have been heard


class TrialState(Record):
    pool: PoolState
    rows_left: float
    present: float  # it has been judged, or is not on trial. Being admitted is not enough


class OnTrial(Record):
    charted: Charted
    outside: Array[F64, "signals"]


class Tried(Record):
    pooled: Pooled
    outside: Array[F64, "signals"]  # NaN while the range may be some other device's
    newcomer: float


@inline
def has_company(state: TrialState, slot: int) -> bool:
    present = 0
    for other, own in enumerate(state):
        present += other != slot and own.present != 0
    return present > 0


@kernel
def pool_on_trial(
    limits: Array[JointLimits, "profiles"],
    state: Array[TrialState, "slots"],
    steps: Array[Step, "rows"],
    values: Array[OnTrial, "rows"],
    out: Array[Tried, "rows"],
) -> None:
    for row, step in enumerate(steps):
        charted = values[row].charted
        own = state[step.slot]
        tried = out[row]
        tried.outside = values[row].outside
        tried.newcomer = False
        profile = profile_of(charted.context, len(limits))
        judged, joint = gather(limits[profile], own.pool, charted, step, tried.pooled)
        doubted = False
        if judged and own.rows_left:
            own.rows_left -= 1
            own.present = True
            if max(tried.pooled.score, joint) > 1:
                tried.newcomer = has_company(state, step.slot)
                doubted = tried.newcomer != 0 or TRIAL_ROWS - own.rows_left <= FIRST_ROWS
        if doubted:
            step.quality = WARMING_UP
            tried.pooled.score = tried.pooled.duration = math.nan
            for j in range(len(tried.outside)):
                tried.outside[j] = math.nan
        elif judged:
            conclude(own.pool, charted, step, judged, joint, tried.pooled)


class PoolingOnTrial(DetectorStage):
    """Reads what the control charts wrote, and then the sensor checks' `outside`."""

    interrupts = True

    def load(self) -> None:
        self.bind_profiles(pool_on_trial)
        self._rows_left = TrialState.layout.offset("rows_left", self.sizes)

    def initial_state(self, device: str | None) -> Floats:
        state = np.zeros(self.state_width)
        own = self.view("state", state)
        own.rows_left = TRIAL_ROWS if device else 0
        own.present = not device
        return state

    def uninterrupted(self, steps: Steps, state: Floats) -> int | None:
        rows_left = state[:, self._rows_left]
        if not np.count_nonzero(rows_left):
            return None
        slots = steps.slot
        seen = set()
        for row in np.flatnonzero(rows_left[slots]):
            if slots[row] in seen:
                return int(row)
            seen.add(slots[row])
        return len(steps) if seen else None

    def facts(self, steps: Steps, out: Floats) -> Iterator[tuple[int, str]]:
        for row in np.flatnonzero(self.view("out", out).newcomer):
            yield int(steps.device[row]), NEWCOMER


def trial_spec(limits: np.ndarray) -> StageSpec:
    return stage_spec("pooling-on-trial", limits=limits)
