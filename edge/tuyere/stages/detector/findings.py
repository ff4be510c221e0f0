"""What the control charts pass on: to the pooling, and to the stages that explain."""

from tuyere.kernels import F64, Array, Record
from tuyere.stages.detector.context import RowContext
from tuyere.stages.detector.series import SERIES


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
    noise_gain: float
    jumped_by: float  # its centre, by a fault that was accepted and has not been repaired


class Finding(Record):
    """What the stages that explain need to know of a signal."""

    series: Array[Standing, SERIES]
    accepted: float  # how often a fault was accepted, or a repair noticed
    widening: float  # of a limit, for gross excursions that have become a habit; else 0
    at_rest: float  # it was stuck, and is now believed
    unit: float  # the size of a level
    reason: float  # the chart with the most to say, counted on through the series
    figure: float  # its recent mean or moving range, in the signal's unit
    usual: float  # moving range
