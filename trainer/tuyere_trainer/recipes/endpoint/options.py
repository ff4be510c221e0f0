"""The flags of `tuyere train endpoint`."""

from dataclasses import dataclass

from tuyere.errors import TuyereError
from tuyere.expressions import parse
from tuyere.options import option
from tuyere.times import parse_duration
from tuyere_trainer.recipes.preparing import PreparingOptions

METHODS = "auto", "grey-bp", "grey", "bp"


@dataclass(frozen=True)
class EndpointOptions(PreparingOptions):
    method: str = option("how to fit; grey and bp are the two halves of grey-bp", "auto", choices=METHODS)
    batch: str | None = option("the column that names each batch", None, metavar="COL")
    start: str | None = option("a batch begins when this comes true, like 'feed > 5'", None, metavar="EXPR")
    end: str | None = option("a batch is over when this is true, like 'feed < 1'", None, metavar="EXPR")
    target: str | None = option(
        "predict this column's value at the batch's end, and not the time left", None, metavar="COL"
    )
    horizon: float | None = option("the longest time left to predict", None, type=parse_duration, metavar="D")
    warn: float | None = option(
        "raise the alarm `ending` when this little time is left", None, type=parse_duration, metavar="D"
    )
    independent_batches: bool = option("use nothing from earlier batches", False)

    def __post_init__(self) -> None:
        if not self.marked and not self.target:
            raise TuyereError(
                "say what a batch is, with --batch COL, --start and --end, or --when; "
                "for a table with one row for each batch, give --target COL"
            )
        if self.target and self.target == self.batch:
            raise TuyereError("--target and --batch name the same column; choose another target")
        for flag, seconds in (("--horizon", self.horizon), ("--warn", self.warn)):
            if seconds is not None and self.target:
                raise TuyereError(f"{flag} concerns the time left, which --target replaces; leave one out")
            if seconds is not None and not seconds > 0:
                raise TuyereError(f"{flag} must be longer than 0")
        if self.warn and self.horizon and self.warn >= self.horizon:
            raise TuyereError("--warn must be shorter than --horizon, or the alarm would always stand")

    @property
    def marked(self) -> bool:
        return bool(self.batch or self.start or self.end or self.when)

    @property
    def floor(self) -> float | None:
        return None if self.target else 0.0

    @property
    def marks(self) -> list[str | None]:
        """The columns that say where batches begin and end."""
        conditions = [parse(text) for text in (self.when, self.start, self.end) if text]
        return [self.batch, *(name for condition in conditions for name in condition.names)]
