"""k nearest neighbours: the mean distance to the k nearest references, and then the mean of their targets.

The search is by brute force. Each of the ten metrics is a transform of the points, and a way to add up their
differences. References are transformed already, and are float32 and stored by column, so loops vectorise.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from tuyere.kernels import F32, F64, I32, Array, Record, inline, kernel
from tuyere.model import StageSpec
from tuyere.stages import StageSettings, stage_spec
from tuyere.stages.predictors.predictor import Predictor

PLAIN, WHITENED, UNIT, RANKED = range(4)
SQUARES, HALF_SQUARES, SIZES, CUBES, LARGEST, DIFFERING, DIFFERING_NONZERO = range(7)
METRICS = {
    "euclidean": (PLAIN, SQUARES),
    "seuclidean": (PLAIN, SQUARES),
    "cityblock": (PLAIN, SIZES),
    "chebyshev": (PLAIN, LARGEST),
    "minkowski": (PLAIN, CUBES),  # of order 3; orders 1, 2 and infinity have their own names
    "mahalanobis": (WHITENED, SQUARES),
    "cosine": (UNIT, HALF_SQUARES),
    "spearman": (RANKED, HALF_SQUARES),
    "hamming": (PLAIN, DIFFERING),
    "jaccard": (PLAIN, DIFFERING_NONZERO),  # the share that differ, of columns not 0 in both
}
UNCENTRED = "cosine", "hamming", "jaccard"
LEAST_VARIANCE = 1e-6  # of standardised columns, in any direction, so that whitening stays finite
FARTHEST = 1e11  # the cubes of such differences still add up within a float32
CHUNK = 64
TAKEN = 2**31 - 1


class NeighbourSettings(StageSettings):
    k: int
    metric: str


class Space(Record):
    """Where the references lie."""

    form: int
    offset: Array[F64, "features"]
    scale: Array[F64, "features"]
    whitening: Array[F64, "whitened whitened"]  # empty unless the form needs it
    scaled: Array[F64, "features"]  # scratch, as is the next
    turned: Array[F64, "features"]


class Neighbourhood(Record):
    distance: float
    targets: Array[F64, "targets"]


@inline
def transform(space: Space, features: F64, point: F32) -> bool:
    """False if a feature is missing."""
    width = len(features)
    whole = True
    for j, x in enumerate(features):
        whole = whole and math.isfinite(x)
        space.scaled[j] = min(max((x - space.offset[j]) * space.scale[j], -FARTHEST), FARTHEST)
    squares = 0.0
    for j in range(width):
        value = space.scaled[j] if space.form in (PLAIN, UNIT) else 0.0
        if space.form == WHITENED:
            for i in range(width):
                value += space.whitening[j, i] * space.scaled[i]
        elif space.form == RANKED:  # ties share their ranks, and the ranks' mean is 0
            for x in features:
                value += int(x < features[j])
                value -= int(x > features[j])
        space.turned[j] = value
        squares += value * value
    size = math.sqrt(squares) if space.form >= UNIT and squares > 0 else 1.0
    for j in range(width):
        point[j] = min(max(space.turned[j] / size, -FARTHEST), FARTHEST)
    return whole


@kernel(reorder=True)
def transform_all(
    space: Space, values: Array[F64, "rows features"], out: Array[F32, "rows features"]
) -> None:
    for row, features in enumerate(values):
        transform(space, features, out[row])


@inline
def add_squares(references: F32, point: F32, sums: F32) -> None:
    """The commonest case takes four columns in a pass."""
    width = len(point)
    for j in range(0, width - 3, 4):
        a, b, c, d = point[j], point[j + 1], point[j + 2], point[j + 3]
        for i in range(len(sums)):
            p = references[j, i] - a
            q = references[j + 1, i] - b
            r = references[j + 2, i] - c
            s = references[j + 3, i] - d
            sums[i] += p * p + q * q + r * r + s * s
    for j in range(width - width % 4, width):
        a = point[j]
        for i in range(len(sums)):
            p = references[j, i] - a
            sums[i] += p * p


@inline
def add_column(how: int, column: F32, x: float, sums: F32, zeros: F32) -> None:
    count = len(column)
    if how == SIZES:
        for i in range(count):
            sums[i] += abs(column[i] - x)
    elif how == CUBES:
        for i in range(count):
            size = abs(column[i] - x)
            sums[i] += size * size * size
    elif how == LARGEST:
        for i in range(count):  # without the outer abs this compiles to a masked store, which is slow
            sums[i] = abs(max(sums[i], abs(column[i] - x)))
    else:
        for i in range(count):
            sums[i] += column[i] != x
        if how == DIFFERING_NONZERO and x == 0:
            for i in range(count):
                zeros[i] += column[i] == x


@inline
def add_differences(how: int, references: F32, point: F32, sums: F32, zeros: F32) -> None:
    for i in range(len(sums)):
        sums[i] = 0
    if how <= HALF_SQUARES:
        add_squares(references, point, sums)
        return
    for j, x in enumerate(point):
        add_column(how, references[j], x, sums, zeros)
    if how == DIFFERING_NONZERO:
        for i in range(len(sums)):
            sums[i] /= max(len(point) - zeros[i], 1.0)
            zeros[i] = 0


@inline
def least_of(keys: I32, start: int, stop: int) -> I32:
    least = keys[start]
    for i in range(start, stop):
        least = min(least, keys[i])
    return least


@inline
def first_of(keys: I32, start: int, stop: int, key: int) -> int:
    first = stop
    for i in range(start, stop):
        first = min(first, i if keys[i] == key else stop)
    return first


@inline
def distance(how: int, total: float, width: int) -> float:
    if how == SQUARES:
        return math.sqrt(total)
    if how == CUBES:
        return float(total ** (1 / 3))
    if how == HALF_SQUARES:
        return total / 2
    return total / width if how == DIFFERING else total


@kernel(reorder=True)
def nearest(
    space: Space,
    references: Array[F32, "features references"],
    targets: Array[F32, "references targets"],
    k: int,
    how: int,
    point: Array[F32, "features"],
    zeros: Array[F32, "references"],  # counts the columns that are 0 in both
    sums: Array[F32, "references"],
    keys: Array[I32, "references"],  # the memory of `sums`
    least: Array[I32, "chunks"],  # of each chunk of `keys`
    values: Array[F64, "rows features"],
    out: Array[Neighbourhood, "rows"],
) -> None:
    """Floats that are not negative keep their order as integers, whose minimum is found without a branch.

    Of equally near references the earlier wins.
    """
    for row, found in enumerate(out):
        whole = transform(space, values[row], point)
        out[row] = 0.0 if whole else math.nan
        if not whole:
            continue
        add_differences(how, references, point, sums, zeros)
        for chunk in range(len(least)):
            least[chunk] = least_of(keys, chunk * CHUNK, min((chunk + 1) * CHUNK, len(keys)))
        for _ in range(k):
            key = least_of(least, 0, len(least))
            chunk = first_of(least, 0, len(least), key)
            start = chunk * CHUNK
            stop = min(start + CHUNK, len(keys))
            chosen = first_of(keys, start, stop, key)
            found.distance += distance(how, float(sums[chosen]), len(point))
            for j, target in enumerate(targets[chosen]):
                found.targets[j] += target
            keys[chosen] = TAKEN
            least[chunk] = least_of(keys, start, stop)
        found.distance /= k
        for j in range(len(found.targets)):
            found.targets[j] /= k


def _space(form: int, offset: F64, scale: F64, whitening: F64) -> tuple[F64, dict[str, int]]:
    """A `Space`, and its sizes."""
    sizes = {"features": len(offset), "whitened": len(whitening)}
    space = Space.zeros(**sizes)
    space.form = form
    space.offset = offset
    space.scale = scale
    space.whitening = whitening
    return space, sizes


class Neighbours(Predictor):
    settings: NeighbourSettings

    def load(self) -> None:
        settings = self.settings
        width = self.in_width
        self.require(settings.metric in METRICS, f'there is no metric "{settings.metric}"')
        form, how = METRICS[settings.metric]
        references = self.array("references", width, None, dtype=np.float32)
        count = references.shape[1]
        self.require(1 <= settings.k <= count, "k is not between 1 and the number of references")
        self.require((np.abs(references) <= 2 * FARTHEST).all(), "a reference is out of range")
        whitening = self.array("whitening", width, width) if form == WHITENED else np.empty((0, 0))
        space, sizes = _space(form, self.array("offset", width), self.array("scale", width), whitening)
        sums = np.empty(count, np.float32)
        self.bind(
            nearest,
            sizes,
            space=space,
            how=how,
            point=np.empty(width, np.float32),
            zeros=np.zeros_like(sums),
            sums=sums,
            keys=sums.view(np.int32),
            least=np.empty(math.ceil(count / CHUNK), np.int32),
        )


def neighbours_spec(
    points: ArrayLike, k: int = 5, metric: str = "euclidean", targets: ArrayLike | None = None
) -> StageSpec:
    """`points` are finite, and each has a row of `targets`. One-hot classes make the outputs a vote."""
    values = np.ascontiguousarray(points, np.float64)
    count, width = values.shape
    # Centring changes no distance, but spares the few digits of a float32.
    offset = np.zeros(width) if metric in UNCENTRED else values.mean(axis=0)
    scale = np.ones(width)
    if metric in ("seuclidean", "mahalanobis") and count > 1:
        scale = 1 / np.where(np.ptp(values, axis=0) > 0, values.std(axis=0, ddof=1), 1)
    arrays: dict[str, np.ndarray] = {"offset": offset, "scale": scale}
    if metric == "mahalanobis":
        standard = (values - offset) * scale
        variances, axes = np.linalg.eigh(standard.T @ standard / max(count - 1, 1))
        arrays["whitening"] = np.ascontiguousarray((axes / np.sqrt(np.maximum(variances, LEAST_VARIANCE))).T)
    space, sizes = _space(METRICS[metric][0], offset, scale, arrays.get("whitening", np.empty((0, 0))))
    references = np.empty(values.shape, np.float32)
    transform_all.bind(sizes, space=space)(values, references)
    known = np.empty((count, 0)) if targets is None else np.reshape(targets, (count, -1))
    arrays |= {"references": references.T.copy(), "targets": known.astype(np.float32)}
    return stage_spec("neighbours", NeighbourSettings(min(k, count), metric), **arrays)
