"""What each column of a model's matrices is, in words."""

from collections.abc import Callable

from tuyere.kernels.batch import CLOCK, PACES

from tuyere.kernels import grey, history
from tuyere.model import Model

Column = tuple[str, int]  # of a matrix

HISTORY = {
    history.NOW: "now", history.FIRST: "first", history.CHANGE: "change", history.STEP: "step",
    history.MEAN: "mean", history.INTEGRAL: "integral", history.HIGHEST: "highest", history.LOWEST: "lowest",
    history.FALL: "fall", history.RISE: "rise", history.EARLY: "baseline", history.DRIFT: "drift",
    history.LEVEL1: "level over 8%", history.LEVEL2: "level over 25%", history.MEAN1: "mean over 8%",
    history.MEAN2: "mean over 25%", history.SLOPE0: "slope over 2%", history.SLOPE1: "slope over 8%",
    history.SLOPE2: "slope over 25%", history.STILL: "stillness",
}  # fmt: skip
GREY = {
    grey.FORECAST: "grey forecast", grey.AT_END: "grey forecast for the end", grey.DEVELOPMENT: "grey a",
    grey.TIME_LEFT: "grey time left", grey.ACTION: "grey u",
}  # fmt: skip


def column_name(model: Model, sources: Callable[[str], list[Column]], matrix: str, j: int) -> str:
    """`sources` gives the columns that a matrix's stage reads. Recipes leave some names in the summary."""
    told = {
        "inputs": [signal.name for signal in model.inputs],
        "features": model.summary.get("features", []),
        **model.summary.get("columns", {}),
    }
    if j < len(told.get(matrix, ())):
        return str(told[matrix][j])
    spec = next((spec for spec in model.stages if spec.writes == matrix), None)

    def source(k: int) -> str:
        return column_name(model, sources, *sources(matrix)[k])

    if spec and spec.kind == "lags":
        cell, signal, begins, ends = spec.arrays["windows"][j]
        seconds = cell * spec.settings["period"]
        return source(signal) + f", mean from {begins * seconds:g} to {ends * seconds:g} s ago" * bool(ends)
    if spec and spec.kind in ("history", "grey"):
        feature, signal = divmod(j, len(sources(matrix)) - CLOCK)
        return f"{source(CLOCK + signal)}, {(GREY if spec.kind == 'grey' else HISTORY)[feature]}"
    if spec and spec.kind == "earlier-batches":
        pace = spec.arrays["paces"][j % PACES]
        return f"{source(CLOCK)} at earlier ends, averaged at pace {pace:g}" + ", less now" * (j >= PACES)
    return f"{matrix}[{j}]"
