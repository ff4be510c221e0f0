"""Charts each signal's level and its residual, as `series.py` says, and adapts both to the plant.

A signal's evidence is the strongest of its charts'.
"""

import math

import numpy as np

from tuyere.block import Floats
from tuyere.kernels import F64, I32, Array, Record, inline, kernel
from tuyere.model import StageSpec
from tuyere.stages import StageSettings, Step, stage_spec
from tuyere.stages.detector.adaptation import (
    Rehearsed,
    begin,
)
from tuyere.stages.detector.adaptive_limits import Law, LawSettings
from tuyere.stages.detector.baseline import Baseline, Spread, adjusted, learn
from tuyere.stages.detector.context import PAUSE, DetectorStage, RowContext, clip, profile_of
from tuyere.stages.detector.correction import (
    corrected_by,
    correction_sizes,
)
from tuyere.stages.detector.findings import Charted, Finding, Standing
from tuyere.stages.detector.regression import Expected
from tuyere.stages.detector.repairs import notice_repair
from tuyere.stages.detector.scaling import Scaling, in_own_unit, within_bounds
from tuyere.stages.detector.sensor_checks import Checked
from tuyere.stages.detector.series import (
    ACTIVITY,
    AFTERMATH,
    CHARTS,
    FORECAST_ERROR,
    LEVEL,
    MEDIAN,
    ONSET,
    RESIDUAL,
    SERIES,
    ChartLimits,
    Series,
    Statistics,
    checkable,
    judge,
    subside,
)
from tuyere.stages.detector.signal_state import SignalState, adapt, settle_signal, take_sample

MOST_TERMS = 64  # of a regression whose weights are corrected


class ChartState(Record):
    after_repair: float  # rows left
    signals: Array[SignalState, "signals"]
    baselines: Array[Baseline, "signals"]  # of a new device's residuals


class Predicted(Record):
    checked: Checked
    expected: Expected


class Work(Record):
    """On one series, within a row."""

    gain: float  # of a new device's baseline
    per_gain: float
    excess: float  # over what is expected, by the chart with the most to say
    found: Statistics


class TracedCharts(Record):
    charted: Charted
    findings: Array[Finding, "signals"]
    statistics: Array[Statistics, SERIES, "traced"]  # for training


@inline
def residual_of(given: Predicted, j: int, baseline: Baseline, spread: Spread, work: Work) -> float:
    """From what training expects, and by a new device's baseline. It begins the `work` on both series."""
    checked = given.checked
    residual: float = checked.level[j]
    if residual < math.inf:
        residual = math.nan if checked.frozen[j] else residual - given.expected.level[j]
    work[LEVEL].per_gain = 1 / checked.gain[j]
    work[RESIDUAL].gain = work[RESIDUAL].per_gain = 1.0
    work[LEVEL].excess = work[RESIDUAL].excess = 0.0
    if not checked.context.warm_rows:
        return residual
    found = adjusted(baseline, residual)
    learn(baseline, spread, residual, checked.context.warm_rows)
    work[RESIDUAL].gain = baseline.gain
    work[RESIDUAL].per_gain = 1 / baseline.gain
    return found


@inline
def depart(own: SignalState, given: Predicted, j: int, residual: float, finding: Finding) -> None:
    """Takes what has been adapted to from both series."""
    of_level, of_residual = finding.series[LEVEL], finding.series[RESIDUAL]
    of_level.absorbed = own.series[LEVEL].centre
    of_level.departure = given.checked.adjusted[j] - of_level.absorbed
    of_residual.absorbed = own.series[RESIDUAL].centre
    if math.isfinite(residual):
        of_residual.absorbed += corrected_by(own.correction, given.expected.terms[j])
    of_residual.departure = residual - of_residual.absorbed


