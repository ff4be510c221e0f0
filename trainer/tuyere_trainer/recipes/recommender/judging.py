"""What a recommender's report says."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from tuyere.block import Floats
from tuyere.kernels.ranking import POPULAR
from tuyere.model import Model
from tuyere.stages.recommender.ranker import BASES, Ranker
from tuyere_trainer.recipes.recommender.blending import POPULARITY
from tuyere_trainer.recipes.recommender.choosing import FEWEST_ROWS
from tuyere_trainer.recipes.recommender.held_out import Figures, figures, ranks
from tuyere_trainer.recipes.recommender.reading import weights_of
from tuyere_trainer.report.parts import Bars, Part, Table, Verdict
from tuyere_trainer.tables import Recording
from tuyere_trainer.tables.describing import counted

COLUMNS = ["HR@10 of 100", "NDCG@10 of 100", "HR@10 of all", "NDCG@10 of all"]
HOW = (
    "HR@10 is how often the item is in the top ten, and NDCG@10 also rewards a higher place: among 99 other "
    "items, and among all. Ties count against it, and rows count by their rating."
)
MOST_ROWS = 20_000  # ranked by `evaluate`


def training_parts(model: Model) -> list[Part]:
    summary, count = model.summary, model.summary["held_out"]
    users = np.bincount(Ranker.of(model).bases, minlength=len(BASES)).tolist()
    bars = Bars("Users, by what their suggestions rest on", dict(zip(BASES, users, strict=True)))
    if count < FEWEST_ROWS:
        few = f"Only {counted(count, 'row')} could be held out, too few to judge the suggestions by."
        return [Verdict(few, warning=True), bars]
    by_name = {row[0]: row[2:] for row in summary["figures"]}
    which = "Users' last rows" if summary["ordered"] else "Rows drawn from each user"
    note = f"{which} were held out. They also chose the settings, so the figures are a little high. {HOW}"
    table = Table(f"On {count:,} held-out rows", ["Method", "Settings", *COLUMNS], summary["figures"], note)
    return [_verdict(model, by_name[summary["chosen"]], by_name[POPULARITY]), table, bars]


def new_rows_parts(model: Model, recording: Recording) -> list[Part]:
    pairs = recording.columns([signal.name for signal in model.inputs])
    weight = weights_of(recording, model.options["rating"])
    rows = np.flatnonzero(np.isfinite(pairs).all(axis=1) & (weight > 0))
    rows = np.random.default_rng(0).permutation(rows)[:MOST_ROWS]
    stage, ranker = model.stages[0], Ranker.of(model)
    if not (known := np.isin(pairs[rows, 1], ranker.item_codes)).any():
        return [Verdict("No row has an item that the model knows, so it cannot be judged.", warning=True)]
    impersonal = replace(stage, arrays=stage.arrays | {"bases": np.full_like(ranker.bases, POPULAR)})
    own, popular = (judge(each, pairs[rows], weight[rows]) for each in (ranker, Ranker(impersonal, 2)))
    note = f"{HOW} An item that the model lacks ({1 - known.mean():.1%}) or would not offer again is a miss."
    table: list[list[Any]] = [["this model", *own], [POPULARITY, *popular]]
    return [
        _verdict(model, own, popular),
        Table(f"On {counted(len(rows), 'row')}", ["Method", *COLUMNS], table, note),
    ]


def judge(ranker: Ranker, pairs: Floats, weight: Floats) -> Figures:
    """`pairs` are the codes of users, and of the items that they had next."""
    known = np.isin(pairs[:, 1], ranker.item_codes)
    user, item = pairs[known].T
    users = np.where(np.isin(user, ranker.user_codes), ranker.user_codes.searchsorted(user), -1)
    found = figures(*ranks(ranker, users, ranker.item_codes.searchsorted(item)), weight[known])
    return Figures(*(figure * float(weight[known].sum() / weight.sum()) for figure in found))


def _verdict(model: Model, own: Sequence[float], popular: Sequence[float]) -> Verdict:
    text = (
        f"The item that came next is in the top ten for {own[2]:.1%} of rows (NDCG@10 {own[3]:.3f}), with "
        f"{model.method}. Offering the popular items gives {popular[2]:.1%} ({popular[3]:.3f})."
    )
    if own[3] > popular[3]:
        return Verdict(text)
    return Verdict(f"{text} The model is no better than that.", warning=True)
