"""A forest, or boosted trees."""

import numpy as np

from tuyere.block import Floats
from tuyere.kernels import trees
from tuyere.model import StageSpec
from tuyere.stages.predictors.predictor import Linked, Predictor


class Trees(Predictor):
    """`base` plus a leaf of each tree. A feature at or below the cut goes left; a missing one, either way.

    Nodes are listed a level at a time: the roots, then their children, and so on. The file therefore needs
    no pointers, and cannot hold a cycle. Its arrays are:

    - `features`, for each node: what it tests, or -1 for a leaf;
    - `cut` (an index into `cuts`) and `missing_right`, for each node that is no leaf;
    - `leaves`, with a row for each leaf;
    - `columns`, for each tree: the first output that its leaves add to.
    """

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        super().__init__(spec, in_width)
        self.base, self.link = self.array("base", None), self.settings(Linked).link
        self.width = len(self.base)
        self.features = features = self.indices("features", None, below=in_width, least=-1)
        splits = np.flatnonzero(features >= 0)
        count = len(splits)
        self.leaves = self.array("leaves", len(features) - count, None, dtype=np.float32)
        leaf_width = self.leaves.shape[1]
        self.columns = self.indices("columns", len(features) - 2 * count, below=self.width - leaf_width + 1)
        self.left = len(self.columns) + 2 * np.arange(count)  # this and the next two are for each split
        self.require(bool((self.left > splits).all()), "its nodes do not form trees")
        cuts = self.array("cuts", None)
        self.cuts = cuts[self.indices("cut", count, below=len(cuts))]
        self.missing_right = self.array("missing_right", count, dtype=np.bool_) != 0

        # One more leaf, of zeros, stands for the trees that fill the last group.
        size, spare = len(features) + 1, -len(self.columns) % trees.ABREAST
        roots = np.append(np.arange(len(self.columns)), [size - 1] * spare).astype(np.int32)
        tests, test = np.unique(np.append(2 * features[splits] + self.missing_right, 0), return_inverse=True)
        nodes, cuts = np.zeros((size, trees.FIELDS), np.int32), np.full(size, np.inf)
        nodes[:, trees.LEFT] = np.arange(size)
        nodes[splits, trees.TESTED], nodes[splits, trees.LEFT] = test[:-1], self.left
        cuts[splits] = np.minimum(self.cuts, trees.LARGEST)
        leaf = leaf_width * np.append(np.cumsum(features < 0) - 1, len(self.leaves)).astype(np.int32)
        room = np.empty(trees.CHUNK * len(tests)), np.empty(trees.CHUNK * trees.ABREAST, np.int32)
        self._kernel = trees.trees.bind(
            in_width, self.width, self.base, len(roots), roots, np.pad(self.columns, (0, spare)), nodes, cuts,
            leaf, leaf_width, np.pad(self.leaves, ((0, 1), (0, 0))), len(tests),
            (tests // 2).astype(np.int32), np.where(tests % 2, np.inf, -np.inf), *room,
        )  # fmt: skip

    def predict(self, values: Floats, out: Floats) -> None:
        self._kernel(len(values), values, out)
