"""Lets a model see how a device's earlier batches ended: to foretell the next, and to check itself."""

import logging

import numpy as np

from tuyere.block import Floats
from tuyere.model import Model, StageSpec
from tuyere_trainer.recipes.endpoint.batches import CLOCK, ELAPSED
from tuyere_trainer.recipes.endpoint.examples import Examples
from tuyere_trainer.recipes.endpoint.signals import Signals

log = logging.getLogger(__name__)

KIND = "earlier-batches"
PACES = np.array([1.0, 0.3, 0.05])  # the weight of the newest batch in each average
CONVINCING = 3.0  # standard errors of a rank correlation
MOST_OVERLAPS = 0.1
CHECKS = 12  # of the interval, in a usual batch
MOST_OTHERS, BATCHES_FOR_EACH = 3, 200  # signals besides the outcome: each tells of a batch, not of a row


def add_earlier_batches(model: Model, signals: Signals, examples: Examples) -> list[str]:
    """Gives the references to their features, if there are any."""
    batches, target = examples.batches, examples.options.target
    if not _take_turns(examples):
        return []
    ends = {ELAPSED: examples.lengths}
    ends |= zip(map(signals.reference, signals.names), examples.last_readings(model, signals).T, strict=True)
    evidence = {
        column: _persistence(values, batches.device[examples.whole]) for column, values in ends.items()
    }
    outcome = [signals.reference(target)] if target in signals.names else [] if target else [ELAPSED]
    others = sorted(
        (column for column in ends if column not in outcome), key=lambda column: -evidence[column]
    )
    others = others[: min(MOST_OTHERS, len(examples.lengths) // BATCHES_FOR_EACH)]
    stages = [
        _stage(column, ends[column], f"earlier{k}", float(examples.lengths.min()))
        for k, column in enumerate([*outcome, *others])
        if evidence[column] > CONVINCING
    ]
    if stages:
        log.info("Each batch tends to end like those before it, so the model looks at them too.")
    model.stages += stages
    return [stage.writes for stage in stages]


def add_widening(model: Model, signals: Signals, examples: Examples, floor: float | None) -> None:
    """Where a gateway sees how each batch ends, it can keep the last stage's interval honest."""
    options, lengths = examples.options, examples.lengths
    if _take_turns(examples) and (not options.target or options.target in signals.names):
        reads = [
            CLOCK,
            model.stages[-1].writes,
            signals.reference(options.target) if options.target else ELAPSED,
        ]
        settings = {
            "time_left": not options.target, "stride": float(np.median(lengths)) / CHECKS,
            "shortest": float(lengths.min()) / 2, "floor": floor, "ceiling": options.horizon,
        }  # fmt: skip
        model.stages.append(StageSpec(kind="widening", reads=reads, writes="widened", settings=settings))


def _take_turns(examples: Examples) -> bool:
    earlier, following = examples.batches.neighbours.T
    overlaps = examples.batches.first[following] < examples.batches.last[earlier]
    return not examples.options.independent_batches and overlaps.sum() < MOST_OVERLAPS * len(overlaps)


def start_where_training_ended(model: Model, examples: Examples) -> None:
    """The next batch that a new model meets follows the last ones of its training, not the first."""
    if stages := [stage for stage in model.stages if stage.kind == KIND]:
        last = np.arange(len(examples.rows)) == examples.batches.first[-1]
        kept = examples.kept(model, [stage.writes for stage in stages], last)
        for stage in stages:
            stage.arrays["initial"] = kept[stage.writes][0, : len(PACES)]


def _persistence(values: Floats, device: np.ndarray) -> float:
    """How far each batch resembles the two before it on its device, in standard errors."""
    from scipy.stats import rankdata

    order = np.argsort(device, kind="stable")
    ranks, same = rankdata(values)[order], device[order][2:] == device[order][:-2]
    pairs = np.array([ranks[2:], ranks[1:-1] + ranks[:-2]])[:, same]
    if not same.any() or np.ptp(pairs, axis=1).min() == 0:
        return 0.0
    return float(np.corrcoef(pairs)[0, 1] * np.sqrt(same.sum()))


def _stage(column: str, ends: Floats, writes: str, shortest: float) -> StageSpec:
    low, high = np.quantile(ends, [0.02, 0.98]).tolist()
    return StageSpec(
        kind=KIND,
        reads=[CLOCK, column],
        writes=writes,
        settings={"shortest": shortest, "least": low - (high - low) / 2, "most": high + (high - low) / 2},
        arrays={"paces": PACES, "initial": np.full(len(PACES), np.median(ends))},
    )
