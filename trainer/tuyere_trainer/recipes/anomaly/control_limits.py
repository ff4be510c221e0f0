"""Control limits: how far a chart may go by chance, judged from its values on rows that the fit left out.

A limit is the larger of two. Student's t allows for wander, since a small effective sample leaves the spread
uncertain. Gumbel's law, fitted to the maxima of blocks of rows, allows for heavy tails. The upper and lower
limits differ only where a long record shows one tail to be much the shorter.
"""

import numpy as np

from tuyere.block import Floats, Mask

LARGEST = 1e30
BLOCKS = 20
MOST_LAGS = 1024  # of an autocorrelation; a longer record is averaged down
FREEDOM = 0.4  # degrees of freedom for each effective sample; a record understates its own autocorrelation
LEAST_FREEDOM = 3.5
MOST_TIME_IN_ALARM = 0.01  # by chance, however loose the target
TAIL_MARGIN = 1.15
SHORT_TAIL = 0.7  # a tail under this share of the two together has a limit of its own...
TAIL_ROWS = 5000  # ...in a record so long that this is no chance
TAIL_SAMPLES = 100
FAULT = 4.0  # times a chart's usual peak
MOST_FAULTY = 0.2  # of the rows; more than this is how the device runs
FAULT_EDGE = 4  # rows
ROUTINE = 3  # episodes that are alike are no fault
ALIKE = 1.5  # a ratio of their peaks, and of their lengths squared


def valid_or_nan(values: Floats) -> Floats:
    """NaN in place of what is invalid, or so large that it can only be a logger's mark for that."""
    return np.where(np.abs(values) < LARGEST, values, np.nan)


def mean(values: Floats) -> Floats:
    """Of each column's numbers, and 0 if it has none."""
    total = values.sum(axis=0)
    if len(values) and not np.isnan(total).any():
        return np.asarray(total / len(values))
    return np.asarray(np.nansum(values, axis=0) / np.maximum(_count(values), 1))


def rms(values: Floats) -> Floats:
    return np.sqrt(mean(values**2))


def _count(values: Floats) -> Floats:
    return np.asarray((~np.isnan(values)).sum(axis=0))


def autocorrelation_time(values: Floats) -> Floats:
    """Of each column, in rows: its autocorrelation, summed up to where that first falls to 0."""
    stride = -(-len(values) // MOST_LAGS)
    values = values[: len(values) // stride * stride]
    values = np.where(np.isnan(values), 0, values - mean(values))
    means = values.reshape(-1, stride, values.shape[1]).mean(axis=1)
    spectrum = np.abs(np.fft.rfft(means, 2 << (len(means) - 1).bit_length(), axis=0)) ** 2
    covariance = np.fft.irfft(spectrum, axis=0)[: len(means)] / len(means)
    covariance *= np.logical_and.accumulate(covariance > 0, axis=0)
    total = 2 * covariance.sum(axis=0) - covariance[0]
    return np.asarray(np.maximum(stride * total / ((values**2).mean(axis=0) + 1e-300), 1))


def effective_sample_size(values: Floats) -> Floats:
    """How many independent values each column amounts to. A signal that wanders has few."""
    return _count(values) / autocorrelation_time(values)


def _block_extremes(values: Floats) -> tuple[Floats, Floats]:
    """The maxima and the minima."""
    blocks = min(BLOCKS, len(values))
    starts = np.arange(blocks) * len(values) // blocks
    return np.fmax.reduceat(values, starts), np.fmin.reduceat(values, starts)


def control_limits(
    charts: Floats, run_length: float, samples: Floats | None = None, *, one_sided: bool = False
) -> Floats:
    """How far each column rises, and how far it falls, at most once in `run_length` rows.

    `samples` is the effective sample size of each, if that is not the column's own.
    """
    from scipy.special import stdtrit  # slow to import, and a replay does without

    rows = np.maximum(_count(charts), 1)
    correlated_rows = autocorrelation_time(charts)
    if samples is None:
        samples = rows / correlated_rows
    freedom = np.maximum(FREEDOM * samples, LEAST_FREEDOM)
    time_in_alarm = np.minimum(correlated_rows / run_length, MOST_TIME_IN_ALARM)
    student = -stdtrit(freedom, time_in_alarm / 2) * rms(charts)

    maxima, minima = _block_extremes(charts)
    rises, falls = np.maximum([maxima, -minima], 0)
    peaks = np.stack([rises if one_sided else np.maximum(rises, falls), rises, falls], axis=1)
    usual = mean(peaks)
    scale = rms(peaks - usual) * np.sqrt(6) / np.pi
    return_period = run_length * len(peaks) / rows  # in blocks
    gumbel = TAIL_MARGIN * (usual + scale * np.maximum(np.log(return_period) - np.euler_gamma, 0))
    short = (gumbel[1:] < SHORT_TAIL * gumbel[0]) & (rows >= TAIL_ROWS) & (samples >= TAIL_SAMPLES)
    return np.asarray(np.maximum(student, np.where(short, gumbel[1:], gumbel[0])))


def _routine(departures: Floats, episode: np.ndarray, far: np.ndarray) -> Mask:
    """Which of the `far` episodes come again and again, as a purge does. A lone spike is never routine."""
    starts, stops = episode.searchsorted(far), episode.searchsorted(far, "right")
    if len(far) > MOST_LAGS:
        return np.ones(len(far), bool)
    sizes = np.array([departures[start:stop].mean() for start, stop in zip(starts, stops, strict=True)])
    lengths = stops - starts
    alike = np.abs(np.log(np.abs(sizes[:, None] / sizes) + 1e-300)) < np.log(ALIKE)
    alike &= (sizes[:, None] * sizes > 0) & (np.abs(np.log(lengths[:, None] / lengths)) < 2 * np.log(ALIKE))
    spread = np.where(alike, starts, starts[:, None])
    return np.asarray(
        (alike.sum(axis=1) >= ROUTINE) & (np.ptp(spread, axis=1) > len(episode) / 3) & (lengths > 2)
    )


def hidden_faults(charts: Floats, least: Floats) -> Mask:
    """The episodes in which some column stands far above both `least` and its peaks in most blocks.

    Those that are routine are not among them.
    """
    missing = np.isnan(charts)
    filled = np.where(missing, mean(charts), charts) if missing.any() else charts
    centre = np.median(filled.T.copy(), axis=1, overwrite_input=True)
    maxima, minima = _block_extremes(charts)
    peaks = np.fmax(np.fmax(maxima - centre, centre - minima), 0)
    usual = np.maximum(np.quantile(peaks, 0.75, axis=0), least)
    faulty = np.zeros(len(charts), bool)
    for j in np.flatnonzero((peaks.max(axis=0) > FAULT * usual) & (missing.mean(axis=0) < 0.5)):
        sizes = np.abs(charts[:, j] - centre[j])
        episode = np.cumsum(np.diff(sizes > usual[j], prepend=False))
        far = np.unique(episode[sizes > FAULT * usual[j]])
        found = faulty | np.isin(episode, far[~_routine(charts[:, j] - centre[j], episode, far)])
        if found.mean() <= MOST_FAULTY:
            faulty = found
    return np.convolve(faulty, np.ones(2 * FAULT_EDGE + 1))[FAULT_EDGE:-FAULT_EDGE] > 0
