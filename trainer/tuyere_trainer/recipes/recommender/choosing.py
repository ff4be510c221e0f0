"""Tries the methods without the held-out rows, picks one or a blend, and fits that on all rows."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import call
from typing import Any

import numpy as np

from tuyere.model import StageSpec
from tuyere.stages.recommender.ranker import Ranker
from tuyere_trainer.jobs import run_jobs
from tuyere_trainer.recipes.recommender.blending import POPULARITY, Blend, Entries, evenly
from tuyere_trainer.recipes.recommender.candidates import popularity
from tuyere_trainer.recipes.recommender.held_out import HeldOut, figures, hold_out, ranks
from tuyere_trainer.recipes.recommender.logs import Logs, Mask
from tuyere_trainer.recipes.recommender.methods import FROM_SOURCE, METHODS, methods_for
from tuyere_trainer.recipes.recommender.options import RecommenderOptions
from tuyere_trainer.recipes.recommender.packing import pack
from tuyere_trainer.recipes.recommender.parts import Part, Rows

log = logging.getLogger(__name__)

FEWEST_ROWS = 20  # held out, to weigh methods by
BLEND = "blend"


@dataclass(frozen=True)
class Choice:
    stage: StageSpec
    method: str
    summary: dict[str, Any]


class Trial:
    """Methods fitted without the held-out rows. Its blends have a member for each basis of a user."""

    def __init__(self, held: HeldOut, methods: Mapping[str, Sequence[Part]]) -> None:
        self.held, self.methods, self.popular = held, methods, popularity(held.rest)
        self.entries = Entries.of(held, self.popular, methods)
        self.every = np.ones(len(held.rows), bool)
        self._warm = held.rest.target.active[held.rows.user]
        self._helped = held.rest.source.active[held.rows.user]

    def _weighed(self, names: Sequence[str], rows: Mask) -> Blend:
        if rows.sum() < FEWEST_ROWS:
            return evenly(self.popular, {name: self.methods[name] for name in names})
        return self.entries.fit([POPULARITY, *names], rows)[0]

    def needed(self, names: Sequence[str]) -> list[str]:
        if self._warm.sum() < 2 * FEWEST_ROWS:
            return [name for name in names if name in ("linear", "again", "neighbours")]
        return self.entries.needed([POPULARITY, *names], self._warm)[1:]

    def blended(self, names: Sequence[str], rows: Mask) -> list[Blend]:
        """Every user who is in the source stands in for those who are only there."""
        helpers = [FROM_SOURCE] if FROM_SOURCE in self.methods else []
        fitted = [self._weighed(names, rows & self._warm), self._weighed(helpers, rows & self._helped)]
        blends = [*fitted, self._weighed([], rows)]
        for blend in blends:  # so that items for which nothing speaks still have an order
            blend[POPULARITY][0] = max(blend[POPULARITY][0], 1e-3)
        return blends

    def alone(self, name: str) -> list[Blend]:
        helper = name if name in ("hsge", POPULARITY) else FROM_SOURCE
        return [
            evenly(self.popular, {n: self.methods[n]} if n in self.methods else {})
            for n in (name, helper, "")
        ]

    def ranks(self, blends: Sequence[Blend], rows: Mask) -> tuple[Rows, Rows]:
        ranker = Ranker(pack(self.held.rest, self.popular, self.methods, blends), 2)
        return ranks(ranker, self.held.rows.user[rows], self.held.rows.item[rows])

    def crossed_ranks(self, names: Sequence[str]) -> tuple[Rows, Rows]:
        """Each half of the users is ranked with the weights that the other half gave."""
        ahead, rivals = np.empty((2, len(self.every)), np.int64)
        odd = np.unique(self.held.rows.user, return_inverse=True)[1] % 2 == 1
        for half in odd, ~odd:
            ahead[half], rivals[half] = self.ranks(self.blended(names, ~half), half)
        return ahead, rivals


def choose(logs: Logs, options: RecommenderOptions) -> Choice:
    import scipy.linalg  # noqa: F401  (before the jobs, so that its threads are limited too)

    names, held = methods_for(logs, options), hold_out(logs, options.seed)
    helped = len(logs.source) > 0 and options.method not in ("hsge", POPULARITY)
    tried = [*names, *[FROM_SOURCE] * helped]
    log.info("Trying %s...", ", ".join([POPULARITY, *names]))
    alone = replace(options, source=None, items=None, source_items=None)  # frames would travel with it
    jobs = [(METHODS[name], held, alone) for name in tried]
    tuned = dict(zip(tried, run_jobs(call, jobs, "methods"), strict=True))
    trial = Trial(held, {name: each.parts for name, each in tuned.items()})
    blends = {name: trial.alone(name) for name in (POPULARITY, *names)}
    ranked = {name: trial.ranks(blend, trial.every) for name, blend in blends.items()}
    settings = {name: each.settings for name, each in tuned.items()}
    chosen = options.method
    if chosen == "auto":
        needed, chosen = trial.needed(names), BLEND
        blends[BLEND], ranked[BLEND] = trial.blended(needed, trial.every), trial.crossed_ranks(needed)
        settings[BLEND] = " + ".join([POPULARITY, *needed])
        chosen = _clear_winner(held, {name: ahead for name, (ahead, _) in ranked.items()})
    log.info("Fitting on all rows...")
    used = [name for name in tried if any(name in blend for blend in blends[chosen])]
    refitted = run_jobs(call, [(tuned[name].refit, logs) for name in used], "methods")
    parts = dict(zip(used, refitted, strict=True))
    table = [
        [n, settings.get(n, ""), *figures(*r, held.rows.weight)] for n, r in ranked.items() if len(held.rows)
    ]
    summary = {"held_out": len(held.rows), "ordered": logs.ordered, "chosen": chosen, "figures": table}
    stage = pack(logs, popularity(logs), parts, blends[chosen])
    return Choice(stage, settings[BLEND] if chosen == BLEND else chosen, summary)


def _clear_winner(held: HeldOut, ahead: Mapping[str, Rows]) -> str:
    """The blend, unless one method beats it by more than two standard errors."""
    if len(held.rows) < FEWEST_ROWS:
        return BLEND
    gains = {name: held.rows.weight / np.log2(each + 2) for name, each in ahead.items()}
    best = max(gains, key=lambda name: gains[name].mean())
    lead = gains[best] - gains[BLEND]
    return best if lead.mean() > 2 * lead.std() / np.sqrt(len(lead)) else BLEND
