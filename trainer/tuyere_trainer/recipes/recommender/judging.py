"""What a recommender's report says."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tuyere.engine.stages.recommender.ranker import BASES, Ranker
from tuyere.kernels.ranking import POPULAR
from tuyere.model import Model, StageSpec
from tuyere_trainer.recipes.recommender.blending import POPULARITY
from tuyere_trainer.recipes.recommender.choosing import FEWEST_ROWS
from tuyere_trainer.recipes.recommender.held_out import figures, ranks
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
    ranker = Ranker.of(model)
    user, item = recording.columns([signal.name for signal in model.inputs]).T
    weight = weights_of(recording, model.options["rating"])
    good = np.isfinite(user) & np.isfinite(item) & (weight > 0)
    rows = np.flatnonzero(good & np.isin(item, ranker.item_codes))
    if not len(rows):
        return [Verdict("No row has an item that the model knows, so it cannot be judged.", warning=True)]
    share = len(rows) / good.sum()
    rows = np.random.default_rng(0).permutation(rows)[:MOST_ROWS]
    users = np.where(np.isin(user[rows], ranker.user_codes), ranker.user_codes.searchsorted(user[rows]), -1)
    items = ranker.item_codes.searchsorted(item[rows])
    found = [
        [share * figure for figure in figures(*ranks(each, users, items), weight[rows])]
        for each in (ranker, _by_popularity(model.stages[0]))
    ]
    note = f"{HOW} Rows whose item the model lacks ({1 - share:.1%}), or would not offer again, are misses."
    table: list[list[Any]] = [["this model", *found[0]], [POPULARITY, *found[1]]]
    return [
        _verdict(model, *found),
        Table(f"On {counted(int(good.sum()), 'row')}", ["Method", *COLUMNS], table, note),
    ]


def _by_popularity(spec: StageSpec) -> Ranker:
    arrays = spec.arrays | {"bases": np.full_like(spec.arrays["bases"], POPULAR)}
    return Ranker(
        StageSpec(
            kind=spec.kind, reads=spec.reads, writes=spec.writes, settings=spec.settings, arrays=arrays
        ),
        2,
    )


def _verdict(model: Model, own: Sequence[float], popular: Sequence[float]) -> Verdict:
    text = (
        f"The item that came next is in the top ten for {own[2]:.1%} of rows (NDCG@10 {own[3]:.3f}), with "
        f"{model.method}. Offering the popular items gives {popular[2]:.1%} ({popular[3]:.3f})."
    )
    if own[3] > popular[3]:
        return Verdict(text)
    return Verdict(f"{text} The model is no better than that.", warning=True)
