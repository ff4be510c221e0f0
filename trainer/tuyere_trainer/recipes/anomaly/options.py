"""The flags of `tuyere train anomaly`."""

from dataclasses import dataclass

from tuyere.errors import TuyereError
from tuyere.options import option
from tuyere.stages.predictors.neighbours import METRICS
from tuyere_trainer.recipes.preparing import PreparingOptions

UNUSED_FLAGS = {
    "auto": ("metric",),
    "entropy-knn": ("no_history", "no_adapt", "angle"),
    "hosts": (
        *("no_history", "when", "derive", "range", "on_delay", "off_delay", "metric", "segment"),
        *("no_adapt", "angle", "keep", "include"),
    ),
}


@dataclass(frozen=True)
class AnomalyOptions(PreparingOptions):
    method: str = option("how to fit; for flow logs, auto is hosts", "auto", choices=tuple(UNUSED_FLAGS))
    label: str | None = option("a column that marks known faults, or names their kinds", None, metavar="COL")
    false_alarms: str | None = option(
        "the most for each device (default: 1/week; with --label, whatever gives the best F1)",
        None,
        metavar="N/D",
    )
    on_delay: str = option("how long a fault must last before it alarms", "0s", metavar="D")
    off_delay: str = option("how long it must be over before the alarm clears", "0s", metavar="D")
    range: tuple[str, ...] = option(
        "what a sound sensor can read, like 'temperature=-40..125'; may be repeated",
        (),
        metavar="NAME=LOW..HIGH",
    )
    no_adapt: bool = option("keep baselines and limits as trained, whatever the seasons do", False)
    angle: tuple[str, ...] = option("a signal that wraps at 360; may be repeated", (), metavar="COL")
    keep: tuple[str, ...] = option(
        "take a column as it is: as no counter, identifier or angle, and with no codes; may be repeated",
        (),
        metavar="COL",
    )
    include: tuple[str, ...] = option(
        "learn from a period although it looks like a fault; may be repeated", (), metavar="FROM..TO"
    )
    metric: str | None = option(
        "entropy-knn's distance (default: the best in cross-validation)", None, choices=tuple(METRICS)
    )
    segment: int = option("readings in each of entropy-knn's segments", 50, type=int, metavar="N")

    def check_for(self, method: str) -> None:
        for flag in UNUSED_FLAGS[method]:
            if getattr(self, flag) != getattr(AnomalyOptions(), flag):
                raise TuyereError(
                    f"--{flag.replace('_', '-')} does not apply to the method {method}; drop it"
                )
