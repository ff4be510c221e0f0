"""What stages learn on a gateway about one device, in a form that any other model can take over."""

from abc import ABC, abstractmethod
from collections.abc import Collection

# For each signal, named figures in the signal's own unit. They are stored, so a name never changes its
# meaning, and each kind of baseline passes over the names that it does not know.
Learnt = dict[str, dict[str, float]]


class LiveBaseline(ABC):
    """A view of one device's rows of state. It holds only until the next device is admitted."""

    signals: list[str]
    warm_rows: int  # of a whole warm-up
    trained: bool  # the model was trained on the device, by its name

    @abstractmethod
    def rows_left(self) -> float:
        """Until it next has something more learnt, at the soonest. Infinite if it has nothing to learn."""

    @abstractmethod
    def figures(self) -> tuple[Learnt, Learnt]:
        """Those that it has from live readings, and those that it has from training."""

    @abstractmethod
    def adopt(self, learnt: Learnt, trained: Learnt, in_alarm: bool) -> None:
        """Take over another's `figures`, but leave alone what is the same already.

        Those from training only stand in for what it would have to learn while the device is `in_alarm`.
        """

    @abstractmethod
    def relearn(self, signals: Collection[str]) -> None:
        """Forget what is normal for these, and go on judging the others."""

    def doubts(self, signals: Collection[str], asked: Collection[str]) -> dict[str, str]:
        """Of these signals, which it has just learnt, those that look faulty, with words for why.

        One whose baseline an operator `asked` for is meant to be unlike training.
        """
        return {}

    def places(self, signals: Collection[str]) -> list[int]:
        return [j for j, name in enumerate(self.signals) if name in signals]
