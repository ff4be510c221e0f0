"""What each column of a model's matrices is, in words."""

from tuyere.model import Model
from tuyere.stages import Chain


def column_names(model: Model, chain: Chain) -> dict[str, list[str]]:
    """By matrix. Recipes leave some in the summary, and a stage may name its own after those it reads."""
    told = {
        "inputs": [signal.name for signal in model.inputs],
        "features": model.summary.get("features", []),
        **model.summary.get("columns", {}),
    }
    names = {matrix: [f"{matrix}[{j}]" for j in range(width)] for matrix, width in chain.widths.items()}
    for matrix in told.keys() & names.keys():
        names[matrix][: len(told[matrix])] = map(str, told[matrix])
    for reads, stage in chain.links:
        read = [name for each in reads for name in names[each.matrix][each.start : each.stop]]
        if hasattr(stage, "column_names"):
            names[stage.spec.writes] = stage.column_names(read)
    return names
