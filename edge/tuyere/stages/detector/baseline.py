"""How a device that training never saw is fitted to another's profile.

While it warms up, each of its series gets a running mean and variance (Welford's), and a mean square change.
They give an offset and a gain, which from then on map the series to where the profile expects it.
"""

import math

from tuyere.kernels import Record, inline

WILD = 8.0  # deviations
LONGEST_WILD = 10  # rows: warm-up skips a short run of wild readings
MARGIN = 1.5  # on the limits of a baseline learnt live, which rests on few rows


class Spread(Record):
    """How much a series varied in training."""

    deviation: float
    per_noise: float  # 1 / the usual change from one row to the next


class Baseline(Record):
    offset: float
    gain: float  # 0 while it is being learnt
    seen: float
    skipped: float
    squares: float  # the sum of squared departures from the mean
    changes: float  # the sum of squared changes
    last: float


@inline
def adjusted(baseline: Baseline, value: float) -> float:
    """NaN while the baseline is being learnt."""
    return (value - baseline.offset) * baseline.gain if baseline.gain != 0 else math.nan


@inline
def learn(baseline: Baseline, spread: Spread, value: float, warm_rows: float) -> None:
    if baseline.gain != 0 or not math.isfinite(value):
        return
    variance = max(spread.deviation**2, baseline.squares / max(baseline.seen, 1.0))
    apart = min(abs(value - baseline.offset), abs(value - baseline.last))
    if baseline.seen and apart > WILD * math.sqrt(variance):
        baseline.skipped += 1
        if baseline.skipped <= min(baseline.seen, LONGEST_WILD):
            return
        if baseline.skipped > baseline.seen:  # the first rows were the wild ones, or it varies more
            baseline.seen = baseline.changes = 0.0
            baseline.offset = value
            baseline.squares = 4 * variance
    baseline.skipped = 0.0
    baseline.seen += 1
    error = value - baseline.offset
    baseline.offset += error / baseline.seen
    baseline.squares += error * (value - baseline.offset)
    if baseline.seen > 1:
        baseline.changes += (value - baseline.last) ** 2
    baseline.last = value
    if baseline.seen >= warm_rows:
        wider = math.sqrt(baseline.squares / baseline.seen) / spread.deviation
        rougher = math.sqrt(baseline.changes / baseline.seen) * spread.per_noise
        baseline.gain = 1 / (MARGIN * max(1.0, wider, rougher))
