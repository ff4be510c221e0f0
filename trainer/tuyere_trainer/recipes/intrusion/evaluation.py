"""How well flows were classified, in figures and charts."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from msgspec import Struct

from tuyere.block import Floats, code_of
from tuyere.model import Model
from tuyere_trainer.modelling.classification import Labels
from tuyere_trainer.modelling.summary import Summary
from tuyere_trainer.recipes.flows import MAX_LISTED, alarm_table
from tuyere_trainer.replaying import Replay, replay
from tuyere_trainer.report.parts import Bars, Part, Plot, Table, Verdict
from tuyere_trainer.tables import Recording

CURVE_POINTS = 60


class ClassMetrics(Struct, omit_defaults=True):
    confusion: list[list[int]]  # true classes by given ones
    auc: float | None = None  # these two need both normal flows and attacks
    roc: tuple[list[float], list[float]] | None = None


class IntrusionSummary(Summary, kw_only=True):
    description: str
    normal: int
    threshold: float
    also_normal: list[str] | None = None
    features: list[str]
    importance: dict[str, float]
    held_back: ClassMetrics


def measure(
    truth: Labels, given: Labels, score: Floats, weights: Floats, classes: int, normal: int
) -> ClassMetrics:
    """`score` is the probability of any attack."""
    from sklearn.metrics import auc, roc_curve  # slow to import, and a replay does without

    confusion = np.bincount(truth * classes + given, weights, classes**2).reshape(classes, classes)
    metrics = ClassMetrics(confusion.round().astype(int).tolist())
    if 0 < np.count_nonzero(truth == normal) < len(truth):
        false, caught, _ = roc_curve(truth != normal, score, sample_weight=weights)
        # The points are dense where the curve bends.
        along = np.searchsorted(np.sqrt(false) + caught, np.linspace(0, 2, CURVE_POINTS))
        points = np.unique(np.minimum(along, len(false) - 1))
        metrics.auc = float(auc(false, caught))
        metrics.roc = false[points].round(5).tolist(), caught[points].round(5).tolist()
    return metrics


def evaluate(model: Model, recording: Recording, replayed: Replay, training: bool) -> Iterator[Part]:
    summary = IntrusionSummary.of(model)
    yield Verdict(
        f"The model is {summary.description}. A flow counts as an attack if the chance of one is over "
        f"{100 * summary.threshold:.3g}%."
    )
    if training:
        yield from _metric_parts(
            summary.held_back, model.classes, summary.normal, "held-back blocks of flows"
        )
    else:
        yield from _new_rows_parts(model, summary, recording)
        yield alarm_table(replayed.changes)
    top = sorted(summary.importance.items(), key=lambda pair: -pair[1])[:MAX_LISTED]
    note = (
        "Points of accuracy lost on held-back flows when a feature is shuffled. "
        "Features that can stand in for each other all score low."
    )
    yield Bars("Feature importance", {name: max(0, 100 * lost) for name, lost in top}, note)


def _new_rows_parts(model: Model, summary: IntrusionSummary, recording: Recording) -> Iterable[Part]:
    label = model.options["label"]
    if label not in recording.names:
        return [Verdict(f'There is no column "{label}", so the classes given cannot be judged.')]
    (probabilities,) = next(stage for stage in model.stages if stage.kind == "decide").reads
    replayed = replay(model, recording, keep=[probabilities])
    given = replayed.outputs["label"]
    rows = np.isfinite(given) & np.isfinite(recording.column(label))
    if not rows.any():
        return [Verdict(f'No flow has both a "{label}" and enough inputs to be classified.', warning=True)]
    classes = list(model.classes)
    known = {code_of(name): j for j, name in enumerate(classes)}
    known |= {code_of(name): summary.normal for name in summary.also_normal or ()}
    codes, which = np.unique(recording.column(label)[rows], return_inverse=True)
    truth = np.array([known.get(code, len(classes)) for code in codes.tolist()])[which]
    if truth.max() == len(classes):
        classes.append("(not in training)")
    score = 1 - replayed.kept[probabilities][rows, summary.normal]
    weights = np.ones(len(truth))
    metrics = measure(truth, given[rows].astype(np.int64), score, weights, len(classes), summary.normal)
    return _metric_parts(metrics, classes, summary.normal, f"these {len(truth):,} flows")


def _metric_parts(metrics: ClassMetrics, classes: Sequence[str], normal: int, which: str) -> Iterator[Part]:
    confusion = np.array(metrics.confusion)
    sizes = confusion.sum(axis=1)
    naive = np.outer(sizes, np.arange(len(sizes)) == sizes.argmax())
    yield Table(
        f"On {which}",
        ["", "Accuracy %", "False positives %", "Attacks caught %", "Precision %"],
        [
            ["This model", *_rates(confusion, normal)],
            [f'Always "{classes[sizes.argmax()]}"', *_rates(naive, normal)],
        ],
        "A false positive is a normal flow taken for an attack. An attack is caught under any attack's name.",
    )
    if np.trace(confusion) <= sizes.max() < sizes.sum():
        yield Verdict("It is right no more often than always giving the commonest class.", warning=True)
    rows = [(name, *row) for name, row in zip(classes, confusion.tolist(), strict=True)]
    yield Table("Confusion matrix", ["True class \\ given", *classes], rows, shaded=True)
    if metrics.roc:
        axes = "Share of normal flows flagged", "Share of attacks caught"
        yield Plot("ROC curve", *axes, {f"area {metrics.auc:.4f}": metrics.roc}, diagonal=True)


def _rates(confusion: np.ndarray, normal: int) -> list[float | None]:
    attack = np.arange(len(confusion)) != normal
    false = confusion[normal, attack].sum()
    caught = confusion[attack][:, attack].sum()
    fractions = [
        (np.trace(confusion), confusion.sum()),
        (false, confusion[normal].sum()),
        (caught, confusion[attack].sum()),
        (caught, caught + false),
    ]
    return [round(100 * float(part / whole), 2) if whole else None for part, whole in fractions]
