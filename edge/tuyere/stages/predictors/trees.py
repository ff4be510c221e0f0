"""A forest, or boosted trees: `base` plus a leaf of each tree.

A feature at or below the cut goes left; a missing one, either way. Nodes are listed a level at a time: the
roots, then their children, and so on. The file therefore needs no pointers, and cannot hold a cycle. It has:

- `features`, for each node: what it tests, or -1 for a leaf;
- `cut` (an index into `cuts`) and `missing_right`, for each node that is no leaf;
- `leaves`, with a row for each leaf;
- `columns`, for each tree: the first output that its leaves add to.
"""

import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tuyere.block import Floats
from tuyere.kernels import F32, F64, I32, Array, Record, inline, kernel
from tuyere.model import StageSpec
from tuyere.stages import stage_spec
from tuyere.stages.predictors.predictor import LINKS, Linked, LinkName, Predictor, apply_link

ABREAST = 8  # trees walked together, without branching, so that the processor overlaps their waits
CHUNK = 64  # rows that go through a group of trees while it is in the nearest cache
LARGEST = sys.float_info.max  # no split's cut and no reading lies above it


class Test(Record):
    """Nodes look at copies of the features, in which a missing one is -inf or inf: left or right."""

    feature: int
    missing: float


class TreeNode(Record):
    test: I32
    left: I32  # the right child follows it; a leaf is its own left child, and never goes right


@inline
def descend(nodes: TreeNode, cuts: F64, tested: F64, node: I32) -> I32:
    return nodes[node].left + (tested[nodes[node].test] > cuts[node])


@inline
def walk(roots: I32, nodes: TreeNode, cuts: F64, tested: F64, ends: I32) -> None:
    """Takes one row to a leaf of each tree. Variables stay in registers, as an array's cells would not."""
    a, b, c, d, e, f, g, h = roots
    before = -1
    while a + b + c + d + e + f + g + h != before:  # children follow their parents
        before = a + b + c + d + e + f + g + h
        a = descend(nodes, cuts, tested, a)
        b = descend(nodes, cuts, tested, b)
        c = descend(nodes, cuts, tested, c)
        d = descend(nodes, cuts, tested, d)
        e = descend(nodes, cuts, tested, e)
        f = descend(nodes, cuts, tested, f)
        g = descend(nodes, cuts, tested, g)
        h = descend(nodes, cuts, tested, h)
    ends[0], ends[1], ends[2], ends[3], ends[4], ends[5], ends[6], ends[7] = a, b, c, d, e, f, g, h


@kernel
def trees(
    base: Array[F64, "outputs"],
    roots: Array[I32, "groups", ABREAST],
    columns: Array[I32, "groups", ABREAST],
    tests: Array[Test, "tests"],
    nodes: Array[TreeNode, "nodes"],
    cuts: Array[F64, "nodes"],
    leaf: Array[I32, "nodes"],
    leaves: Array[F32, "leaves leaf_width"],
    link: int,
    tested: Array[F64, CHUNK, "tests"],
    ends: Array[I32, CHUNK, ABREAST],
    values: Array[F64, "rows features"],
    out: Array[F64, "rows outputs"],
) -> None:
    for first in range(0, len(values), CHUNK):
        count = min(CHUNK, len(values) - first)
        for row in range(count):
            features = values[first + row]
            missing = 0
            while missing < len(features) and math.isnan(features[missing]):
                missing += 1
            for k in range(len(base)):
                out[first + row, k] = base[k] if missing < len(features) else math.nan
            for k, test in enumerate(tests):
                x = features[test.feature]
                tested[row, k] = test.missing if math.isnan(x) else min(x, LARGEST)
        for group in range(len(roots)):
            for row in range(count):
                walk(roots[group], nodes, cuts, tested[row], ends[row])
            for k in range(len(leaves[0])):
                for row in range(count):
                    for j in range(ABREAST):
                        out[first + row, columns[group, j] + k] += leaves[leaf[ends[row, j]], k]
        for row in range(count):
            apply_link(link, out[first + row])


class Trees(Predictor):
    settings: Linked

    def load(self) -> None:
        outputs = len(self.array("base", None))
        features = self.indices("features", None, below=self.in_width, least=-1)
        splits = np.flatnonzero(features >= 0)
        leaves = self.array("leaves", len(features) - len(splits), None, dtype=np.float32)
        columns = self.indices("columns", len(leaves) - len(splits), below=outputs - leaves.shape[1] + 1)
        self.left = len(columns) + 2 * np.arange(len(splits))  # this and `cuts` are for each split
        self.require((self.left > splits).all(), "its nodes do not form trees")
        distinct = self.array("cuts", None)
        self.cuts = distinct[self.indices("cut", len(splits), below=len(distinct))]
        missing_right = self.array("missing_right", len(splits), dtype=np.bool_) != 0

        codes, test = np.unique(np.append(2 * features[splits] + missing_right, 0), return_inverse=True)
        tests = Test.zeros(len(codes))
        tests.feature = codes // 2
        tests.missing = np.where(codes % 2, np.inf, -np.inf)
        # One more leaf, of zeros, stands for the trees that fill the last group.
        spare = (0, -len(columns) % ABREAST)
        roots = np.pad(np.arange(len(columns), dtype=np.int32), spare, constant_values=len(features))
        nodes = TreeNode.zeros(len(features) + 1)
        nodes.left = np.arange(len(nodes))
        nodes.left[splits] = self.left
        nodes.test[splits] = test[:-1]
        cuts = np.full(len(nodes), np.inf)
        cuts[splits] = np.minimum(self.cuts, LARGEST)
        self.bind(
            trees,
            roots=roots.reshape(-1, ABREAST),
            columns=np.pad(columns, spare).reshape(-1, ABREAST),
            tests=tests,
            nodes=nodes,
            cuts=cuts,
            leaf=np.append(np.cumsum(features < 0) - 1, len(leaves)).astype(np.int32),
            leaves=np.pad(leaves, ((0, 1), (0, 0))),
            link=LINKS.index(self.settings.link),
            tested=np.empty((CHUNK, len(tests))),
            ends=np.empty((CHUNK, ABREAST), np.int32),
        )


class Tree(NamedTuple):
    """Arrays with an entry for each node. The root is the first."""

    feature: np.ndarray  # -1 for a leaf
    cut: Floats
    missing_right: np.ndarray
    children: np.ndarray  # left and right
    value: Floats  # a row for each node


def trees_spec(
    members: Sequence[Tree], columns: Sequence[int], base: Floats, link: LinkName = "identity"
) -> StageSpec:
    sizes = [len(tree.feature) for tree in members]
    roots = np.cumsum(sizes) - sizes
    joined = Tree(*map(np.concatenate, zip(*members, strict=True)))
    children = joined.children + np.repeat(roots, sizes)[:, None]
    levels = [roots]
    while len(levels[-1]):
        parents = levels[-1][joined.feature[levels[-1]] >= 0]
        levels.append(children[parents].ravel())
    order = np.concatenate(levels)
    is_split = joined.feature[order] >= 0
    cuts, cut = np.unique(joined.cut[order[is_split]], return_inverse=True)
    return stage_spec(
        "trees",
        Linked(link),
        base=np.array(base, float),
        columns=np.array(columns, np.int32),
        features=joined.feature[order].astype(np.int32),
        cuts=cuts,
        cut=cut.astype(np.int32),
        missing_right=joined.missing_right[order[is_split]],
        leaves=joined.value[order[~is_split]].astype(np.float32),
    )
