"""From parts and their weights to the stage that a gateway runs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from tuyere.block import Floats
from tuyere.kernels.ranking import POPULAR
from tuyere.model import StageSpec
from tuyere_trainer.recipes.recommender.blending import POPULARITY, Blend
from tuyere_trainer.recipes.recommender.logs import Logs, Sparse
from tuyere_trainer.recipes.recommender.parts import Dense, Evidence, Part, scaled


def pack(
    logs: Logs, popular: Floats, methods: Mapping[str, Sequence[Part]], blends: Sequence[Blend]
) -> StageSpec:
    """`blends` has one for each basis. A user keeps only the links that its blend uses."""
    own, bases = logs.target, logs.bases
    bases[~np.isin(bases, [basis for basis, blend in enumerate(blends) if len(blend) > 1])] = POPULAR
    user_vectors, item_vectors = (
        [np.zeros((own.users, 0), np.float32)],
        [np.zeros((own.items, 0), np.float32)],
    )
    evidence, weights = list[Evidence](), list[Floats]()
    for name in dict.fromkeys(name for blend in blends for name in blend if name != POPULARITY):
        for number, part in enumerate(methods[name]):
            width = 2 if isinstance(part, Evidence) else 1
            by_basis = np.array(
                [
                    each[name].reshape(-1, width)[number] if name in each else np.zeros(width)
                    for each in blends
                ]
            )
            if not isinstance(part, Evidence):
                user_vectors.append(part.users * by_basis[bases])
                item_vectors.append(part.items)
            elif by_basis.any():
                evidence.append(
                    Evidence(scaled(part.links, np.sign(by_basis[bases].sum(axis=1))), part.lists)
                )
                weights.append(by_basis)
    links, lists = _joined(evidence, own.users, own.items)
    arrays = {
        "users": logs.user_codes,
        "items": own.codes,
        "bases": bases,
        "priors": np.array([popular @ blend[POPULARITY] for blend in blends]),
        "weights": np.reshape(weights, (-1, len(blends), 2)).transpose(1, 0, 2).copy(),
        "user_vectors": _rounded(np.hstack(user_vectors), 11),
        "item_vectors": _rounded(np.hstack(item_vectors), 11),
        **_rows("seen", logs.barred),
    }
    for name, table in ("links", links), ("lists", lists):
        arrays |= _rows(name, table) | {f"{name}_values": _rounded(table.data, 5)}
    return StageSpec(
        kind="ranker", reads=["inputs"], writes="score", settings={"items": own.names}, arrays=arrays
    )


def _joined(evidence: Sequence[Evidence], users: int, items: int) -> tuple[Sparse, Sparse]:
    """Links with a row for each part of each user. Lists that parts share are kept once."""
    if not evidence:
        return csr_array((0, 0)), csr_array((0, items))
    distinct = {id(part.lists): part.lists for part in evidence}
    lists = vstack(list(distinct.values()), format="csr")
    first = dict(zip(distinct, np.cumsum([0, *(each.shape[0] for each in distinct.values())]), strict=False))
    shifted = [
        csr_array(
            (part.links.data, part.links.indices + first[id(part.lists)], part.links.indptr),
            (users, lists.shape[0]),
        )
        for part in evidence
    ]
    return vstack(shifted, format="csr")[np.arange(users * len(evidence)).reshape(-1, users).T.ravel()], lists


def _rows(name: str, table: Sparse) -> dict[str, Any]:
    table.sort_indices()
    return {
        f"{name}_starts": table.indptr.astype(np.int32),
        f"{name}_columns": table.indices.astype(np.int32),
    }


def _rounded(values: Dense, bits: int) -> Dense:
    """Digits that no ranking depends on would be most of the file."""
    fraction, exponent = np.frexp(values.astype(np.float32))
    return np.asarray(np.ldexp(np.round(fraction * 2**bits), exponent - bits), np.float32)
