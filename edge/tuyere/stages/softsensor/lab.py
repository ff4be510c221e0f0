"""Lab results correct a soft sensor, however late they come.

A Kalman filter follows the model's error as a sum of terms: one that passes (a Gauss-Markov process), a
lasting bias, and a slope on each of a few features (random walks). Each result is a measurement of that sum,
set against the prediction that was made when its sample was taken. So predictions are kept, more thinly the
older they are. Results that the interval misses widen it, by adaptive conformal inference.

The estimate is unreliable while results have widened the interval or moved the bias too far, or are refused.
"""

import math
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from tuyere.block import Floats
from tuyere.kernels import F64, Array, Record, cells_of, inline, kernel
from tuyere.model import StageSpec
from tuyere.stages import Stage, StageSettings, Step, stage_spec
from tuyere.stages.adaptive_conformal import (
    MOST_STRETCH,
    MOVED,
    REFUSED,
    WIDENED,
    CheckedEstimate,
    Doubt,
    Estimate,
    adapt,
    stretched,
    weigh,
)

Positive = Annotated[float, Meta(gt=0, le=1e300)]
NotNegative = Annotated[float, Meta(ge=0, le=1e300)]

MAX_FEATURES = 12
MAX_QUEUE = 512
MAX_TIERS = 8
TIER = 256  # samples in each tier of the history
THINNING = 8  # each tier's samples are this much further apart than the last one's
REMEMBERED = 32  # results, so that one sent twice counts once
MOST_REFUSED = 7  # results in a row
MENDED = 16  # results in a row, none suspect. Errors of thrice the usual size give such a run once in 450
MENDED_STRETCH = 2.0
PASSING, BIAS, SLOPES = range(3)  # the terms
BIAS_PRIOR = 1.0
SLOPE_PRIOR = 0.01


class LabSettings(StageSettings, kw_only=True):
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

    @property
    def most_bias(self) -> float:
        """Six usual errors. With a delay, `limit` was tuned down from three, so at least half the range."""
        return max(2 * self.limit, 0.0 if self.delay is None else self.wildest / 10)


class FilterTuning(Record):
    """The settings that the kernels need."""

    delay: float
    period: float
    pace: float
    passing: float
    fading: float
    drift: float
    slope_drift: float
    limit: float
    wildest: float
    persistence: float
    floor: float
    most_bias: float


class Uncorrected(Record):
    estimate: Estimate
    features: Array[F64, "features"]
    result: Array[F64, "results"]  # one column if there is a delay, or else none


class KeptStep(Record):
    """What is kept of a step."""

    time: float
    value: float  # uncorrected
    low: float  # these two are as they were published
    high: float
    result: float
    features: Array[F64, "features"]


class Tier(Record):
    newest: float
    samples: Array[KeptStep, TIER]


class Told(Record):
    time: float
    result: float  # NaN if it was refused


class Filter(Record):
    now: float
    sampled: float  # the time of the latest result
    stretch: float  # of the interval
    suspect: float  # the least innovation in a run of wild ones, or 0
    suspect_since: float
    queue_start: float
    queued: float
    terms: Array[F64, "terms"]
    covariance: Array[F64, "terms terms"]
    queue: Array[KeptStep, "queue"]  # results that wait for their delay
    history: Array[Tier, "tiers"]
    told: Array[Told, REMEMBERED]  # the newest first; of the queue's, only those refused


@inline
def regressor(sample: KeptStep, term: int) -> float:
    return 1.0 if term < SLOPES else float(sample.features[term - SLOPES])


@inline
def time_update(tuning: FilterTuning, own: Filter, seconds: float) -> None:
    """The passing error fades, and all terms grow less certain, but never less than at the start."""
    kept = math.exp(-seconds / tuning.fading)
    own.terms[PASSING] *= kept
    for j in range(len(own.terms)):
        own.covariance[PASSING, j] *= kept
        own.covariance[j, PASSING] *= kept
    own.covariance[PASSING, PASSING] += tuning.passing * (1 - kept * kept)
    for j in range(BIAS, len(own.terms)):
        drift = tuning.drift if j == BIAS else tuning.slope_drift
        room = (BIAS_PRIOR if j == BIAS else SLOPE_PRIOR) + drift - own.covariance[j, j]
        own.covariance[j, j] += max(0.0, min(drift * max(1.0, seconds / tuning.pace), room))


