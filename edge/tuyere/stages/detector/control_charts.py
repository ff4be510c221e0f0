"""Charts each signal's level and its residual, as `series.py` says, and adapts both to the plant.

A signal's evidence is the strongest of its charts'.
"""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta

from tuyere.block import Floats
from tuyere.kernels import F64, Array, Record, inline, kernel
from tuyere.model import StageSpec
from tuyere.stages import StageSettings, Step, stage_spec
from tuyere.stages.detector.adaptation import (
    LEVEL_TAIL,
    NEW_FOR_DAYS,
    Rehearsed,
    begin,
    end_day,
    is_mended,
    move_centre,
    settle_limits,
)
from tuyere.stages.detector.adaptive_limits import Law, LawSettings
from tuyere.stages.detector.baseline import Baseline, adjusted, learn
from tuyere.stages.detector.context import PAUSE, DetectorStage, RowContext, clip, profile_of
from tuyere.stages.detector.correction import (
    SAMPLES,
    Correction,
    add_sample,
    corrected_by,
    correction_sizes,
    solve,
)
from tuyere.stages.detector.regression import Expected
from tuyere.stages.detector.sensor_checks import Checked
from tuyere.stages.detector.series import (
    ACTIVITY,
    CHARTS,
    FARTHEST,
    FORECAST_ERROR,
    LEVEL,
    MEDIAN,
    RESIDUAL,
    SERIES,
    ChartLimits,
    Series,
    Statistics,
    judge,
)


class Scaling(Record):
    """Takes an expected level back to the signal's own unit."""

    centre: float
    scale: float
    predicted: float  # a predictor should have a value for it
    least: float  # levels that no expected one may pass, while the readings do not; else NaN
    most: float
    wraps: float  # the full circle of an angle that is counted from 0; else 0


class SignalState(Record):
    series: Array[Series, SERIES]
    missing_for: float  # seconds
    evidence: float
    contribution: float
    accepted: float  # how often a centre has jumped
    correction: Correction


class ChartState(Record):
    unsampled: float  # days since the corrections were last given a row
    signals: Array[SignalState, "signals"]
    baselines: Array[Baseline, "signals"]  # of a new device's residuals


class Predicted(Record):
    checked: Checked
    expected: Expected


class Charted(Record):
    context: RowContext
    evidence: Array[F64, "signals"]
    contribution: Array[F64, "signals"]  # the sum of the squared evidence of its two series
    expected: Array[F64, "signals"]  # in the signal's unit, by whichever chart knows best
    level: Array[F64, "signals"]  # the last that was judged
    jump: Array[F64, "signals"]  # the level's forecast error; NaN if it was not judged
    medians: Array[F64, "signals", SERIES]  # both are less by as much as their limits have been widened


class Standing(Record):
    """Of one series, in levels."""

    evidence: float  # NaN if it was not judged
    departure: float  # from what is now expected
    absorbed: float  # what is now expected, less what training would have
    variance: float
    calmness: float


class Finding(Record):
    """What the stages that explain need to know of a signal."""

    series: Array[Standing, SERIES]
    accepted: float
    unit: float  # the size of a level
    reason: float  # the chart with the most to say, counted on through the series
    figure: float  # its recent mean or moving range, in the signal's unit
    usual: float  # moving range


class TracedCharts(Record):
    charted: Charted
    findings: Array[Finding, "signals"]
    statistics: Array[Statistics, SERIES, "traced"]  # for training


@inline
def within_bounds(scaling: Scaling, level: float, expected: float) -> float:
    if expected < scaling.least <= level:
        return scaling.least
    return scaling.most if expected > scaling.most >= level else expected


@inline
def chart_series(
    own: Series,
    trained: ChartLimits,
    value: float,
    absorbed: float,
    context: RowContext,
    prompt: int,
    found: Statistics,
    standing: Standing,
) -> tuple[float, bool]:
    """Gives the value's distance from what its chart expects, and whether a repair has moved its centre."""
    mended = absorbed != 0 and is_mended(own, trained, value, absorbed)
    if mended:
        move_centre(own, -absorbed)
        value = own.chart.last = own.chart.older = own.chart.forecast = value + absorbed
        absorbed = own.troubled_days = 0.0
    standing.evidence, excess = judge(own, trained, value, context, prompt, found)
    standing.departure = value
    standing.absorbed = absorbed
    standing.variance = own.variance
    standing.calmness = own.calmness
    return excess, mended


@inline
def explain(own: SignalState, series: int, trained: ChartLimits, unit: float, finding: Finding) -> None:
    chart = own.series[series].chart
    finding.accepted = own.accepted
    finding.unit = unit
    finding.reason = series * CHARTS + chart.strongest
    finding.figure = unit * (chart.movement if chart.strongest == ACTIVITY else chart.recent)
    finding.usual = unit * trained.usual_activity * trained.noise / own.series[series].calmness


@inline
def adapt(own: SignalState, trained: ChartLimits, j: int, law: Law, follows: int, factor: F64) -> None:
    """At the end of a day. `trained` has all of a profile's series."""
    for series, each in enumerate(own.series):
        tail = LEVEL_TAIL if series == LEVEL and trained[RESIDUAL, j].ewma.rise else 1.0
        own.accepted += end_day(each, trained[series, j], tail, law, follows)
        settle_limits(each, trained[series, j], law, math.sqrt(own.series[LEVEL].variance))
    solve(own.correction, factor)


