"""Sums over decision trees."""

import math

from tuyere.kernels import F32, F64, I32, inline, kernel

# A node's fields. Its right child follows its left one; a leaf is its own left child, and never goes right.
FEATURE, LEFT, MISSING_RIGHT, LEAF = range(4)
FIELDS = 4
ABREAST = 4  # trees walked together, without branching, so that the processor overlaps their waits


@inline
def inner(nodes: I32, node: int) -> bool:
    return bool(nodes[node * FIELDS + LEFT] != node)


@inline
def descend(nodes: I32, cuts: F64, values: F64, at: int, node: int) -> int:
    x = values[at + nodes[node * FIELDS + FEATURE]]
    right = (x > cuts[node]) | (math.isnan(x) & nodes[node * FIELDS + MISSING_RIGHT])
    return nodes[node * FIELDS + LEFT] + right  # type: ignore[no-any-return]


@kernel()
def trees(
    width: int, outputs: int, base: F64, count: int, roots: I32, columns: I32, nodes: I32, cuts: F64,
    leaf_width: int, leaves: F32, rows: int, values: F64, out: F64,
) -> None:  # fmt: skip
    """Each tree adds its leaf to `leaf_width` outputs from its column on. ABREAST divides `count`."""
    for row in range(rows):
        j = 0
        while j < width and math.isnan(values[row * width + j]):
            j += 1
        for k in range(outputs):
            out[row * outputs + k] = base[k] if j < width else math.nan
    for tree in range(0, count, ABREAST):
        for row in range(rows):
            at = row * width
            a, b, c, d = roots[tree], roots[tree + 1], roots[tree + 2], roots[tree + 3]
            while inner(nodes, a) | inner(nodes, b) | inner(nodes, c) | inner(nodes, d):
                a = descend(nodes, cuts, values, at, a)
                b = descend(nodes, cuts, values, at, b)
                c = descend(nodes, cuts, values, at, c)
                d = descend(nodes, cuts, values, at, d)
            at = row * outputs
            for k in range(leaf_width):
                out[at + columns[tree] + k] += leaves[nodes[a * FIELDS + LEAF] + k]
                out[at + columns[tree + 1] + k] += leaves[nodes[b * FIELDS + LEAF] + k]
                out[at + columns[tree + 2] + k] += leaves[nodes[c * FIELDS + LEAF] + k]
                out[at + columns[tree + 3] + k] += leaves[nodes[d * FIELDS + LEAF] + k]
