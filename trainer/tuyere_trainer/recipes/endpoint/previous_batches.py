"""Lets a model see how a device's previous batches ended: to foretell the next, and to check itself."""

import numpy as np

from tuyere.block import Floats, Indices
from tuyere.stages import Columns
from tuyere.stages.batch.adaptive_interval import AdaptiveSettings, adaptive_interval_spec
from tuyere.stages.batch.previous_batches import previous_batches_spec
from tuyere_trainer.modelling.findings import Choice, emit
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.recipes.endpoint.examples import BatchExamples

CONVINCING = 3.0  # standard errors of a rank correlation
MOST_OVERLAPS = 0.1
CHECKS = 12  # of the interval, in a usual batch
MOST_OTHERS = 3  # signals besides the outcome
BATCHES_FOR_EACH = 200  # of those, as each tells of a batch and not of a row


def add_previous_batches(examples: BatchExamples) -> list[Columns]:
    """Gives their features, for the columns that tend to end as they did before."""
    if not _take_turns(examples):
        return []
    ends = {examples.clock["elapsed"]: examples.lengths}
    ends |= zip(examples.signals.columns.values(), examples.last_readings().T, strict=True)
    device = examples.batches.device[examples.whole]
    evidence = {column: _persistence(values, device) for column, values in ends.items()}
    outcome = _outcome(examples)
    others = sorted((column for column in ends if column != outcome), key=lambda column: -evidence[column])
    others = others[: min(MOST_OTHERS, len(device) // BATCHES_FOR_EACH)]
    features = []
    for k, column in enumerate([outcome, *others] if outcome else others):
        if evidence[column] > CONVINCING:
            spec = previous_batches_spec(ends[column], float(examples.lengths.min()))
            features.append(examples.builder.add(spec, examples.clock, column, writes=f"earlier{k}"))
    if features:
        text = "Each batch tends to end like those before it, so the model looks at them too."
        emit(Choice(text, "previous batches", True))
    return features


def start_where_training_ended(examples: BatchExamples) -> None:
    """The next batch that a new model meets follows the last ones of its training, not the first."""
    last = np.arange(len(examples.rows)) == examples.batches.first[-1]
    for stage in examples.builder.model.stages:
        if stage.kind == "earlier-batches":
            averages = examples.builder.columns[stage.writes]["averages"]
            stage.arrays["initial"] = examples.kept([averages], last)[averages][0]


def add_adaptive_interval(examples: BatchExamples, estimate: Columns) -> Columns:
    """Where a gateway sees how each batch ends, it can keep the interval honest."""
    outcome = _outcome(examples)
    if not outcome or not _take_turns(examples):
        return estimate
    settings = AdaptiveSettings(
        time_left=not examples.options.target,
        stride=float(np.median(examples.lengths)) / CHECKS,
        shortest=float(examples.lengths.min()) / 2,
        floor=examples.options.floor,
        ceiling=examples.options.horizon,
    )
    spec = adaptive_interval_spec(settings)
    return examples.builder.add(spec, examples.clock, estimate, outcome, writes="widened")


def _outcome(examples: BatchExamples) -> Columns | None:
    """The column whose last value in a batch is what the model predicts, if it has one."""
    target = examples.options.target
    return examples.signals.columns.get(target) if target else examples.clock["elapsed"]


def _take_turns(examples: BatchExamples) -> bool:
    earlier, following = Groups(examples.batches.device).pairs()
    overlaps = examples.batches.first[following] < examples.batches.last[earlier]
    return not examples.options.independent_batches and overlaps.sum() < MOST_OVERLAPS * len(overlaps)


def _persistence(values: Floats, device: Indices) -> float:
    """How far each batch resembles the two before it on its device, in standard errors."""
    from scipy.stats import rankdata

    devices = Groups(device)
    ranks = rankdata(values)[devices.order]
    later = np.flatnonzero(devices.rank >= 2)
    pairs = np.array([ranks[later], ranks[later - 1] + ranks[later - 2]])
    if not len(later) or np.ptp(pairs, axis=1).min() == 0:
        return 0.0
    return float(np.corrcoef(pairs)[0, 1] * np.sqrt(len(later)))
