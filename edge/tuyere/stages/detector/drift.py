"""What the charts have adapted to, measured against training, so that adapting hides nothing.

A signal's *shift* is its mean departure from what the trained model expects, over the last days that were not
in alarm. That of its residual is used, so a signal that others explain has none. Its *unrest* is how many
times as much it varies as in training. Either is drift once it matters, and always when the charts have
accepted a fault. So is a limit that was widened for gross excursions, once they came on most days, and a
stuck reading that has come to be believed.
"""

import math

import numpy as np

from tuyere.kernels import F64, I32, Array, Record, inline, kernel
from tuyere.model import StageSpec
from tuyere.stages import Step, stage_spec
from tuyere.stages.detector.attribution import Suspect, assign_blame
from tuyere.stages.detector.context import DetectorStage, clip, profile_of
from tuyere.stages.detector.features import feature_count
from tuyere.stages.detector.findings import Charted, Finding
from tuyere.stages.detector.series import FARTHEST, LEVEL, RESIDUAL, SERIES

SHIFT_DAYS = 3.0  # the time constant of a shift
TREND_DAYS = 10.0  # and of its trend
SURE_DAYS = 0.5
MATERIAL = 0.5  # of a signal's deviation in training; less is no drift
UNREST = 3.0  # times as much as in training
WIDER = 1.5  # times as wide as it was
GONE = 0.6  # of its threshold, at which a drift ends
ACCEPTED = 1.2  # the least strength of a fault that the charts have accepted
GROWTH = 2.0  # by which it is told again
STEADY = 0.003  # of itself a day; a slower trend is none
OVER, UNDER, RESTLESS, WIDENED, AT_REST = 0, 3, 6, 7, 8  # kinds of drift; a shift's has its course added
LEVELLING, RISING, FALLING = range(3)


class Yardstick(Record):
    """Of one series in training, in levels."""

    shift: float  # the least that lasts, and is more than chance
    deviation: float


class Departure(Record):
    shift: float
    lagging: float  # an average of the shift, whose distance behind it gives the trend


class DriftState(Record):
    series: Array[Departure, SERIES]
    accepted: float  # as the charts last counted
    strictness: float  # raises a fault that they accepted to its threshold; 0 if there is none
    strength: float  # 1 at that threshold
    blamed: float  # days for which its drift has been its own
    told: float  # the strength when it was last announced; 0 while there is no drift
    edition: float  # goes up then
    kind: float
    figure: float
    trend: float


class Found(Record):
    charted: Charted
    findings: Array[Finding, "signals"]


class Drifting(Record):
    level: Array[F64, "signals"]  # above 1 while the signal has drifted
    edition: Array[F64, "signals"]
    kind: Array[F64, "signals"]
    figure: Array[F64, "signals"]  # the size of its shift in its own unit, or its unrest
    trend: Array[F64, "signals"]  # the size of the shift's change in a day


@inline
def follow(own: DriftState, finding: Finding, days: float, jumped: bool) -> None:
    for series, departure in enumerate(own.series):
        standing = finding.series[series]
        if jumped and math.isfinite(standing.evidence):
            departure.shift = departure.lagging = standing.absorbed
        elif standing.evidence <= 1:
            news = clip(standing.departure, FARTHEST) + standing.absorbed - departure.shift
            departure.shift += news * days / SHIFT_DAYS
            departure.lagging += (departure.shift - departure.lagging) * days / TREND_DAYS


@inline
def measure(own: DriftState, finding: Finding, series: int, yardstick: Yardstick) -> None:
    """Takes the series' drift for the signal's, if it is the strongest so far."""
    standing = finding.series[series]
    departure = own.series[series]
    size = abs(departure.shift)
    if own.told:  # so that it does not come and go
        size = max(size, abs(departure.lagging))
    shifted = size / max(yardstick.shift, MATERIAL)
    unrest = max(math.sqrt(standing.variance) / yardstick.deviation, 1 / standing.noise_gain)
    restless = min(math.log(max(unrest, 1.0)) / math.log(UNREST), math.sqrt(standing.variance) / MATERIAL)
    if max(shifted, restless) > own.strength:
        own.strength = max(shifted, restless)
        trend = (departure.shift - departure.lagging) / TREND_DAYS
        course = LEVELLING if abs(trend) < STEADY * abs(departure.shift) else RISING if trend > 0 else FALLING
        own.kind = (OVER if departure.shift > 0 else UNDER) + course
        if shifted < min(restless, 1.0):
            own.kind = RESTLESS
        own.figure = unrest if own.kind == RESTLESS else abs(departure.shift) * finding.unit
        own.trend = abs(trend) * finding.unit


