"""The recommender's methods on two public pairs of domains, and what each stage of `hsge` adds."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from joblib import Parallel, delayed

from benchmarks.common import data, table
from tuyere.stages.recommender.ranker import Ranker
from tuyere_trainer import api
from tuyere_trainer.published.hsge import Embeddings, embed
from tuyere_trainer.recipes.recommender.blend import Blender, pack
from tuyere_trainer.recipes.recommender.domains import Domains, read_domains
from tuyere_trainer.recipes.recommender.evaluation import COLUMNS, evaluate_pairs
from tuyere_trainer.recipes.recommender.methods import tune_towers
from tuyere_trainer.recipes.recommender.options import RecommenderOptions
from tuyere_trainer.recipes.recommender.recipe import RecommenderRecipe
from tuyere_trainer.recipes.recommender.validation import LeaveLastOut, hold_out
from tuyere_trainer.tables import TableOptions

TITLE = "Recommender"
SIZES = 4, 8, 16, 32, 64
HIGHEST = 5  # rating, in both sets
METHOD = """
Each user's last row in the target is a test row. Training holds out the row before it, to choose settings,
epochs and weights. HR@10 and NDCG@10 are of the test item among 99 items that its user has not had, averaged
exactly over all such draws, and among all of them. Ties count against it, and so does being absent from
training. The methods were designed while looking at the validation rows of these two sets.

The rows with a size share their graph embeddings, and are not fitted again with the validation rows, so they
have one row a user less than the others. RMSE is of the test rows' ratings, out of 5. For `hsge` it is of
five times the cosine, as its loss implies, and then of a straight line from cosine to rating that is fitted
on the validation rows. The other methods only rank. Each row is one run with seed 0, and the standard error
of a sampled HR@10 is about 0.01 on Douban and 0.02 on MovieLens: smaller differences mean nothing.
"""
DOUBAN = """
Douban books, with music as the source (Zhu et al., CIKM 2019), which has no text. With films as the source,
sixteen times as many source rows and text, Patil and Basavaraju report 0.513 and 0.378 for `hsge`, and 0.490
and 0.348 without pruning.
"""
MOVIELENS = """
MovieLens dramas, with all other films as the source, and titles, genres and tags as text (latest-small;
GroupLens, Harper and Konstan 2015). A tag may be newer than a test row.
"""


def pairs_of(rows: pl.DataFrame) -> np.ndarray:
    return rows.select("user", "item").to_numpy().astype(float)


def ranking(ranker: Ranker, test: pl.DataFrame) -> list[str]:
    return [f"{figure:.3f}" for figure in evaluate_pairs(ranker, pairs_of(test), np.ones(len(test)))]


def rmse(test: pl.DataFrame, predicted: np.ndarray) -> str:
    return f"{np.sqrt(np.mean((test['rating'].to_numpy() - predicted) ** 2)):.2f}"


def rating_baselines(train: pl.DataFrame, test: pl.DataFrame) -> list[list[object]]:
    mean = train["rating"].mean()
    rest, predicted = train.with_columns(pl.col("rating") - mean), np.full(len(test), mean)
    for key in "item", "user":
        offsets = rest.group_by(key).agg(offset=pl.col("rating").sum() / (pl.len() + 5))
        rest = rest.join(offsets, key).select("user", "item", rating=pl.col("rating") - pl.col("offset"))
        predicted += test.join(offsets, key, "left", maintain_order="left")["offset"].fill_null(0).to_numpy()
    found = {"mean rating": np.full(len(test), mean), "with item and user offsets": predicted}
    return [[name, *[None] * 5, rmse(test, each), None] for name, each in found.items()]


def hsge_row(
    domains: Domains, held: LeaveLastOut, embeddings: Embeddings, size: int, test: pl.DataFrame
) -> list[object]:
    (vectors,) = tune_towers(held, embeddings, size).scorers
    scorers = {"hsge": [vectors]}
    ranker = Ranker(pack(domains, scorers, Blender(held, scorers).alone("hsge")), 2)
    ratings = HIGHEST * held.rows.weight
    line = np.polyfit(held.scores(vectors)[:, 0], ratings, 1)
    cosine = np.full(len(test), np.nan)  # where the user or the item is unknown, the mean rating stands in
    items = {code: place for place, code in enumerate(domains.target.codes)}
    for row, (code, item) in enumerate(pairs_of(test)):
        if (user := ranker.find(code)) >= 0 and item in items:
            cosine[row] = vectors.users[user] @ vectors.items[items[item]]
    predictions = HIGHEST * cosine, np.polyval(line, cosine)
    return [
        size,
        *ranking(ranker, test),
        *(rmse(test, np.nan_to_num(p, nan=ratings.mean())) for p in predictions),
    ]


def ablation(train: pl.DataFrame, test: pl.DataFrame, given: dict[str, Path]) -> list[list[object]]:
    def prepared(**files: Path) -> tuple[Domains, LeaveLastOut, Embeddings]:
        options = RecommenderOptions(**files)
        domains = read_domains(RecommenderRecipe().read(train, TableOptions(), options), options)
        held = hold_out(domains, 0)
        return domains, held, embed(held.rest.target, held.rest.source, True, 0)

    domains, held, whole = prepared(**given)
    alone = replace(domains, source=domains.source.rows(np.zeros(len(domains.source), bool)))
    variants = {
        "hsge": (domains, held, whole),
        "hsge, no pruning": (domains, held, embed(held.rest.target, held.rest.source, False, 0)),
        "hsge, no source": (alone, held, whole._replace(source=0 * whole.source)),
    }
    if "items" in given:
        variants["hsge, no text"] = prepared(source=given["source"])
    return [[name, *hsge_row(*each, size, test)] for name, each in variants.items() for size in SIZES]


def methods(train: pl.DataFrame, test: pl.DataFrame, given: dict[str, Path]) -> list[list[object]]:
    runs = {
        name: {**given, "method": name} for name in ("popularity", "neighbours", "linear", "sequence", "auto")
    }
    runs["linear, no source"] = {"method": "linear"}
    rows = []
    for name, options in runs.items():
        model = api.train("recommender", train, **options)
        label = f"**auto** ({model.method})" if name == "auto" else name
        rows.append([label, None, *ranking(Ranker.of(model), test), None, None])
    return sorted(rows, key=lambda row: "auto" in row[0]) + rating_baselines(train, test)


def split(path: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    rows, last = pl.read_csv(path), pl.col("user").is_last_distinct()
    return rows.filter(~last), rows.filter(last)


def measure(folder: Path) -> str:
    douban, films = data("douban"), data("movielens_genres")
    about = films / "items.csv.gz"
    sets = [
        (*split(douban / "book.csv.gz"), {"source": douban / "music.csv.gz"}),
        (
            *split(films / "drama.csv.gz"),
            {"source": films / "other.csv.gz", "items": about, "source_items": about},
        ),
    ]
    found = Parallel(2)(delayed(work)(*each) for work in (ablation, methods) for each in sets)
    columns = ["Method", "Size", *COLUMNS, "RMSE", "RMSE, fitted"]
    books, dramas = (table(columns, found[2 + number] + found[number]) for number in range(2))
    return "\n\n".join(part.strip() for part in (METHOD, DOUBAN, books, MOVIELENS, dramas))
