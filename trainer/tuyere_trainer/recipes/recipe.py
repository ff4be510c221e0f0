"""What every recipe is."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from tuyere.model import Model
from tuyere.options import option
from tuyere_trainer.replaying import Replay
from tuyere_trainer.report.parts import Part
from tuyere_trainer.tables import Recording, Roles, TableOptions, Tables, read_tables


@dataclass(frozen=True)
class TrainOptions:
    """A recipe adds its own, and declares `method` again with its choices."""

    method: str = option("how to fit", "auto")
    seed: int = option("the same seed and data give the same model", 0, type=int, metavar="N")
    no_history: bool = option("rows are independent: use nothing from earlier ones", False)


class Recipe(ABC):
    """Its docstring is the help of `tuyere train TASK`, and has an example."""

    Options: ClassVar[type[TrainOptions]]

    @abstractmethod
    def roles(self, options: Any) -> Roles:
        """The columns that the options name, such as a label."""

    def read(self, tables: Tables, table_options: TableOptions, options: Any) -> Recording:
        return read_tables(tables, table_options, self.roles(options))

    @abstractmethod
    def fit(self, recording: Recording, options: Any) -> Model:
        """Emits findings: what was left out and why, what was chosen, and how it did on held-back rows.

        The caller adds those to the model, with the known answers and the options.
        """

    @abstractmethod
    def evaluate(
        self, model: Model, recording: Recording, replayed: Replay, training: bool
    ) -> Iterable[Part]:
        """Figures beside baselines, and charts. The recording may lack the label or target.

        With `training`, these are the rows that the model was fitted on, so only the held-back figures in
        `model.summary` may be shown as evidence.
        """
