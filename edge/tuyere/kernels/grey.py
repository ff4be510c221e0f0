"""The grey model GM(1,1), fitted anew to the last few points of each signal in a batch."""

import math

from tuyere.kernels import F64, I32, inline, kernel
from tuyere.kernels.batch import CLOCK, ELAPSED, ROWS

# Outputs, each with a column for every signal.
FORECAST, AT_END, TIME_LEFT, DEVELOPMENT, ACTION = range(5)
OUTPUTS = 5

# State begins with these fields...
POINTS, DUE, GATHERED, TIME_SUM, NEWEST_AT = range(5)
HEAD = 5
# ...and has these for each signal, followed by its points, oldest first.
SUM, A, U, SHIFT, NEWEST = range(5)
FIELDS = 5

FEWEST_POINTS = 4
LIFT = 3.0  # ranges of the series; nearer to 0, a straight ramp would be fitted as a steep curve
MOST_GROWTH = 30.0  # of an exponent, so that a wild fit stays finite


@inline
def fit(state: F64, own: int, count: int) -> None:
    """Least squares for x(k) = -a z(k) + u, where z is the mean of neighbouring running sums."""
    points = own + FIELDS
    least = most = state[points]
    for k in range(1, count):
        least, most = min(least, state[points + k]), max(most, state[points + k])
    # The model holds for positive series only, so any other is lifted well clear of 0.
    shift = 0.0 if least > 0 else (LIFT * (most - least) if most > least else 1.0) - least
    first = total = state[points] + shift
    mean_z = mean_x = spread = joint = 0.0
    for k in range(1, count):
        x = state[points + k] + shift
        off = total + x / 2 - mean_z
        mean_z += off / k
        mean_x += (x - mean_x) / k
        spread += off * (total + x / 2 - mean_z)
        joint += off * (x - mean_x)
        total += x
    a = -joint / spread if spread > 0 else 0.0
    u = mean_x + a * mean_z
    # The time response, differenced back, in a form that does not divide u by a.
    newest = (u - a * first) * (math.expm1(a) / a if a != 0 else 1.0) * grown(a, count - 1)
    state[own + A], state[own + U], state[own + SHIFT], state[own + NEWEST] = a, u, shift, newest


@inline
def grown(a: float, points: float) -> float:
    return math.exp(min(-a * points, MOST_GROWTH))


@inline
def add_points(state: F64, at: int, width: int, window: int, repeats: int) -> None:
    """Each is the mean of the rows since the last point. After a gap it is repeated."""
    count = int(state[at + POINTS])
    kept = min(count, window - repeats)
    for j in range(width):
        own = at + HEAD + j * (FIELDS + window)
        for k in range(kept):
            state[own + FIELDS + k] = state[own + FIELDS + k + count - kept]
        for k in range(kept, kept + repeats):
            state[own + FIELDS + k] = state[own + SUM] / state[at + GATHERED]
        state[own + SUM] = 0
        fit(state, own, kept + repeats)
    state[at + POINTS] = kept + repeats
    state[at + NEWEST_AT] = state[at + TIME_SUM] / state[at + GATHERED]
    state[at + GATHERED] = state[at + TIME_SUM] = 0


@kernel()
def grey(
    width: int, window: int, stride: float, ahead: float, shortest: float, usual: float, longest: float,
    goals: F64, state: F64, rows: int, slot: I32, values: F64, out: F64,
) -> None:  # fmt: skip
    """A row of `values` is a batch's clock and then its signals. Points are `stride` seconds apart."""
    size = HEAD + width * (FIELDS + window)
    for row in range(rows):
        at, clock, write = slot[row] * size, row * (CLOCK + width), row * OUTPUTS * width
        elapsed = values[clock + ELAPSED]
        if math.isnan(elapsed):
            for j in range(OUTPUTS * width):
                out[write + j] = math.nan
            continue
        if values[clock + ROWS] == 0:
            for j in range(size):
                state[at + j] = 0
        state[at + GATHERED] += 1
        state[at + TIME_SUM] += elapsed
        for j in range(width):
            state[at + HEAD + j * (FIELDS + window) + SUM] += values[clock + CLOCK + j]
        passed = (elapsed / stride + 1e-6) // 1 + 1 - state[at + DUE]
        if passed >= 1:
            state[at + DUE] += passed
            add_points(state, at, width, window, int(min(passed, window)))
        beyond, usually_left = (elapsed - state[at + NEWEST_AT]) / stride, max(usual - elapsed, 0.0)
        for j in range(width):
            own, to = at + HEAD + j * (FIELDS + window), write + j
            a, shift, level = state[own + A], state[own + SHIFT], state[own + NEWEST]
            if state[at + POINTS] < FEWEST_POINTS:
                a, shift, level = 0.0, 0.0, values[clock + CLOCK + j]
            level *= grown(a, beyond)
            left = usually_left
            if a != 0 and level > 0 and goals[j] + shift > 0:
                reached = stride * math.log(level / (goals[j] + shift)) / a
                if reached > -stride:  # else the curve leads away from its goal
                    left = max(min(max(reached, shortest - elapsed), longest - elapsed), 0.0)
            out[to + FORECAST * width] = level * grown(a, ahead) - shift
            out[to + AT_END * width] = level * grown(a, usually_left / stride) - shift
            out[to + TIME_LEFT * width] = left
            out[to + DEVELOPMENT * width] = a
            out[to + ACTION * width] = state[own + U]