@inline
def robust(tuning: FilterTuning, own: Filter, time: float, innovation: float) -> float:
    """The wilder a result, the less it counts. If a run of them agrees, the bias has really jumped."""
    if abs(innovation) <= tuning.limit:
        own.suspect = 0.0
        return innovation
    if innovation * own.suspect <= 0:
        own.suspect = innovation
        own.suspect_since = time
    elif abs(innovation) < abs(own.suspect):
        own.suspect = innovation
    if abs(time - own.suspect_since) > tuning.persistence:
        own.terms[BIAS] += own.suspect
        own.suspect = 0.0
        return 0.0
    return tuning.limit**2 / innovation


@inline
def remember(own: Filter, time: float, result: float) -> None:
    for k in range(REMEMBERED - 1, 0, -1):
        own.told[k] = own.told[k - 1]
    own.told[0].time = time
    own.told[0].result = result


@inline
def measurement_update(tuning: FilterTuning, gain: F64, own: Filter, sample: KeptStep) -> bool:
    """False if the result cannot be true. `gain` is scratch, for the Kalman gain times `variance`."""
    innovation = sample.result - sample.value
    if not abs(innovation) <= tuning.wildest:
        if sample.time != own.told[0].time:
            remember(own, sample.time, math.nan)
        return False
    missed = 0.0 if sample.low <= sample.result <= sample.high else 1.0
    rate = 0.1 / math.sqrt(1 + tuning.delay / tuning.pace)  # results on their way make it overshoot
    own.stretch = min(max(own.stretch * math.exp(adapt(rate, missed)), 0.02), 10.0)
    time_update(tuning, own, max(sample.time - own.sampled, 0.0))
    own.sampled = max(sample.time, own.sampled)
    variance = 1.0
    for i in range(len(gain)):
        gain[i] = 0.0
        for j in range(len(gain)):
            gain[i] += own.covariance[i, j] * regressor(sample, j)
        variance += gain[i] * regressor(sample, i)
        innovation -= own.terms[i] * regressor(sample, i)
    innovation = robust(tuning, own, sample.time, innovation)
    for i in range(len(gain)):
        own.terms[i] += gain[i] * innovation / variance
        for j in range(len(gain)):
            own.covariance[i, j] -= gain[i] * gain[j] / variance
    return True


@inline
def has_mended(own: Filter) -> bool:
    """The interval narrows by only 1% for each result, so it shows that far too late."""
    ordinary = 0
    for told in own.told:
        ordinary += told.time > own.suspect_since and not math.isnan(told.result)
    return ordinary >= MENDED and own.suspect == 0


@kernel
def take_result(tuning: FilterTuning, gain: Array[F64, "terms"], own: Filter, sample: KeptStep) -> int:
    if not measurement_update(tuning, gain, own, sample):
        return 0
    remember(own, sample.time, sample.result)
    if own.stretch > MOST_STRETCH and has_mended(own):
        own.stretch = MENDED_STRETCH  # or the next suspect would bring the doubt back
    return 1


@inline
def take_due_results(tuning: FilterTuning, gain: F64, own: Filter, now: float) -> None:
    if now < own.now:  # the clock was set back, so no queued result would fall due
        own.queued = 0
        own.sampled += now - own.now
    own.now = now
    while own.queued >= 1 and now - own.queue[int(own.queue_start)].time >= tuning.delay - 1e-6:
        measurement_update(tuning, gain, own, own.queue[int(own.queue_start)])
        own.queue_start = (int(own.queue_start) + 1) % len(own.queue)
        own.queued -= 1


@inline
def keep(tuning: FilterTuning, own: Filter, sample: KeptStep) -> None:
    """In the queue if it has a result, and in each tier of the history that is due another."""
    room = len(own.queue)
    if own.queued < room and not math.isnan(sample.result):
        end = int(own.queue_start + own.queued)
        since = sample.time - own.queue[(end + room - 1) % room].time
        if own.queued == 0 or since >= tuning.delay / (room - 1):  # else thinned, to fit
            own.queue[end % room] = sample
            own.queued += 1
    apart = 0.5 * tuning.period
    for level, tier in enumerate(own.history):
        if not 0 <= sample.time - tier.samples[int(tier.newest)].time < apart:
            tier.newest = (int(tier.newest) + 1) % TIER
            tier.samples[int(tier.newest)] = sample
        apart = (apart if level else tuning.period) * THINNING


@inline
def count_refused(own: Filter) -> int:
    """Since the latest result that was used."""
    count = 0
    while count < REMEMBERED and math.isnan(own.told[count].result) and own.told[count].time > own.sampled:
        count += 1
    return count