@inline
def allow_for(scaling: Scaling, given: Predicted, j: int, standing: Standing, work: Work) -> None:
    """A residual is less by what would be impossible to expect, and by the doubt in the rest."""
    level = given.checked.level[j]
    if math.isfinite(standing.departure):
        expected = level - standing.departure * work.per_gain
        residual = standing.departure + work.gain * (expected - within_bounds(scaling, level, expected))
        work.excess = clip(residual, work.gain * given.expected.doubt[j])
        standing.departure = residual - work.excess


@inline
def chart_series(
    own: Series, trained: ChartLimits, context: RowContext, prompt: int, standing: Standing, work: Work
) -> None:
    standing.evidence, excess = judge(own, trained, standing.departure, context, prompt, work.found)
    standing.variance = own.variance
    standing.noise_gain = own.noise_gain
    standing.jumped_by = own.jumped_by
    work.excess += excess


@inline
def explain(
    own: SignalState,
    trained: ChartLimits,
    j: int,
    scaling: Scaling,
    level: float,
    work: Work,
    finding: Finding,
) -> float:
    """Gives the expected reading. The predictor knows it best, unless the level has more to say."""
    of_level, of_residual = finding.series[LEVEL].evidence, finding.series[RESIDUAL].evidence
    series = LEVEL if math.isnan(of_residual) or (of_level >= 1 and of_level > of_residual) else RESIDUAL
    chart = own.series[series].chart
    strongest = MEDIAN
    if chart.evidence > ONSET:
        strongest = checkable(int(chart.strongest), finding.series[series].departure, work[series].found)
    finding.accepted = own.accepted
    finding.widening = max(own.series[LEVEL].widening, own.series[RESIDUAL].widening)
    finding.unit = scaling.scale * work[series].per_gain
    finding.reason = series * CHARTS + strongest
    mean = chart.ewma if abs(chart.ewma) > abs(chart.recent) else chart.recent
    finding.figure = finding.unit * (chart.movement if strongest == ACTIVITY else mean)
    usual = trained[series, j].usual_activity * trained[series, j].noise
    finding.usual = finding.unit * usual / own.series[series].noise_gain
    if series == LEVEL and scaling.predicted and not of_level >= 1:
        return math.nan
    return in_own_unit(scaling, level, level - work[series].excess * work[series].per_gain)


@inline
def weigh(own: SignalState, finding: Finding, missing: bool, seconds: float, stale_after: float) -> None:
    """Silence is no acquittal, until the signal has an alarm of its own for that."""
    own.missing_for = own.missing_for + seconds if missing else 0.0
    if not (missing and own.missing_for < stale_after):
        own.evidence = own.contribution = 0.0
        for standing in finding.series:
            if not math.isnan(standing.evidence):
                own.evidence = max(own.evidence, standing.evidence)
                own.contribution += standing.evidence * standing.evidence


