import io

import numpy as np
import polars as pl
import pytest

from support.models import echo_model, saved
from support.recommender import TASTES, log_of, taste_of
from tuyere.errors import TuyereError
from tuyere.model import file
from tuyere.stages.recommender.ranker import Ranker
from tuyere_sim.maintenance import TROUBLES
from tuyere_trainer import api
from tuyere_trainer.recipes.recommender import domains, scorers
from tuyere_trainer.recipes.recommender.options import RecommenderOptions
from tuyere_trainer.recipes.recommender.recipe import RecommenderRecipe
from tuyere_trainer.recipes.recommender.validation import hold_out
from tuyere_trainer.tables import TableOptions

pytestmark = pytest.mark.usefixtures("no_extra")
BOOKS, MUSIC = log_of(range(100), 5), log_of(range(120), 8, "song", seed=1)


def top(model, user, count=3):
    return Ranker.of(model).advise(user, count)


def logs_of(frame, **given):
    options = RecommenderOptions(**given)
    return domains.read_domains(RecommenderRecipe().read(frame, TableOptions(), options), options)


@pytest.mark.parametrize("method", ["auto", "linear", "neighbours", "sequence"])
def test_users_get_new_items_of_their_taste_even_if_only_the_source_knows_them(method):
    model = api.train("recommender", BOOKS, source=MUSIC, method=method)
    for user, basis in ("u-1", "history"), ("u-6", "history"), ("u-110", "source"), ("u-111", "source"):
        advice = top(model, user)
        assert advice.basis == basis
        assert [taste_of(item) for item in advice.items] == [taste_of(user)] * 3
        assert not set(advice.items) & set(BOOKS.filter(user=user)["item"])


def test_the_commands_suggest_replay_and_judge(tuyere, tmp_path):
    names = {"user": "device", "item": "remedy"}
    whole, model = log_of(range(100), 6).rename(names), tmp_path / "m.tuyere"
    last = pl.col("device").is_last_distinct()
    whole.filter(~last).write_csv(tmp_path / "log.csv")
    whole.filter(last).write_csv(tmp_path / "later.csv")
    flags = "--user", "device", "--item", "remedy"
    assert "held-out rows" in tuyere("train", "recommender", tmp_path / "log.csv", *flags, "-o", model).err

    listed = pl.read_csv(io.StringIO(tuyere("recommend", model, "u-2", "--top", 4).out))
    assert listed["rank"].to_list() == [1, 2, 3, 4]
    pairs = [*(f"u-2,{item}" for item in listed["item"]), "u-2,nonsense", "stranger,book-1"]
    (tmp_path / "pairs.csv").write_text("\n".join(["device,remedy", *pairs]))
    scored = pl.read_csv(io.StringIO(tuyere("replay", model, tmp_path / "pairs.csv").out))
    assert scored["score"][:4].to_list() == pytest.approx(listed["score"].to_list(), rel=1e-5)
    assert scored["quality"].to_list() == ["good"] * 4 + ["missing", "partial"]
    assert scored["score"][4] is None

    stranger = tuyere("recommend", model, "stranger", "--top", 1)
    counts = whole.filter(~last)["remedy"].value_counts()
    assert "popular items" in stranger.err
    assert stranger.out.splitlines()[1].split(",")[1] in counts.filter(count=counts["count"].max())["remedy"]

    judged = tuyere("evaluate", model, tmp_path / "later.csv").out
    assert "popularity" in judged
    assert "no better" not in judged


def test_held_out_figures_stay_near_chance_where_there_is_no_pattern():
    random = np.random.default_rng(0)
    frame = pl.DataFrame({"user": random.integers(400, size=3000), "item": random.integers(300, size=3000)})
    figures = {row[0]: row[2] for row in api.train("recommender", frame).summary["figures"]}
    assert max(figures.values()) < 0.16  # chance is 0.1


