"""Entropy segments and nearest neighbours, after Yadav and Ahamad, IJEECS 20(3), 2020.

Without labels the score is the distance to normal segments. With them, the nearest segments vote.
"""

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats, Indices
from tuyere.errors import TuyereError
from tuyere.expressions import expression_stage, parse
from tuyere.model import AlarmRule, Explanation, Model, StageSpec
from tuyere.stages.predictors.neighbours import METRICS, Neighbours, neighbour_stage
from tuyere.stages.signals.entropy import MAX_LENGTH
from tuyere_trainer.jobs import run_jobs
from tuyere_trainer.recipes.anomaly.control_limits import control_limits
from tuyere_trainer.recipes.anomaly.options import AnomalyOptions
from tuyere_trainer.recipes.anomaly.performance import Mask, f1
from tuyere_trainer.recipes.anomaly.segments import FOLDS, LEAST_SPREAD, Segments, add_segments
from tuyere_trainer.recipes.preparing import Prepared
from tuyere_trainer.report.parts import Part, Table, Verdict
from tuyere_trainer.tables import Recording

NEIGHBOURS = 5
MAX_REFERENCES = 1000
MAX_VALIDATED = 20_000  # segments on which each metric is tried
DISTANCE, VOTE = 0, 1  # columns of the neighbour stage
# These compare only counts, ranks or angles, so they cannot say how far a segment is from normal.
VOTING_ONLY = "cosine", "spearman", "hamming", "jaccard"
FIGURES = "F1", "Accuracy %", "False alarms %", "Missed %"


def fit(
    prepared: Prepared, recording: Recording, classes: Indices, options: AnomalyOptions, horizon: float
) -> Model:
    """`horizon` is the number of rows to a false alarm, which sets the threshold if labels do not."""
    if not 2 <= options.segment <= MAX_LENGTH:
        raise TuyereError(f"--segment must be between 2 and {MAX_LENGTH:,}")
    model, segments = prepared.model, add_segments(prepared, recording, classes, options.segment)
    everything = np.ones(len(segments.row), bool)
    if segments.level.any():
        if options.false_alarms:
            raise TuyereError("with labels, entropy-knn alarms on a majority vote; drop --false-alarms")
        metric, model.summary["metrics"] = choose_metric(segments, options.metric)
        column, limit, deadband = VOTE, 0.5, 0.2
    else:
        if options.metric in VOTING_ONLY:
            raise TuyereError(f"--metric {options.metric} needs labelled faults; choose another, or none")
        metric = options.metric or "euclidean"
        column, limit, deadband = DISTANCE, _distance_limit(segments, metric, horizon), 0.1
    model.stages += [
        references(segments, everything, metric),
        expression_stage([parse(f"x / {limit!r}")], ["x"], "score", f"neighbours[{column}]"),
    ]
    model.method, model.outputs, width = "entropy-knn", {"score": "score"}, len(prepared.names)
    model.summary |= {"metric": metric, "segments": len(segments.row), "segment": segments.length}
    why = Explanation(
        signals=prepared.names,
        blame=f"departures[{width}:{2 * width}]",
        actual="entropy",
        expected=f"departures[{2 * width}:{3 * width}]",
    )
    message = "unusual entropy, in bits: $causes"
    model.alarms.append(
        AlarmRule(
            name="anomaly", reads="score", limit=1.0, deadband=deadband, message=message, explanation=why
        )
    )
    return model


def _evenly(mask: Mask, most: int) -> NDArray[np.intp]:
    chosen = np.flatnonzero(mask)
    return chosen if len(chosen) <= most else chosen[np.arange(most) * len(chosen) // most]


def references(segments: Segments, among: Mask, metric: str) -> StageSpec:
    """Neighbouring segments are much alike, so thinning loses little. Faults get up to half the room."""
    faulty = _evenly(among & (segments.level > 0), MAX_REFERENCES // 2)
    kept = np.sort(np.append(_evenly(among & (segments.level == 0), MAX_REFERENCES - len(faulty)), faulty))
    reads, votes = f"departures[0:{segments.entropy.shape[1]}]", segments.level[kept] > 0
    return neighbour_stage(segments.entropy[kept], [reads], "neighbours", NEIGHBOURS, metric, votes)


def consult(spec: StageSpec, entropy: Floats) -> Floats:
    stage = Neighbours(spec, entropy.shape[1])
    out = np.empty((len(entropy), stage.width))
    stage.apply(entropy, out)
    return out


def _held_out(segments: Segments, metric: str, asked: NDArray[np.intp]) -> Floats:
    """What the other blocks of time say of each asked segment."""
    out = np.empty((len(asked), 2))
    for others, block in segments.folds():
        here = block[asked]
        out[here] = consult(references(segments, others, metric), segments.entropy[asked[here]])
    return out


def _distance_limit(segments: Segments, metric: str, horizon: float) -> float:
    distances = _held_out(segments, metric, np.arange(len(segments.row)))[:, [DISTANCE]]
    usual = float(np.median(distances))
    margin = float(control_limits(distances - usual, horizon, one_sided=True)[0, 0])
    # Signals that were flat throughout training would otherwise have a limit of 0.
    return usual + (margin or LEAST_SPREAD)


def figures(truth: Mask, alarm: Mask) -> list[float]:
    """In the order of FIGURES."""
    hits, false, missed = (int(np.sum(each)) for each in (truth & alarm, ~truth & alarm, truth & ~alarm))
    return [
        f1(truth, alarm),
        100 * (1 - (false + missed) / len(truth)),
        100 * false / max(len(truth) - hits - missed, 1),
        100 * missed / max(hits + missed, 1),
    ]


def choose_metric(segments: Segments, only: str | None = None) -> tuple[str, dict[str, list[float]]]:
    """The metric with the best F1 on blocks of time left out, and every metric's figures."""
    asked = _evenly(np.ones(len(segments.row), bool), MAX_VALIDATED)
    truth = segments.level[asked] > 0
    metrics = [only] if only else list(METRICS)
    votes = run_jobs(_held_out, [(segments, metric, asked) for metric in metrics], "metrics")
    found = {metric: figures(truth, each[:, VOTE] > 0.5) for metric, each in zip(metrics, votes, strict=True)}
    best = max(found, key=lambda metric: found[metric][0])
    found["never alarm"] = figures(truth, np.zeros(len(truth), bool))
    found["always alarm"] = figures(truth, np.ones(len(truth), bool))
    return best, found


def parts(model: Model) -> list[Part]:
    summary = model.summary
    metric, segments = summary["metric"], f"{summary['segments']:,} segments of {summary['segment']} readings"
    if "metrics" not in summary:
        return [Verdict(f"The score is the {metric} distance to normal running, learned from {segments}.")]
    found = summary["metrics"]
    rows = [[name + (" (chosen)" if name == metric else ""), *each] for name, each in found.items()]
    note = (
        f"From {segments}, in {FOLDS} blocks of time, each judged by segments that share no reading with it. "
        "A segment is anomalous if any of its rows is labelled so. Choosing the best flatters its figures."
    )
    shown: list[Part] = [Table("Metrics in cross-validation", ["Metric", *FIGURES], rows, note)]
    if found[metric][0] <= found["always alarm"][0]:
        advice = (
            "On training blocks left out, the vote was no better than always alarming; try --method auto."
        )
        shown.append(Verdict(advice, warning=True))
    return shown
