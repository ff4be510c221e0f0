"""What a recommender's report says."""

import numpy as np
from msgspec.structs import replace

from tuyere.block import Floats
from tuyere.model import Model
from tuyere.stages.recommender.ranker import BASES, POPULAR, Ranker
from tuyere.text import counted
from tuyere_trainer.modelling.summary import Summary
from tuyere_trainer.recipes.recommender.blend import MIN_ROWS
from tuyere_trainer.recipes.recommender.domains import weights_of
from tuyere_trainer.recipes.recommender.methods import POPULARITY
from tuyere_trainer.recipes.recommender.validation import RankingMetrics, ranking_metrics, ranks
from tuyere_trainer.report.parts import Bars, Part, Table, Verdict
from tuyere_trainer.tables import Recording

COLUMNS = ["HR@10 of 100", "NDCG@10 of 100", "HR@10 of all", "NDCG@10 of all"]
HOW = (
    "HR@10 is how often the item is in the top ten, and NDCG@10 also rewards a higher place: among 99 other "
    "items, and among all. Ties count against it, and rows count by their rating."
)
MAX_ROWS = 20_000  # ranked by `evaluate`


class RecommenderSummary(Summary):
    held_out: int  # rows
    ordered: bool
    chosen: str
    figures: list[tuple[str, str, float, float, float, float]]  # method, settings and RankingMetrics


def training_parts(model: Model) -> list[Part]:
    summary = RecommenderSummary.of(model)
    count = summary.held_out
    users = np.bincount(Ranker.of(model).bases, minlength=len(BASES)).tolist()
    bars = Bars("Users, by what their suggestions rest on", dict(zip(BASES, users, strict=True)))
    if count < MIN_ROWS:
        few = f"Only {counted(count, 'row')} could be held out, too few to judge the suggestions by."
        return [Verdict(few, warning=True), bars]
    by_name = {row[0]: RankingMetrics(*row[2:]) for row in summary.figures}
    which = "Users' last rows" if summary.ordered else "Rows drawn from each user"
    note = f"{which} were held out. They also chose the settings, so the figures are a little high. {HOW}"
    table = Table(f"On {count:,} held-out rows", ["Method", "Settings", *COLUMNS], summary.figures, note)
    return [_verdict(model, by_name[summary.chosen], by_name[POPULARITY]), table, bars]


def new_rows_parts(model: Model, recording: Recording) -> list[Part]:
    pairs = recording.columns([signal.name for signal in model.inputs])
    weight = weights_of(recording, model.options["rating"])
    rows = np.flatnonzero(np.isfinite(pairs).all(axis=1) & (weight > 0))
    rows = np.random.default_rng(0).permutation(rows)[:MAX_ROWS]
    ranker = Ranker.of(model)
    known = np.isin(pairs[rows, 1], ranker.item_codes)
    if not known.any():
        return [Verdict("No row has an item that the model knows, so it cannot be judged.", warning=True)]
    impersonal = ranker.spec.arrays | {"bases": np.full_like(ranker.bases, POPULAR)}
    own = evaluate_pairs(ranker, pairs[rows], weight[rows])
    popular = evaluate_pairs(Ranker(replace(ranker.spec, arrays=impersonal), 2), pairs[rows], weight[rows])
    note = f"{HOW} An item that the model lacks ({1 - known.mean():.1%}) or would not offer again is a miss."
    figures = [("this model", *own), (POPULARITY, *popular)]
    table = Table(f"On {counted(len(rows), 'row')}", ["Method", *COLUMNS], figures, note)
    return [_verdict(model, own, popular), table]


def evaluate_pairs(ranker: Ranker, pairs: Floats, weight: Floats) -> RankingMetrics:
    """`pairs` are the codes of users, and of the items that they had next."""
    known = np.isin(pairs[:, 1], ranker.item_codes)
    user, item = pairs[known].T
    users = np.array([ranker.find(code) for code in user])
    found = ranking_metrics(ranks(ranker, users, ranker.item_codes.searchsorted(item)), weight[known])
    return RankingMetrics(*(figure * float(weight[known].sum() / weight.sum()) for figure in found))


def _verdict(model: Model, own: RankingMetrics, popular: RankingMetrics) -> Verdict:
    text = (
        f"The item that came next is in the top ten for {own.hit_rate:.1%} of rows (NDCG@10 {own.ndcg:.3f}), "
        f"with {model.method}. Offering the popular items gives {popular.hit_rate:.1%} ({popular.ndcg:.3f})."
    )
    if own.ndcg > popular.ndcg:
        return Verdict(text)
    return Verdict(f"{text} The model is no better than that.", warning=True)
