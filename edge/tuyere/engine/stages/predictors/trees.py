"""A forest, or boosted trees."""

import numpy as np

from tuyere.block import Floats
from tuyere.engine.stages.predictors.predictor import Linked, Predictor
from tuyere.kernels import trees
from tuyere.model import StageSpec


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
        features = self.indices("features", None, below=in_width, least=-1)
        self.splits = splits = features >= 0
        count = int(splits.sum())
        self.leaves = self.array("leaves", len(features) - count, None, dtype=np.float32)
        leaf_width = self.leaves.shape[1]
        self.columns = self.indices("columns", len(features) - 2 * count, below=self.width - leaf_width + 1)
        children = len(self.columns) + 2 * np.arange(count)
        self.require(bool((children > np.flatnonzero(splits)).all()), "its nodes do not form trees")

        # One more leaf, of zeros, stands for the trees that fill the last group.
        splits, spare = np.append(splits, False), -len(self.columns) % trees.ABREAST
        self.nodes, self.cuts = np.zeros((len(splits), trees.FIELDS), np.int32), np.full(len(splits), np.inf)
        cuts = self.array("cuts", None)
        self.cuts[splits] = cuts[self.indices("cut", count, below=len(cuts))]
        self.nodes[splits, trees.FEATURE] = features[self.splits]
        self.nodes[splits, trees.LEFT] = children
        self.nodes[splits, trees.MISSING_RIGHT] = self.array("missing_right", count, dtype=np.bool_) != 0
        self.nodes[~splits, trees.LEFT] = np.flatnonzero(~splits)
        self.nodes[~splits, trees.LEAF] = leaf_width * np.arange(len(self.leaves) + 1)
        roots = np.append(np.arange(len(self.columns)), [len(features)] * spare).astype(np.int32)
        self._kernel = trees.trees.bind(
            in_width, self.width, self.base, len(roots), roots, np.pad(self.columns, (0, spare)), self.nodes,
            self.cuts, leaf_width, np.pad(self.leaves, ((0, 1), (0, 0))),
        )  # fmt: skip

    def predict(self, values: Floats, out: Floats) -> None:
        self._kernel(len(values), values, out)