@kernel
def chart_signals(
    limits: Array[ChartLimits, "profiles", SERIES, "signals"],
    rehearsed: Array[Rehearsed, "rehearsals", SERIES, "signals"],
    scalings: Array[Scaling, "profiles signals"],
    sources: Array[I32, "profiles signals adapted"],
    law: Law,
    stale_after: float,
    prompt: int,
    follows: int,
    work: Array[Work, "signals", SERIES],
    factor: Array[F64, "weights weights"],
    state: Array[ChartState, "slots"],
    steps: Array[Step, "rows"],
    values: Array[Predicted, "rows"],
    out: Array[TracedCharts, "rows"],
) -> None:
    """Its loops are short, so that the processor can work on several signals at once."""
    for row, step in enumerate(steps):
        given = values[row]
        charted = out[row].charted
        findings = out[row].findings
        charted.context = given.checked.context
        context = charted.context
        profile = profile_of(context, len(limits))
        trained = limits[profile]
        device = state[step.slot]
        device.after_repair = max(device.after_repair - 1, 0.0)
        for j, own in enumerate(device.signals):
            if not (own.series[LEVEL].begun and own.series[RESIDUAL].begun):
                for series, each in enumerate(own.series):
                    if not each.begun:
                        begin(each, trained[series, j], rehearsed[profile % len(rehearsed), series, j])
                settle_signal(own, trained, j, law)
            residual = residual_of(given, j, device.baselines[j], trained[RESIDUAL, j].spread, work[j])
            depart(own, given, j, residual, findings[j])
            allow_for(scalings[profile, j], given, j, findings[j].series[RESIDUAL], work[j, RESIDUAL])

        for j, own in enumerate(device.signals):
            for series, each in enumerate(own.series):
                standing = findings[j].series[series]
                if notice_repair(own, series, trained[series, j], standing, device.after_repair > 0):
                    device.after_repair = AFTERMATH
                chart_series(each, trained[series, j], context, prompt, standing, work[j, series])
                found = work[j, series].found
                charted.medians[j, series] = found.median * each.limits[MEDIAN].gain * law.width
                if len(out[row].statistics[series]):
                    out[row].statistics[series, j] = found

        for j, own in enumerate(device.signals):
            if context.subsiding:
                for each in own.series:
                    subside(each.chart)
            level = given.checked.level[j]
            charted.expected[j] = explain(own, trained, j, scalings[profile, j], level, work[j], findings[j])
            weigh(own, findings[j], math.isnan(level), context.seconds, stale_after)
            findings[j].at_rest = given.checked.at_rest[j]
            charted.evidence[j] = own.evidence
            charted.contribution[j] = own.contribution
            of_level = own.series[LEVEL]
            known = given.checked.gain[j] != 0 and (math.isfinite(level) or not context.independent)
            charted.level[j] = of_level.chart.last if known else math.nan
            jump = work[j, LEVEL].found.forecast_error
            charted.jump[j] = jump * of_level.limits[FORECAST_ERROR].gain * law.width

        if context.sample and follows:
            for j, terms in enumerate(given.expected.terms):
                standing = findings[j].series[RESIDUAL]
                take_sample(device.signals, j, sources[profile, j], standing, terms, context.sample)
        if context.day_ends:
            for j, own in enumerate(device.signals):
                adapt(own, trained, j, law, follows, factor)


class ChartSettings(StageSettings):
    stale_after: float = 0.0  # seconds for which a missing signal keeps its evidence
    law: LawSettings = LawSettings()
    prompt: bool = False  # no alarm is raised for a gross excursion that is over
    follows: bool = True  # else only the limits are learnt, as in training
    traced: bool = False  # every statistic is written too


class ControlCharts(DetectorStage):
    """Reads all that the sensor checks wrote, and then an `Expected`.

    `sources` has the signal that each corrected term is made from, or -1.
    """

    settings: ChartSettings

    def load(self) -> None:
        settings = self.settings
        signals = self.array("scalings", None, None, None).shape[1]
        terms = self.indices("sources", None, None, None, least=-1, below=signals).shape[2]
        self.require(terms <= MOST_TERMS, "it has too many terms")
        sizes = {"traced": signals * settings.traced} | correction_sizes(terms)
        scratch = {"work": Work.zeros(signals, SERIES), "factor": np.zeros([sizes["weights"]] * 2)}
        self.bind_profiles(chart_signals, sizes, law=settings.law.packed(), **scratch)
        self.require(self.sizes["rehearsals"] > 0, "it has no limits to start from")

    def initial_state(self, device: str | None) -> Floats:
        state = np.zeros(self.state_width)
        self.cool(state)
        return state

    def cool(self, state: Floats) -> None:
        signals = self.view("state", state).signals
        signals.series.chart = signals.missing_for = signals.evidence = signals.contribution = 0
        signals.series.chart.missed = PAUSE


def control_charts_spec(settings: ChartSettings, **arrays: np.ndarray) -> StageSpec:
    return stage_spec("control-charts", settings, **arrays)
