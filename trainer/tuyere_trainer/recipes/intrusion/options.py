"""The flags of `tuyere train intrusion`."""

import re
from dataclasses import dataclass

from tuyere.errors import TuyereError
from tuyere.options import option
from tuyere.times import parse_duration
from tuyere_trainer.recipes.recipe import TrainOptions

USUAL_SIZES = {"auto": 1_000_000, "stack": 5_000_000}
USUAL_BUDGETS = {"auto": 0.02, "stack": 1.0}  # of false positives


def parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*)\s*([km]?)b?", text.strip().lower())
    if not match:
        raise TuyereError(f'"{text}" is not a size; write for example 200kB or 1MB')
    return round(float(match[1]) * {"": 1, "k": 1e3, "m": 1e6}[match[2]])


def parse_percent(text: str) -> float:
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*%", text.strip()):
        raise TuyereError(f'"{text}" is not a percentage; write for example 2% or 0.1%')
    return float(text.strip()[:-1]) / 100


@dataclass(frozen=True)
class IntrusionOptions(TrainOptions):
    label: str = option("the column that holds each flow's class", metavar="COL")
    method: str = option("boosted trees, or the published stack", "auto", choices=list(USUAL_SIZES))
    normal: str | None = option(
        "the class that is no attack, if its name does not say", None, metavar="CLASS"
    )
    keep: tuple[str, ...] = option(
        "a column to use although it would be left out; may be repeated", (), metavar="COL"
    )
    size: int | None = option("the largest model file (default: 1MB; 5MB for stack)", None, type=parse_size)
    false_positives: float | None = option(
        "the share of normal flows that may be flagged (default: 2%%; no limit for stack)",
        None,
        type=parse_percent,
        metavar="PERCENT",
    )
    min_flows: int = option("flows of one class from one host that raise an alarm", 5, type=int, metavar="N")
    quiet: float = option(
        "an alarm clears after this long without such a flow", 300, type=parse_duration, metavar="D"
    )

    def __post_init__(self) -> None:
        if self.method not in USUAL_SIZES:
            raise TuyereError(f'there is no method "{self.method}"; choose {" or ".join(USUAL_SIZES)}')
        if not 0 <= (self.false_positives or 0) <= 1 or self.min_flows < 1 or self.quiet <= 0:
            raise TuyereError("--false-positives must be 0% to 100%, and --min-flows and --quiet above 0")

    @property
    def most_bytes(self) -> int:
        return USUAL_SIZES[self.method] if self.size is None else self.size

    @property
    def budget(self) -> float:
        return USUAL_BUDGETS[self.method] if self.false_positives is None else self.false_positives
