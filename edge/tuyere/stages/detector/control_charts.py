"""Control charts on each signal's level, and on its residual from the expected level.

Each of the two series has four statistics:

- the median of its last three values: a Shewhart chart that ignores a lone spike;
- an exponentially weighted moving average (EWMA), for a small shift that lasts;
- the forecast error against a quicker EWMA, for a jump;
- activity, an EWMA of the moving range, for a signal that has grown noisy.

A statistic's evidence is its share of its limit, and a signal's evidence is the strongest of the eight.
"""

import math

import numpy as np

from tuyere.block import Floats
from tuyere.kernels import F64, Array, Record, inline, kernel
from tuyere.model import StageSpec
from tuyere.stages import StageSettings, Step, stage_spec
from tuyere.stages.detector.baseline import Baseline, Spread, adjusted, learn
from tuyere.stages.detector.context import PAUSE, DetectorStage, RowContext, clip, profile_of
from tuyere.stages.detector.sensor_checks import Checked

LEVEL, RESIDUAL = range(2)
SERIES = 2
SLOW = 1 / 16  # the weight of the newest row in the EWMA and in activity
QUICK = 1 / 4  # and in the forecast
SPIKE_WEIGHT = 0.5  # of a jump that only one row has shown
OUTLIER = 4.0  # in an average, one row counts for at most this many usual changes
CEILING = 1.25  # an average stops at this many limits, so that an alarm ends soon after its fault
FARTHEST = 1000.0  # deviations; a chart that went further would be slow to come back


class Gains(Record):
    """1 / limit, or 0 for no limit. A skewed signal has a short side."""

    rise: float
    fall: float


class ChartLimits(Record):
    """For one series."""

    median: Gains
    ewma: Gains
    forecast_error: Gains
    activity: float  # 1 / limit
    usual_activity: float
    noise: float  # the usual change from one row to the next
    spread: Spread


class Scaling(Record):
    """Takes an expected level back to the signal's own unit."""

    centre: float
    scale: float
    predicted: float  # a predictor should have a value for it


class Chart(Record):
    missed: float  # rows since its last value
    last: float
    older: float
    forecast: float
    ewma: float
    activity: float


class SignalState(Record):
    charts: Array[Chart, SERIES]
    missing_for: float  # seconds
    evidence: float
    contribution: float


class ChartState(Record):
    signals: Array[SignalState, "signals"]
    baselines: Array[Baseline, "signals"]  # of a new device's residuals


class Statistics(Record):
    """NaN if the series was not judged in this row."""

    median: float
    ewma: float
    forecast_error: float
    activity: float


class Predicted(Record):
    checked: Checked
    expected: Array[F64, "signals"]  # as a level


class Charted(Record):
    context: RowContext
    evidence: Array[F64, "signals"]
    contribution: Array[F64, "signals"]  # the sum of the squared evidence of its two series
    expected: Array[F64, "signals"]  # in the signal's unit, by whichever chart knows best
    level: Array[F64, "signals"]  # the last that was judged
    jump: Array[F64, "signals"]  # the level's forecast error; NaN if it was not judged
    medians: Array[F64, "signals", SERIES]


class TracedCharts(Record):
    charted: Charted
    statistics: Array[Statistics, SERIES, "traced"]  # for training


@inline
def share(gains: Gains, value: float) -> float:
    """Of its side's limit. A branch on the sign would be mispredicted half of the time."""
    return max(value * gains.rise, -value * gains.fall)


@inline
def capped(average: float, gain: float) -> float:
    return clip(average, CEILING / gain) if abs(average) * gain > CEILING else average


@inline
def update(chart: Chart, limits: ChartLimits, value: float, afresh: float, found: Statistics) -> None:
    last = chart.last
    forecast = chart.forecast
    if afresh or chart.missed >= PAUSE:
        median = forecast = value
        last = 0.0
    else:
        median = max(min(value, last), min(max(value, last), chart.older))
        change = min(abs(value - last) * limits.spread.per_noise, OUTLIER) - limits.usual_activity
        chart.activity = capped(chart.activity + SLOW * (change - chart.activity), limits.activity)
    tamed = median + clip(value - median, OUTLIER * limits.noise)
    ewma = chart.ewma + SLOW * (tamed - chart.ewma)
    reached = share(limits.ewma, ewma)
    chart.ewma = ewma * CEILING / reached if reached > CEILING else ewma
    chart.missed = 0.0
    chart.older = last
    chart.last = value
    chart.forecast = forecast + QUICK * (median - forecast)

    error = median - forecast
    spike = SPIKE_WEIGHT * (value - median)
    found.median = median
    found.ewma = chart.ewma
    found.forecast_error = spike if abs(spike) > abs(error) else error
    found.activity = chart.activity