@inline
def check(tuning: FilterTuning, own: Filter, step: Step, doubt: Doubt) -> None:
    doubt.level = doubt.reason = doubt.amount = 0.0
    if own.stretch > 1 and not has_mended(own):
        weigh(doubt, step, WIDENED, own.stretch, MOST_STRETCH)
    weigh(doubt, step, MOVED, own.terms[BIAS], tuning.most_bias)
    weigh(doubt, step, REFUSED, float(count_refused(own)), MOST_REFUSED)


@kernel
def correct(
    tuning: FilterTuning,
    gain: Array[F64, "terms"],
    sample: KeptStep,
    state: Array[Filter, "slots"],
    steps: Array[Step, "rows"],
    values: Array[Uncorrected, "rows"],
    out: Array[CheckedEstimate, "rows"],
) -> None:
    for row, step in enumerate(steps):
        own = state[step.slot]
        given = values[row]
        take_due_results(tuning, gain, own, step.time)
        age = max(step.time - own.sampled, 0.0)
        predicted = given.estimate.value
        value = predicted + own.terms[BIAS]
        if own.terms[PASSING] != 0:
            value += own.terms[PASSING] * math.exp(-age / tuning.fading)
        for j, x in enumerate(given.features):
            value += own.terms[SLOPES + j] * x
        stretch = own.stretch
        if stretch < 1:  # an interval that results have narrowed widens again when they stop
            stretch += (1 - stretch) * min(max((age - tuning.delay) / tuning.pace - 2, 0.0) / 10, 1.0)
        out[row].value = tuning.floor if value < tuning.floor else value
        out[row].low = stretched(value, given.estimate.low - predicted, stretch, tuning.floor, math.inf)
        out[row].high = stretched(value, given.estimate.high - predicted, stretch, tuning.floor, math.inf)
        check(tuning, own, step, out[row].doubt)
        if not math.isnan(value):
            sample.time = step.time
            sample.value = predicted
            sample.low = out[row].low
            sample.high = out[row].high
            sample.result = given.result[0] if len(given.result) else math.nan
            sample.features = given.features
            keep(tuning, own, sample)


class LabCorrection(Stage):
    takes_lab_results = True
    settings: LabSettings

    def load(self) -> None:
        given = self.settings
        results = int(given.delay is not None)
        features = self.in_width - 3 - results
        self.require(0 <= features <= MAX_FEATURES, f"it takes at most {MAX_FEATURES} features")
        spans = given.period * (TIER - 1) * THINNING ** np.arange(MAX_TIERS - 1)
        sizes = {
            "features": features,
            "results": results,
            "queue": 0 if given.delay is None else int(min(2 * given.delay / given.period + 4, MAX_QUEUE)),
            "tiers": 1 + int((spans < given.reach).sum()),
        }
        numbers = {name: getattr(given, name) or 0.0 for name in FilterTuning.layout.fields}
        if given.floor is None:
            numbers["floor"] = -math.inf
        shared = {"tuning": FilterTuning.pack(**numbers), "gain": np.empty(SLOPES + features)}
        self.bind(correct, sizes, sample=KeptStep.zeros(features=features), **shared)
        self._take_result = take_result.bind(sizes, **shared)

    def initial_state(self, device: str | None) -> Floats:
        state = np.zeros(self.state_width)
        own = self.view("state", state)
        own.now = own.sampled = -math.inf
        own.stretch = 1.0
        own.covariance = np.diag([self.settings.passing, BIAS_PRIOR, *[SLOPE_PRIOR] * self.sizes["features"]])
        own.history.samples = own.told = np.nan
        return state

    def tell(self, state: Floats, fact: str, *numbers: float) -> bool:
        """`lab`, the time sampled and the result. False for a repeat, a result that cannot be true, or a
        time for which there is no prediction."""
        if fact != "lab":
            return False
        own = self.view("state", state)
        cells = self._sample_at(own, numbers[0])
        if cells is None or (cells_of(own.told) == numbers).all(axis=1).any():
            return False
        sample = KeptStep.view(cells, **self.sizes)
        sample.time, sample.result = numbers
        return bool(self._take_result(state, cells))

    def _sample_at(self, own: Any, time: float) -> Floats | None:
        """Interpolated between those of the history."""
        hold = self.settings.hold
        near = max(hold, 2 * THINNING * (own.now - time) / TIER)
        samples = own.history.samples.ravel()
        samples = samples[(samples.time <= own.now) & (np.abs(samples.time - time) <= near)]
        samples = samples[np.argsort(samples.time)]
        times = samples.time
        if not (len(times) and times[0] - hold <= time <= times[-1] + hold):
            return None
        return np.array([np.interp(time, times, column) for column in cells_of(samples).T])


def lab_spec(settings: LabSettings) -> StageSpec:
    return stage_spec("lab", settings)
