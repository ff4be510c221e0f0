"""Lets a model see how a device's earlier batches ended, where one batch foretells the next."""

import logging

import numpy as np

from tuyere.model import Model, StageSpec
from tuyere_trainer.recipes.endpoint.batches import CLOCK, ELAPSED
from tuyere_trainer.recipes.endpoint.examples import Examples
from tuyere_trainer.recipes.endpoint.signals import Signals
from tuyere_trainer.replaying import replay

log = logging.getLogger(__name__)

PACES = np.array([1.0, 0.3, 0.05])  # the weight of the newest batch in each average
CONVINCING = 3.0  # standard errors of a rank correlation
MOST_OVERLAPS = 0.1


def add_earlier_batches(model: Model, signals: Signals, examples: Examples) -> list[str]:
    """Gives the reference to its features, if there are any."""
    from scipy.stats import rankdata

    batches, options, whole = examples.batches, examples.options, examples.whole
    if options.independent_batches or (options.target and options.target not in signals.names):
        return []
    order = np.argsort(batches.device, kind="stable")
    follows = np.diff(batches.device[order]) == 0
    overlaps = follows & (batches.first[order][1:] < batches.last[order][:-1])
    if overlaps.sum() >= MOST_OVERLAPS * follows.sum():
        return []
    outcomes = examples.outcomes[whole]
    low, high = np.quantile(outcomes, [0.02, 0.98]).tolist()
    least, most = low - (high - low) / 2, high + (high - low) / 2
    stage = StageSpec(
        kind="earlier-batches",
        reads=[CLOCK, signals.reference(options.target) if options.target else ELAPSED],
        writes="earlier",
        settings={"shortest": float(examples.lengths.min()), "least": least, "most": most},
        arrays={"paces": PACES, "initial": np.full(len(PACES), np.median(outcomes))},
    )
    model.stages.append(stage)
    starts, averages = (
        np.isin(np.arange(len(batches.running)), batches.first[whole]),
        f"earlier[0:{len(PACES)}]",
    )
    before = replay(model, examples.recording, [averages], only=starts).kept[averages]
    ranks = rankdata([before[:, 1], outcomes], axis=1)
    if np.ptp(ranks, axis=1).min() == 0 or np.corrcoef(ranks)[0, 1] * np.sqrt(len(outcomes)) < CONVINCING:
        model.stages.pop()
        return []
    log.info("Each batch tends to end like those before it, so the model looks at them too.")
    return [stage.writes]


def start_where_training_ended(model: Model, examples: Examples) -> None:
    """The next batch that a new model meets follows the last ones of its training, not the first."""
    for stage in model.stages:
        if stage.kind == "earlier-batches":
            last = np.arange(len(examples.rows)) == examples.batches.first[-1]
            kept = replay(model, examples.recording, [stage.writes], only=last).kept[stage.writes]
            stage.arrays["initial"] = kept[0, : len(PACES)]
