"""Each method as two steps: choose its settings on held-out rows, and fit it with them."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib.util import find_spec
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tuyere.errors import TuyereError
from tuyere.stages.recommender.ranker import HISTORY, SOURCE
from tuyere_trainer.modelling.findings import Status, emit
from tuyere_trainer.modelling.search import Trial, best
from tuyere_trainer.recipes.recommender import scorers
from tuyere_trainer.recipes.recommender.domains import Domains
from tuyere_trainer.recipes.recommender.options import RecommenderOptions
from tuyere_trainer.recipes.recommender.scorers import Ridge, Scorer
from tuyere_trainer.recipes.recommender.validation import LeaveLastOut

if TYPE_CHECKING:  # it needs an extra
    from tuyere_trainer.published.hsge import Embeddings

# The first of each is taken where held-out rows cannot tell them apart.
RIDGES = 16.0, 4.0, 64.0
SOURCE_WEIGHTS = 0.5, 0.15
BACKWARDS = 1.0, 0.3
MAX_EPOCHS = 10
PATIENCE = 3  # epochs without a gain
MOST_ROWS_FOR_HSGE = 400_000  # in `auto`, where it would take most of the time
POPULARITY = "popularity"
FROM_SOURCE = "source"  # the method for users who have no history in the target

Refit = Callable[[Domains], Sequence[Scorer]]  # no closure, since it travels to a cluster and back


class Tuned(NamedTuple):
    scorers: Sequence[Scorer]  # fitted without the held-out rows, and perhaps only for their users
    refit: Refit
    settings: str = ""


def _best(held: LeaveLastOut, choices: Iterable[Tuned]) -> Tuned:
    return best(Trial(tuned, -held.ndcg(tuned.scorers[-1])) for tuned in choices).candidate


def _untuned(fit: Refit, held: LeaveLastOut) -> Tuned:
    return Tuned(fit(held.rest), fit)


def _ridge(target: float, sources: Sequence[float], held: LeaveLastOut) -> Tuned:
    """`target` is how much the target domain counts, and `sources` are such weights to try for the source."""
    users = np.unique(held.rows.user)
    choices = []
    for source in sources:
        solved = Ridge(held.rest, target, source, held.seed)
        mix = f", source {source:g}" if target and source else ""
        for ridge in RIDGES:
            refit = partial(_refit_ridge, target, source, ridge, held.seed)
            choices.append(Tuned([solved.evidence(ridge, users)], refit, f"ridge {ridge:g}{mix}"))
    return _best(held, choices)


def _refit_ridge(target: float, source: float, ridge: float, seed: int, domains: Domains) -> list[Scorer]:
    users = np.flatnonzero(domains.bases == (HISTORY if target else SOURCE))
    return [Ridge(domains, target, source, seed).evidence(ridge, users)]


def _sequence(held: LeaveLastOut) -> Tuned:
    fits = {f"backwards {weight:g}": partial(scorers.sequence, backwards=weight) for weight in BACKWARDS}
    return _best(held, (Tuned(fit(held.rest), fit, settings) for settings, fit in fits.items()))


def _hsge(size: int, pruning: bool, held: LeaveLastOut) -> Tuned:
    from tuyere_trainer.published import hsge

    embeddings = hsge.embed(held.rest.target, held.rest.source, pruning, held.seed)
    return tune_towers(held, embeddings, size)


def tune_towers(held: LeaveLastOut, embeddings: "Embeddings", size: int) -> Tuned:
    """Early stopping: the epoch that ranks the held-out rows best."""
    from tuyere_trainer.published import hsge

    chosen = Trial(0, np.inf)
    for epoch, vectors in enumerate(hsge.train_towers(held.rest.target, embeddings, size, held.seed), 1):
        chosen = best([chosen, Trial(epoch, -held.ndcg(vectors), vectors)])
        if epoch in (MAX_EPOCHS, chosen.candidate + PATIENCE):
            break
    refit = partial(_refit_hsge, embeddings, size, chosen.candidate, held.seed)
    return Tuned([chosen.details], refit, f"size {size}, {chosen.candidate} epochs")


def _refit_hsge(
    embeddings: "Embeddings", size: int, epochs: int, seed: int, domains: Domains
) -> list[Scorer]:
    """Only the target has gained rows since it was embedded."""
    from tuyere_trainer.published import hsge

    target = hsge.node2vec(domains.target, hsge.content_vectors(domains.target, seed), seed)
    trained = hsge.train_towers(domains.target, embeddings._replace(target=target), size, seed)
    return [next(islice(trained, epochs - 1, None))]


def methods_for(domains: Domains, options: RecommenderOptions) -> dict[str, Callable[[LeaveLastOut], Tuned]]:
    """Those to try, besides popularity."""
    installed = all(map(find_spec, ("gensim", "autograd")))
    if options.method == "hsge" and not installed:
        raise TuyereError("--method hsge needs gensim and autograd; pip install 'tuyere[recommend]'")
    if options.method == "sequence" and not domains.ordered:
        raise TuyereError("--method sequence needs rows in the order in which they happened, or a time")
    small = len(domains.target) + len(domains.source) <= MOST_ROWS_FOR_HSGE
    if options.method == "auto" and not installed:
        emit(Status("hsge is not tried; pip install 'tuyere[recommend]' adds it."))
    elif options.method == "auto" and not small:
        emit(Status(f"hsge is not tried on over {MOST_ROWS_FOR_HSGE:,} rows, unless --method names it."))
    methods: dict[str, Callable[[LeaveLastOut], Tuned]] = {
        "linear": partial(_ridge, 1.0, SOURCE_WEIGHTS if len(domains.source) else [0.0]),
        "sequence": _sequence,
        "again": partial(_untuned, scorers.again),
        "neighbours": partial(_untuned, scorers.neighbours),
        "text": partial(_untuned, scorers.similar_texts),
        "hsge": partial(_hsge, options.size, not options.no_pruning),
    }
    if options.method == "auto":
        suits = {
            "sequence": domains.ordered,
            "again": domains.repeats,
            "text": any(domains.target.item_words),
            "hsge": installed and small,
        }
        methods = {name: tune for name, tune in methods.items() if suits.get(name, True)}
    else:
        methods = {name: tune for name, tune in methods.items() if name == options.method}
    if len(domains.source) and options.method not in ("hsge", POPULARITY):
        methods[FROM_SOURCE] = partial(_ridge, 0.0, [1.0])
    return methods