@inline
def conclude(own: DriftState, blame: float, days: float) -> None:
    """When the signal that explained a drift is repaired, that drift takes a moment to follow."""
    own.blamed = own.blamed + days if blame > 1 else 0.0
    if own.told and max(blame, own.strength) < GONE:
        own.told = own.strictness = 0.0
    elif (own.told or own.blamed >= SURE_DAYS) and own.strength > GROWTH * own.told:
        own.told = max(own.strength, 1.01)
        own.edition += 1


@inline
def review(
    own: DriftState, finding: Finding, series: int, yardsticks: Yardstick, j: int, days: float
) -> None:
    """By the `series` that knows the signal best. `yardsticks` are all of a profile's."""
    jumped = finding.accepted != own.accepted
    own.accepted = finding.accepted
    follow(own, finding, days, jumped)
    own.strength = 0.0
    measure(own, finding, series, yardsticks[series, j])
    if own.strength < GONE / 2 and finding.series[LEVEL].jumped_by and (own.strictness or jumped):
        measure(own, finding, LEVEL, yardsticks[LEVEL, j])
    if jumped:
        stands = (
            finding.series[LEVEL].jumped_by or finding.series[RESIDUAL].jumped_by
        ) and own.strength > GONE / 2
        own.strictness = max(ACCEPTED / own.strength, 1.0) if stands else 0.0
        own.blamed = SURE_DAYS if stands else 0.0
    own.strength *= max(own.strictness, 1.0)
    widened = (finding.widening - 1) / (WIDER - 1)
    if own.strength < min(widened, 1.0):
        own.strength = widened
        own.kind = WIDENED
        own.figure = finding.widening
    if finding.at_rest:
        own.strength = ACCEPTED
        own.kind = AT_REST
        own.blamed = SURE_DAYS


@inline
def weigh_suspect(own: DriftState, finding: Finding, series: int, deviation: float, suspect: Suspect) -> None:
    suspect.excess = own.series[series].shift ** 2 + finding.series[series].variance
    suspect.surprise = suspect.excess / deviation**2 + own.series[LEVEL].shift ** 2 * (series == RESIDUAL)
    suspect.blame = 0.0


@kernel
def watch_drift(
    yardsticks: Array[Yardstick, "profiles", SERIES, "signals"],
    terms: Array[I32, "profiles signals terms"],
    weights: Array[F64, "profiles signals terms"],
    suspects: Array[Suspect, "signals"],
    state: Array[DriftState, "slots signals"],
    steps: Array[Step, "rows"],
    values: Array[Found, "rows"],
    out: Array[Drifting, "rows"],
) -> None:
    for row, step in enumerate(steps):
        findings = values[row].findings
        context = values[row].charted.context
        signals = state[step.slot]
        due = context.sample > 0
        for j, own in enumerate(signals):
            due = due or findings[j].accepted != own.accepted
        if due:
            profile = profile_of(context, len(terms))
            for j, own in enumerate(signals):
                series = RESIDUAL if terms[profile, j, 0] >= 0 else LEVEL
                review(own, findings[j], series, yardsticks[profile], j, context.sample)
                weigh_suspect(own, findings[j], series, yardsticks[profile, series, j].deviation, suspects[j])
            for j, own in enumerate(signals):
                if own.strength > GONE:
                    assign_blame(terms[profile], weights[profile], suspects, j, own.strength)
            for j, own in enumerate(signals):
                conclude(own, own.strength if findings[j].at_rest else suspects[j].blame, context.sample)
        drifting = out[row]
        for j, own in enumerate(signals):
            drifting.level[j] = own.told
            drifting.edition[j] = own.edition
            drifting.kind[j] = own.kind
            drifting.figure[j] = own.figure
            drifting.trend[j] = own.trend


class Drift(DetectorStage):
    """Reads the charts' `charted` and `findings`."""

    def load(self) -> None:
        signals = self.array("weights", None, None, None).shape[1]
        terms = self.indices("terms", None, None, None, least=-1, below=feature_count(signals, rich=True))
        self.require(terms.shape[2] > 0, "it has no terms")
        self.bind_profiles(watch_drift, suspects=Suspect.zeros(signals))


def drift_spec(yardsticks: np.ndarray, terms: np.ndarray, weights: np.ndarray) -> StageSpec:
    return stage_spec("drift", yardsticks=yardsticks, terms=terms, weights=weights)