def course(timed):
    """Everyone takes six steps along one ring of items, whose names do not give it away."""
    names = np.random.default_rng(0).permutation(40)
    rows = [(user, f"s{names[(user + step) % 40]}", 1e9 + step) for user in range(120) for step in range(6)]
    frame = pl.DataFrame(rows, ["user", "item", "time"], orient="row")
    return (frame.sample(fraction=1, shuffle=True, seed=0) if timed else frame.drop("time")), names


@pytest.mark.parametrize("timed", [True, False])
def test_what_comes_next_is_learnt_from_times_or_else_from_row_order(timed):
    frame, names = course(timed)
    model = api.train("recommender", frame)
    assert [top(model, user, 1).items for user in range(10)] == [
        [f"s{names[user + 6]}"] for user in range(10)
    ]


def test_an_order_that_means_nothing_is_not_used():
    assert logs_of(BOOKS).ordered
    assert not logs_of(BOOKS.sort("user", "item")).ordered
    assert not logs_of(BOOKS, no_history=True).ordered


def test_the_last_rows_are_held_out_and_leave_no_trace():
    logs = logs_of(course(timed=True)[0])
    held = hold_out(logs, 0)
    assert held.rows.time.tolist() == [1e9 + 5] * 120
    assert not held.rest.target.matrix[held.rows.user, held.rows.item].any()


def test_what_failed_is_not_suggested_however_often_it_was_tried():
    failed = pl.DataFrame({"user": [f"u-{n}" for n in range(90)], "item": "dud-0", "rating": 0})
    frame = pl.concat([failed, BOOKS.with_columns(rating=pl.lit(3))], how="vertical_relaxed")
    model = api.train("recommender", frame)
    assert not any("dud-0" in top(model, user, 10).items for user in ("u-95", "stranger"))


def test_odd_ratings_leave_the_others_as_they_are(caplog):
    ratings = ["999", "n/a", "-1", *["2", "4"] * 248, None]
    weights = logs_of(BOOKS.with_columns(rating=pl.Series(ratings))).target.weight
    assert sorted(set(weights.round(2))) == [0, 0.5, 0.75, 1]
    assert "no number in 1 row" in caplog.text


def test_remedies_are_offered_again_where_the_log_repeats_them():
    frame = pl.concat([log_of(range(100), 1)] * 3)
    assert top(api.train("recommender", frame), "u-7", 1).items == [frame["item"][7]]
    assert frame["item"][7] not in top(api.train("recommender", frame, repeats="no"), "u-7", 100).items


def test_a_remedy_that_only_ever_failed_for_a_user_is_not_offered_to_it_again():
    rows = [
        ("a", "reboot", 0),
        ("a", "reseal", 0),
        ("a", "reseal", 1),
        ("b", "reboot", 1),
        ("b", "reboot", 1),
    ]
    model = api.train("recommender", pl.DataFrame(rows, ["user", "item", "rating"], orient="row"))
    assert top(model, "a").items == ["reseal"]
    assert set(top(model, "b").items) == {"reboot", "reseal"}


def test_text_links_items_that_no_two_users_share():
    rows = [(f"u-{n // 4}", f"book-{TASTES * n + n // 4 % TASTES}") for n in range(160)]
    frame = pl.DataFrame(rows, ["user", "item"], orient="row")
    titles = [f"on {['pumps', 'kilns', 'valves', 'belts'][taste_of(item)]}" for item in frame["item"]]
    model = api.train("recommender", frame, items=frame.select("item", title=pl.Series(titles)))
    assert "text" in model.method
    assert {taste_of(item) for item in top(model, "u-2", 5).items} == {2}


def test_the_users_side_gives_the_ridge_regression_on_items(monkeypatch):
    monkeypatch.setattr(scorers, "DAMPING", 0)
    logs = logs_of(log_of(range(40), 5), source=log_of(range(40), 5, "song", seed=1))
    own = logs.target.matrix.toarray().astype(float)
    both = np.hstack([own, 0.5 * logs.source.matrix.toarray()])
    ridge = 4 * (both**2).sum() / 40
    expected = both @ np.linalg.solve(both.T @ both + ridge * np.eye(both.shape[1]), both.T @ own)
    found = scorers.Ridge(logs, 1, 0.5, 0).evidence(4, np.arange(40)).scores(np.arange(40))
    for user, unseen in enumerate(own == 0):
        assert np.corrcoef(found[user, unseen], expected[user, unseen])[0, 1] > 0.9999


