"""The flags of `tuyere train softsensor`."""

from dataclasses import dataclass
from pathlib import Path

from tuyere.errors import TuyereError
from tuyere.options import option
from tuyere.times import parse_duration
from tuyere_trainer.recipes.preparing import PreparingOptions

METHODS = "auto", "rbf", "rbf-plain"
MAX_CENTRES = 500


@dataclass(frozen=True)
class SoftSensorOptions(PreparingOptions):
    method: str = option("how to fit", "auto", choices=METHODS)
    target: str = option("the column to predict", metavar="COL")
    lab: Path | str | None = option(
        "a table of the target's lab results, by the time sampled", None, metavar="FILE"
    )
    lab_delay: str | float | None = option(
        "correct the model by each true value, but only this long after its time", None, metavar="D"
    )
    centres: int | None = option(
        "of the RBF network (default: chosen on held-back rows)", None, type=int, metavar="N"
    )

    def __post_init__(self) -> None:
        if self.centres is not None and not 1 <= self.centres <= MAX_CENTRES:
            raise TuyereError(f"--centres must be from 1 to {MAX_CENTRES}")
        if self.delay is not None and self.no_history:
            raise TuyereError("--lab-delay uses earlier rows, which --no-history forbids; leave one out")

    @property
    def delay(self) -> float | None:
        return None if self.lab_delay is None else parse_duration(self.lab_delay)