@inline
def judge(
    chart: Chart, limits: ChartLimits, value: float, afresh: float, found: Statistics
) -> tuple[float, float]:
    """Gives the strongest evidence, NaN if none, and the value's distance from what its chart expects."""
    if not math.isfinite(value):
        chart.missed += PAUSE if afresh else 1
        if value == math.inf:  # set aside, so what it did before no longer counts
            chart.ewma = chart.activity = 0.0
        found.median = found.ewma = found.forecast_error = found.activity = math.nan
        return math.nan, math.nan
    forecast = chart.forecast
    update(chart, limits, clip(value, FARTHEST), afresh, found)
    shifted = max(share(limits.median, found.median), share(limits.ewma, found.ewma))
    restless = found.activity * limits.activity
    evidence = max(shifted, share(limits.forecast_error, found.forecast_error), restless)
    if shifted < 1 < evidence:  # a jump is measured from the forecast; noise has no expected value
        return evidence, value - forecast if evidence > restless else math.nan
    return evidence, value


@kernel
def chart_signals(
    limits: Array[ChartLimits, "profiles", SERIES, "signals"],
    scalings: Array[Scaling, "profiles signals"],
    stale_after: float,
    found: Array[Statistics, SERIES],
    state: Array[ChartState, "slots"],
    steps: Array[Step, "rows"],
    values: Array[Predicted, "rows"],
    out: Array[TracedCharts, "rows"],
) -> None:
    for row, step in enumerate(steps):
        checked = values[row].checked
        context = checked.context
        charted = out[row].charted
        charted.context = context
        profile = profile_of(context, len(limits))
        for j, own in enumerate(state[step.slot].signals):
            level = checked.level[j]
            scaling = scalings[profile, j]
            evidence = contribution = 0.0
            expected = math.nan

            of_level = limits[profile, LEVEL, j]
            strength, excess = judge(
                own.charts[LEVEL], of_level, checked.adjusted[j], context.afresh, found[LEVEL]
            )
            if not math.isnan(strength):
                evidence = max(evidence, strength)
                contribution = strength * strength
                expected = level - excess / checked.gain[j]

            of_residual = limits[profile, RESIDUAL, j]
            residual = level
            if level < math.inf:
                residual = math.nan if checked.frozen[j] else level - values[row].expected[j]
            gain = 1.0
            if context.warm_rows:
                baseline = state[step.slot].baselines[j]
                unadjusted = residual
                residual = adjusted(baseline, residual)
                learn(baseline, of_residual.spread, unadjusted, context.warm_rows)
                gain = baseline.gain
            strength, excess = judge(
                own.charts[RESIDUAL], of_residual, residual, context.afresh, found[RESIDUAL]
            )
            if not math.isnan(strength):
                if strength >= evidence or evidence < 1:  # the predictor knows best what to expect
                    expected = level - excess / gain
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
            charted.expected[j] = scaling.centre + expected * scaling.scale
            known = checked.gain[j] != 0 and (math.isfinite(level) or not context.independent)
            charted.level[j] = own.charts[LEVEL].last if known else math.nan
            charted.jump[j] = found[LEVEL].forecast_error
            for series, statistics in enumerate(found):
                charted.medians[j, series] = statistics.median
                if len(out[row].statistics[series]):
                    out[row].statistics[series, j] = statistics


class ChartSettings(StageSettings):
    stale_after: float = 0.0  # seconds for which a missing signal keeps its evidence
    traced: bool = False  # every statistic is written too


class ControlCharts(DetectorStage):
    """Reads all that the sensor checks wrote, and then an expected level for each signal."""

    settings: ChartSettings

    def load(self) -> None:
        signals = self.array("scalings", None, None, None).shape[1]
        sizes = {"traced": signals if self.settings.traced else 0}
        found = Statistics.zeros(SERIES)
        self.bind_profiles(chart_signals, sizes, found=found)

    def initial_state(self, device: str | None) -> Floats:
        state = np.zeros(self.state_width)
        self.view("state", state).signals.charts.missed = PAUSE
        return state


def control_charts_spec(settings: ChartSettings, limits: np.ndarray, scalings: np.ndarray) -> StageSpec:
    return stage_spec("control-charts", settings, limits=limits, scalings=scalings)