def test_the_same_seed_gives_the_same_file():
    assert len({file.encode(api.train("recommender", BOOKS, source=MUSIC)) for _ in range(2)}) == 1


@pytest.mark.parametrize("rows", ["a,x\nb,y", "a,x\na,y", "a,x\na,y\nb,x\n,y\nc,"])
def test_a_tiny_log_gives_a_model_and_a_warning(tuyere, tmp_path, rows):
    (tmp_path / "log.csv").write_text(f"user,item\n{rows}\n")
    flags = "--source", tmp_path / "log.csv"
    for more in (), flags:
        assert (
            "too few" in tuyere("train", "recommender", tmp_path / "log.csv", *more, "-o", tmp_path / "m").err
        )
        assert len(tuyere("recommend", tmp_path / "m", "new").out.splitlines()) == 3


def test_names_keep_their_spelling_and_stay_text(tuyere, tmp_path):
    items = ["=1+1", 'Öl, "neu"', "007", "a\x1b[2Jb"]
    api.save(api.train("recommender", pl.DataFrame({"user": list("abcd"), "item": items})), tmp_path / "m")
    listed = pl.read_csv(io.StringIO(tuyere("recommend", tmp_path / "m", "new").out))["item"]
    assert set(listed) == {"'=1+1", 'Öl, "neu"', "007", "a\\x1b[2Jb"}


@pytest.mark.parametrize(
    ("frame", "options", "complaint"),
    [
        (BOOKS.rename({"user": "asset"}), {}, 'no column "user"'),
        (BOOKS, {"rating": "stars"}, 'no column "stars"'),
        (BOOKS.with_columns(rating=pl.lit("good")), {}, "not numbers"),
        (BOOKS.with_columns(rating=0), {}, "above 0"),
        (BOOKS.with_columns(item=pl.lit("x")), {}, "nothing to rank"),
        (BOOKS, {"source": log_of(range(500, 510), 3)}, "shares no user"),
        (BOOKS, {"source": "absent.csv"}, "absent.csv"),
        (BOOKS, {"items": pl.DataFrame({"item": ["other"], "title": ["words"]})}, "check its ids"),
        (BOOKS, {"item": "user"}, "different columns"),
        (BOOKS, {"method": "hsge"}, r"tuyere\[recommend\]"),
    ],
)
def test_mistakes_are_named(frame, options, complaint):
    with pytest.raises(TuyereError, match=complaint):
        api.train("recommender", frame, **options)


def test_too_large_a_log_is_refused(monkeypatch):
    monkeypatch.setattr(domains, "MAX_USERS", 50)
    with pytest.raises(TuyereError, match="50 users"):
        api.train("recommender", BOOKS)


def test_other_models_suggest_nothing(tuyere, tmp_path):
    assert "suggests nothing" in tuyere("recommend", saved(echo_model(), tmp_path / "m"), "a", fails=True).err


def test_simulated_rounds_tell_which_repairs_suit_a_mote_that_has_had_none(tuyere, tmp_path):
    rounds, repairs, truth = (tmp_path / name for name in ("rounds.csv", "repairs.csv", "truth.csv"))
    tuyere("sim", "maintenance", "--log", "rounds", "--csv", rounds)
    tuyere("sim", "maintenance", "--csv", repairs, "--truth", truth)
    ranker = Ranker.of(api.train("recommender", repairs, source=rounds))
    advised = [(ranker.advise(mote, 1), trouble) for mote, trouble in pl.read_csv(truth).iter_rows()]
    apt = [advice.items[0] in TROUBLES[trouble][1] for advice, trouble in advised if advice.basis == "source"]
    assert len(apt) > 20
    assert np.mean(apt) > 0.9  # chance is one in six
