"""`tuyere train recommender`."""

from collections.abc import Sequence

from tuyere.model import Input, Model, Timing
from tuyere_trainer.recipes.recipe import Recipe
from tuyere_trainer.recipes.recommender.choosing import choose
from tuyere_trainer.recipes.recommender.judging import new_rows_parts, training_parts
from tuyere_trainer.recipes.recommender.options import RecommenderOptions
from tuyere_trainer.recipes.recommender.reading import read_logs, roles_of
from tuyere_trainer.replaying import Replay
from tuyere_trainer.report.parts import Part
from tuyere_trainer.tables import Recording, Roles, TableOptions, Tables, read_tables


class Recommender(Recipe):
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
        choice = choose(read_logs(recording, options), options)
        return Model(
            task="recommender",
            method=choice.method,
            inputs=[Input(name=name, text=True) for name in (options.user, options.item)],
            timing=Timing(events=True),
            stages=[choice.stage],
            outputs={"score": choice.stage.writes},
            summary=choice.summary,
        )

    def evaluate(self, model: Model, recording: Recording, replay: Replay, training: bool) -> Sequence[Part]:
        return training_parts(model) if training else new_rows_parts(model, recording)
