"""Tunes the methods without the held-out rows, picks one or a blend, and fits that on all rows."""

from collections.abc import Iterable, Mapping, Sequence
from operator import call

import numpy as np

from tuyere.block import Mask
from tuyere.model import Input, Model, Timing
from tuyere.stages.recommender.ranker import Ranker
from tuyere_trainer.jobs import run_jobs
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.modelling.findings import HeldBack, Status, emit
from tuyere_trainer.modelling.interactions import Integers
from tuyere_trainer.recipes.recipe import Recipe
from tuyere_trainer.recipes.recommender.blend import MIN_ROWS, Blend, Blender, Scorers, pack
from tuyere_trainer.recipes.recommender.domains import read_domains, roles_of
from tuyere_trainer.recipes.recommender.evaluation import RecommenderSummary, new_rows_parts, training_parts
from tuyere_trainer.recipes.recommender.methods import FROM_SOURCE, POPULARITY, methods_for
from tuyere_trainer.recipes.recommender.options import RecommenderOptions
from tuyere_trainer.recipes.recommender.validation import LeaveLastOut, hold_out, ranking_metrics, ranks
from tuyere_trainer.replaying import Replay
from tuyere_trainer.report.parts import Part
from tuyere_trainer.tables import Recording, Roles, TableOptions, Tables, read_tables

BLEND = "blend"


class RecommenderRecipe(Recipe):
    """Rank items for each user, such as remedies for an asset, helped by the same users' log elsewhere.

    A log has the columns user and item, and may have rating, time and text. Without a time, each user's rows
    are taken to be in the order in which they happened.

    example:
      tuyere train recommender repairs.csv --source rounds.csv -o remedies.tuyere
    """

    Options = RecommenderOptions

    def roles(self, options: RecommenderOptions) -> Roles:
        return roles_of(options)

    def read(self, tables: Tables, table_options: TableOptions, options: RecommenderOptions) -> Recording:
        return read_tables(tables, table_options, roles_of(options, strict=True))

    def fit(self, recording: Recording, options: RecommenderOptions) -> Model:
        import scipy.linalg  # noqa: F401  (before the jobs, so that its threads are limited too)

        domains = read_domains(recording, options)
        held = hold_out(domains, options.seed)
        methods = methods_for(domains, options)
        names = [name for name in methods if name != FROM_SOURCE]
        emit(Status(f"Trying {', '.join([POPULARITY, *names])}..."))
        jobs = [(tune, held) for tune in methods.values()]
        tuned = dict(zip(methods, run_jobs(call, jobs, "methods"), strict=True))
        scorers = {name: each.scorers for name, each in tuned.items()}
        settings = {name: each.settings for name, each in tuned.items()}

        blender = Blender(held, scorers)
        every_row = np.ones(len(held.rows), bool)
        blends = {name: blender.alone(name) for name in (POPULARITY, *names)}
        ranked = {name: _ranks(held, scorers, blend, every_row) for name, blend in blends.items()}
        chosen = options.method
        if chosen == "auto":
            needed = blender.needed(names)
            blends[BLEND] = blender.blended(needed, every_row)
            settings[BLEND] = " + ".join([POPULARITY, *needed])
            # Each half of the users is ranked with the weights that the other half gave.
            ranked[BLEND] = np.empty((2, len(held.rows)), np.int64)
            odd = np.unique(held.rows.user, return_inverse=True)[1] % 2 == 1
            for half in odd, ~odd:
                ranked[BLEND][:, half] = _ranks(held, scorers, blender.blended(needed, ~half), half)
            chosen = _clear_winner(held, ranked)

        emit(Status("Fitting on all rows..."))
        used = [name for name in methods if any(name in blend for blend in blends[chosen])]
        refitted = run_jobs(call, [(tuned[name].refit, domains) for name in used], "methods")
        model = Model(
            task="recommender",
            method=settings[BLEND] if chosen == BLEND else chosen,
            inputs=[Input(name=name, text=True) for name in (options.user, options.item)],
            timing=Timing(events=True),
        )
        builder = ModelBuilder(model)
        ranker = pack(domains, dict(zip(used, refitted, strict=True)), blends[chosen])
        builder.set_outputs(score=builder.add(ranker, builder.inputs, writes="score"))
        metrics = {name: ranking_metrics(ranked[name], held.rows.weight) for name in ranked if len(held.rows)}
        figures = [(name, settings.get(name, ""), *each) for name, each in metrics.items()]
        RecommenderSummary(len(held.rows), domains.ordered, chosen, figures).store(model)
        if len(held.rows) >= MIN_ROWS:
            emit(HeldBack("NDCG@10", metrics[chosen].ndcg, POPULARITY, metrics[POPULARITY].ndcg))
        return model

    def evaluate(
        self, model: Model, recording: Recording, replayed: Replay, training: bool
    ) -> Iterable[Part]:
        return training_parts(model) if training else new_rows_parts(model, recording)


def _ranks(held: LeaveLastOut, scorers: Scorers, blends: Sequence[Blend], rows: Mask) -> Integers:
    return ranks(Ranker(pack(held.rest, scorers, blends), 2), held.rows.user[rows], held.rows.item[rows])


def _clear_winner(held: LeaveLastOut, ranked: Mapping[str, Integers]) -> str:
    """The blend, unless one method beats it by more than two standard errors."""
    if len(held.rows) < MIN_ROWS:
        return BLEND
    gains = {name: held.rows.weight / np.log2(ahead + 2) for name, (ahead, _) in ranked.items()}
    best = max(gains, key=lambda name: gains[name].mean())
    lead = gains[best] - gains[BLEND]
    return best if lead.mean() > 2 * lead.std() / np.sqrt(len(lead)) else BLEND
