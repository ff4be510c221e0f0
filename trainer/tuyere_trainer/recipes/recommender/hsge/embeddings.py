"""The stages before the towers, in their order."""

import logging
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import orthogonal_procrustes

from tuyere_trainer.recipes.recommender.hsge.contents import contents_of
from tuyere_trainer.recipes.recommender.hsge.graph import embed
from tuyere_trainer.recipes.recommender.hsge.pruning import pruned
from tuyere_trainer.recipes.recommender.logs import Log, Logs
from tuyere_trainer.recipes.recommender.parts import Dense, Vectors

logging.getLogger("gensim").setLevel(logging.ERROR)


@dataclass(frozen=True)
class Embeddings:
    target: Vectors
    source: Dense  # of the users; zero for those who are not in it

    @classmethod
    def of(cls, logs: Logs, prune: bool, seed: int) -> "Embeddings":
        contents = contents_of(logs.target, seed)
        target = embed(logs.target, contents, seed)
        if not len(logs.source):
            return cls(target, np.zeros_like(target.users))
        return cls(target, source_users(logs, contents if prune else None, seed))

    def anew(self, target: Log, seed: int) -> "Embeddings":
        """For a target that has gained rows."""
        return replace(self, target=embed(target, contents_of(target, seed), seed))

    def aligned_source(self) -> Dense:
        """Turned to face the target's way. The graphs were embedded apart, so their axes are unrelated."""
        return np.asarray(self.source @ orthogonal_procrustes(self.source, self.target.users)[0], np.float32)


def source_users(logs: Logs, prune_by: Vectors | None, seed: int) -> Dense:
    """`prune_by` is the target's contents."""
    contents = contents_of(logs.source, seed)
    return embed(pruned(logs, prune_by, contents, seed) if prune_by else logs.source, contents, seed).users
