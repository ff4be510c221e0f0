"""Lab results correct a soft sensor, however late they come."""

import math
from typing import Annotated

import msgspec
import numpy as np

from tuyere.block import Floats
from tuyere.kernels import lab
from tuyere.model import StageSpec
from tuyere.stages.stage import Stage
from tuyere.stages.steps import Steps

Positive = Annotated[float, msgspec.Meta(gt=0, le=1e300)]
NotNegative = Annotated[float, msgspec.Meta(ge=0, le=1e300)]

MAX_FEATURES = 12
MAX_QUEUE = 512
MAX_TIERS = 8
REMEMBERED = 32  # results, so that one sent twice counts once


class LabSettings(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """Times are in seconds. Variances are in units of the noise of one result."""

    delay: NotNegative | None = None  # results also come in the last column, and are used this much later
    period: Positive  # between steps
    hold: Positive  # a sample is matched with a step at most this far from it
    reach: Positive  # how old a sample may be
    pace: Positive  # between results
    passing: NotNegative = 0.0  # the variance of the error that passes
    fading: Positive = 1.0  # its time constant
    drift: NotNegative = 0.1  # the variance that the bias gains from one result to the next
    slope_drift: NotNegative = 0.0
    limit: Positive  # a result further than this from the corrected prediction is suspect
    wildest: Positive  # one further than this from the model's own is refused
    persistence: NotNegative = 0.0  # suspects that agree for longer than this are believed
    floor: float | None = None


class Lab(Stage):
    """Reads value, low, high, any features, and with a `delay` the target. Writes value, low and high."""

    width = 3
    takes_lab_results = True

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        self._given = given = self.settings(LabSettings)
        features = in_width - 3 - (given.delay is not None)
        self.require(0 <= features <= MAX_FEATURES, f"it takes at most {MAX_FEATURES} features")
        self._terms, self._size = 2 + features, lab.FEATURES + features
        queue = 0 if given.delay is None else int(min(2 * given.delay / given.period + 4, MAX_QUEUE))
        spans = given.period * (lab.TIER - 1) * lab.THINNING ** np.arange(MAX_TIERS - 1)
        self._tiers = 1 + int((spans < given.reach).sum())
        self._history = lab.HEAD + self._terms + self._terms**2 + queue * self._size
        self.state_width = self._history + self._tiers * (1 + lab.TIER * self._size) + 2 * REMEMBERED
        settings = np.array([
            given.delay or 0.0, given.period, given.pace, given.passing, given.fading, given.drift,
            given.slope_drift, given.limit, given.wildest, given.persistence,
            -math.inf if given.floor is None else given.floor,
        ], float)  # fmt: skip
        shared = settings, self._terms, np.empty(self._terms)
        self._take_result = lab.take_result.bind(*shared)
        self._correct = lab.correct.bind(
            *shared, queue, self._tiers, np.empty(self._size), in_width, self.state_width
        )

    def initial_state(self, device: str | None) -> Floats:
        state = np.zeros(self.state_width)
        state[[lab.NOW, lab.SAMPLED]], state[lab.STRETCH] = -math.inf, 1.0
        priors = [self._given.passing, lab.BIAS_PRIOR, *[lab.SLOPE_PRIOR] * (self._terms - 2)]
        state[lab.HEAD + self._terms :][: self._terms**2] = np.diag(priors).ravel()
        self._tiers_of(state)[:, 1:] = state[-2 * REMEMBERED :] = np.nan
        return state

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        self._correct(state, len(values), steps.slot, steps.time, values, out)

    def tell(self, state: Floats, fact: str, *numbers: float) -> bool:
        """`lab`, the time sampled and the result. False for a repeat, a result that cannot be true, or a
        time for which there is no prediction."""
        if fact != "lab":
            return False
        told = state[-2 * REMEMBERED :].reshape(-1, 2)
        entry = self._step_at(state, numbers[0])
        if entry is None or (told == numbers).all(axis=1).any():
            return False
        entry[lab.TIME], entry[lab.RESULT] = numbers
        if not self._take_result(state, entry):
            return False
        told[:] = np.vstack([numbers, told[:-1]])
        return True

    def _tiers_of(self, state: Floats) -> Floats:
        return state[self._history : -2 * REMEMBERED].reshape(self._tiers, -1)

    def _step_at(self, state: Floats, time: float) -> Floats | None:
        """Interpolated between the steps that are kept, which are further apart the older they are."""
        steps = self._tiers_of(state)[:, 1:].reshape(-1, self._size)
        steps = steps[steps[:, lab.TIME] <= state[lab.NOW]]
        near = max(self._given.hold, 2 * lab.THINNING * (state[lab.NOW] - time) / lab.TIER)
        steps = steps[np.abs(steps[:, lab.TIME] - time) <= near]
        if not len(steps) or not math.isfinite(time):
            return None
        steps = steps[np.argsort(steps[:, lab.TIME])]
        times = steps[:, lab.TIME]
        if not times[0] - self._given.hold <= time <= times[-1] + self._given.hold:
            return None
        return np.array([np.interp(time, times, column) for column in steps.T])