@kernel
def chart_signals(
    limits: Array[ChartLimits, "profiles", SERIES, "signals"],
    rehearsed: Array[Rehearsed, "rehearsals", SERIES, "signals"],
    scalings: Array[Scaling, "profiles signals"],
    law: Law,
    stale_after: float,
    prompt: int,
    follows: int,
    found: Array[Statistics, SERIES],
    factor: Array[F64, "weights weights"],
    state: Array[ChartState, "slots"],
    steps: Array[Step, "rows"],
    values: Array[Predicted, "rows"],
    out: Array[TracedCharts, "rows"],
) -> None:
    for row, step in enumerate(steps):
        checked = values[row].checked
        predicted = values[row].expected
        charted = out[row].charted
        charted.context = checked.context
        context = charted.context
        profile = profile_of(context, len(limits))
        device = state[step.slot]
        device.unsampled += context.days
        sampled = device.unsampled if device.unsampled * SAMPLES > 0.99 and follows else 0.0
        device.unsampled -= sampled
        for j, own in enumerate(device.signals):
            if not own.series[LEVEL].calmness:
                for series, each in enumerate(own.series):
                    begin(each, limits[profile, series, j], rehearsed[profile % len(rehearsed), series, j])
                    settle_limits(
                        each, limits[profile, series, j], law, math.sqrt(own.series[LEVEL].variance)
                    )
            level = checked.level[j]
            scaling = scalings[profile, j]
            finding = out[row].findings[j]
            evidence = contribution = 0.0
            expected = math.nan

            of_level = own.series[LEVEL]
            excess, mended = chart_series(
                of_level, limits[profile, LEVEL, j], checked.adjusted[j] - of_level.centre, of_level.centre,
                context, prompt, found[LEVEL], finding.series[LEVEL],
            )  # fmt: skip
            own.accepted += mended
            strength = finding.series[LEVEL].evidence
            if not math.isnan(strength):
                evidence = strength
                contribution = strength * strength
                expected = level - excess / checked.gain[j]

            of_residual = own.series[RESIDUAL]
            residual = level
            if level < math.inf:
                residual = math.nan if checked.frozen[j] else level - predicted.level[j]
            gain = 1.0
            if context.warm_rows:
                baseline = device.baselines[j]
                unadjusted = residual
                residual = adjusted(baseline, residual)
                learn(baseline, limits[profile, RESIDUAL, j].spread, unadjusted, context.warm_rows)
                gain = baseline.gain
            residual -= of_residual.centre
            correction = corrected_by(own.correction, predicted.terms[j]) if math.isfinite(residual) else 0.0
            is_news = of_residual.chart.evidence > 1 and of_residual.troubled_days <= NEW_FOR_DAYS
            if sampled and abs(residual) < FARTHEST and not is_news:
                add_sample(own.correction, predicted.terms[j], residual, sampled)
            residual -= correction
            unsure = 0.0
            if math.isfinite(residual):
                residual = gain * (level - within_bounds(scaling, level, level - residual / gain))
                unsure = clip(residual, gain * predicted.doubt[j])
            excess, mended = chart_series(
                of_residual, limits[profile, RESIDUAL, j], residual - unsure, of_residual.centre + correction,
                context, prompt, found[RESIDUAL], finding.series[RESIDUAL],
            )  # fmt: skip
            own.accepted += mended
            strength = finding.series[RESIDUAL].evidence
            if not math.isnan(strength) and (strength >= evidence or evidence < 1):
                expected = level - (excess + unsure) / gain  # the predictor knows best what to expect
                explain(own, RESIDUAL, limits[profile, RESIDUAL, j], scaling.scale / gain, finding)
            else:
                explain(own, LEVEL, limits[profile, LEVEL, j], scaling.scale / checked.gain[j], finding)
            if not math.isnan(strength):
                evidence = max(evidence, strength)
                contribution += strength * strength
            elif evidence < 1 and scaling.predicted:
                expected = math.nan

            # Silence is no acquittal, until the signal has an alarm of its own for that.
            own.missing_for = own.missing_for + context.seconds if math.isnan(level) else 0.0
            if not (math.isnan(level) and own.missing_for < stale_after):
                own.evidence = evidence
                own.contribution = contribution
            charted.evidence[j] = own.evidence
            charted.contribution[j] = own.contribution
            expected = scaling.centre + within_bounds(scaling, level, expected) * scaling.scale
            charted.expected[j] = expected % scaling.wraps if scaling.wraps > 0 else expected
            known = checked.gain[j] != 0 and (math.isfinite(level) or not context.independent)
            charted.level[j] = of_level.chart.last if known else math.nan
            charted.jump[j] = found[LEVEL].forecast_error * of_level.limits[FORECAST_ERROR].gain * law.width
            for series, statistics in enumerate(found):
                charted.medians[j, series] = (
                    statistics.median * own.series[series].limits[MEDIAN].gain * law.width
                )
                if len(out[row].statistics[series]):
                    out[row].statistics[series, j] = statistics
            if context.day_ends:
                adapt(own, limits[profile], j, law, follows, factor)


class ChartSettings(StageSettings):
    stale_after: float = 0.0  # seconds for which a missing signal keeps its evidence
    law: LawSettings = LawSettings()
    prompt: bool = False  # no alarm is raised for a gross excursion that is over
    follows: bool = True  # else only the limits are learnt, as in training
    terms: Annotated[int, Meta(ge=0, le=64)] = 0  # of each signal's regression, whose weights it corrects
    traced: bool = False  # every statistic is written too


class ControlCharts(DetectorStage):
    """Reads all that the sensor checks wrote, and then an `Expected`."""

    settings: ChartSettings

    def load(self) -> None:
        settings = self.settings
        signals = self.array("scalings", None, None, None).shape[1]
        sizes = {"traced": signals * settings.traced} | correction_sizes(settings.terms)
        scratch = {"found": Statistics.zeros(SERIES), "factor": np.zeros([sizes["weights"]] * 2)}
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
