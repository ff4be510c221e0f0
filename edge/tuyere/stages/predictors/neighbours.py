"""The distance to the nearest references, and what those references say, under any of ten metrics."""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from tuyere.block import Floats
from tuyere.kernels import neighbours as knn
from tuyere.model import StageSpec
from tuyere.stages.predictors.predictor import Predictor

METRICS = {
    "euclidean": (knn.PLAIN, knn.SQUARES),
    "seuclidean": (knn.PLAIN, knn.SQUARES),
    "cityblock": (knn.PLAIN, knn.SIZES),
    "chebyshev": (knn.PLAIN, knn.LARGEST),
    "minkowski": (knn.PLAIN, knn.CUBES),  # of order 3; orders 1, 2 and infinity have their own names
    "mahalanobis": (knn.WHITENED, knn.SQUARES),
    "cosine": (knn.UNIT, knn.HALF_SQUARES),
    "spearman": (knn.RANKED, knn.HALF_SQUARES),
    "hamming": (knn.PLAIN, knn.DIFFERING),
    "jaccard": (knn.PLAIN, knn.DIFFERING_NONZERO),  # the share that differ, of columns not 0 in both
}
UNCENTRED = "cosine", "hamming", "jaccard"
LEAST_VARIANCE = 1e-6  # of standardised columns, in any direction, so that whitening stays finite


class Search(msgspec.Struct, forbid_unknown_fields=True):
    k: int
    metric: str


class Transform:
    """Takes rows to where the references lie."""

    def __init__(self, form: int, offset: Floats, scale: Floats, whitening: Floats) -> None:
        width = len(offset)
        self._transform = knn.transform.bind(width, form, offset, scale, whitening, np.empty(2 * width))

    def __call__(self, values: Floats) -> NDArray[np.float32]:
        points = np.empty(values.shape, np.float32)
        self._transform(len(values), values, points)
        return points


class Neighbours(Predictor):
    """Writes the mean distance to the k nearest references, and then the mean of their targets."""

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        search = self.settings(Search)
        self.require(search.metric in METRICS, f'there is no metric "{search.metric}"')
        k, (form, how) = search.k, METRICS[search.metric]
        references = self.array("references", in_width, None, dtype=np.float32)
        count = references.shape[1]
        targets = self.array("targets", count, None, dtype=np.float32)
        self.require(1 <= k <= count, "k is not between 1 and the number of references")
        self.require(bool((np.abs(references) <= 2 * knn.FARTHEST).all()), "a reference is out of range")
        self.width = 1 + targets.shape[1]
        whitening = self.array("whitening", in_width, in_width) if form == knn.WHITENED else np.empty(0)
        offset, scale = self.array("offset", in_width), self.array("scale", in_width)
        self._transform = Transform(form, offset, scale, whitening)
        sums = np.empty(2 * count, np.float32)
        room = sums, sums.view(np.int32), np.empty(count // knn.CHUNK + 1, np.int32)
        self._nearest = knn.nearest.bind(count, in_width, k, how, references, self.width - 1, targets, *room)

    def predict(self, values: Floats, out: Floats) -> None:
        self._nearest(len(values), self._transform(values), out)


def neighbour_stage(
    points: ArrayLike,
    reads: Sequence[str],
    writes: str,
    k: int = 5,
    metric: str = "euclidean",
    targets: ArrayLike | None = None,
) -> StageSpec:
    """`points` are finite, and each has a row of `targets`. One-hot classes make the outputs a vote."""
    values = np.ascontiguousarray(points, np.float64)
    count, width = values.shape
    # Centring changes no distance, but spares the few digits of a float32.
    offset, scale = np.zeros(width) if metric in UNCENTRED else values.mean(axis=0), np.ones(width)
    if metric in ("seuclidean", "mahalanobis") and count > 1:
        scale = 1 / np.where(np.ptp(values, axis=0) > 0, values.std(axis=0, ddof=1), 1)
    arrays: dict[str, np.ndarray] = {"offset": offset, "scale": scale}
    if metric == "mahalanobis":
        standard = (values - offset) * scale
        variances, axes = np.linalg.eigh(standard.T @ standard / max(count - 1, 1))
        arrays["whitening"] = np.ascontiguousarray((axes / np.sqrt(np.maximum(variances, LEAST_VARIANCE))).T)
    transform = Transform(METRICS[metric][0], offset, scale, arrays.get("whitening", np.empty(0)))
    arrays["references"] = np.ascontiguousarray(transform(values).T)
    known = np.empty((count, 0)) if targets is None else np.reshape(targets, (count, -1))
    arrays["targets"] = known.astype(np.float32)
    settings = {"k": min(k, count), "metric": metric}
    return StageSpec(kind="neighbours", reads=list(reads), writes=writes, settings=settings, arrays=arrays)
