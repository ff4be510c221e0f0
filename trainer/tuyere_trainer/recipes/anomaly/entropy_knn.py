"""`--method entropy-knn`: the paper's method as a model for many devices, with or without labels.

Without labels the score is the distance to normal segments. With them, the nearest segments vote.
"""

from collections.abc import Mapping

import numpy as np

from tuyere import quality
from tuyere.block import Floats, Indices, Mask
from tuyere.errors import TuyereError
from tuyere.expressions import expression_spec, parse
from tuyere.model import AlarmRule, Explanation, Model, StageSpec
from tuyere.stages.predictors.neighbours import METRICS
from tuyere.stages.signals.entropy import MAX_LENGTH
from tuyere.stages.signals.entropy_baseline import entropy_baseline_spec
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.modelling.summary import Summary
from tuyere_trainer.published import entropy_knn as paper
from tuyere_trainer.recipes.anomaly.control_limits import control_limits, valid_or_nan
from tuyere_trainer.recipes.anomaly.labels import NORMAL, UNKNOWN
from tuyere_trainer.recipes.anomaly.options import AnomalyOptions
from tuyere_trainer.recipes.preparing import Prepared
from tuyere_trainer.replaying import replay
from tuyere_trainer.report.parts import Part, Table, Timeline, Verdict
from tuyere_trainer.tables import Recording

LEAST_SEGMENTS = 4  # side by side, to learn from; a new device takes as many to learn its baseline
LEAST_SPREAD = 0.1  # bits
CHARTED_SIGNALS = 4
# These compare only counts, ranks or angles, so they cannot say how far a segment is from normal.
VOTING_ONLY = "cosine", "spearman", "hamming", "jaccard"
SCORE_TITLES = "F1", "Accuracy %", "False alarms %", "Missed %"


class EntropySummary(Summary):
    metric: str
    segments: int  # that were learnt from
    segment: int  # readings in each
    metrics: dict[str, paper.Scores] = {}  # in cross-validation, which needs labels


def fit(
    prepared: Prepared, recording: Recording, classes: Indices, options: AnomalyOptions, run_length: float
) -> Model:
    """`run_length` is the number of rows to a false alarm, which sets the threshold if labels do not."""
    if not 2 <= options.segment <= MAX_LENGTH:
        raise TuyereError(f"--segment must be between 2 and {MAX_LENGTH:,}")
    builder = prepared.builder
    model = builder.model
    segments = _add_segments(prepared, recording, classes, options.segment)
    everything = np.arange(len(segments.level))
    labelled = segments.level.any()
    if labelled:
        if options.false_alarms:
            raise TuyereError("with labels, entropy-knn alarms on a majority vote; drop --false-alarms")
        metric, scores = paper.choose_metric(segments, [options.metric] if options.metric else list(METRICS))
        limit = paper.MAJORITY
    else:
        if options.metric in VOTING_ONLY:
            raise TuyereError(f"--metric {options.metric} needs labelled faults; choose another, or none")
        metric = options.metric or "euclidean"
        scores = {}
        distances = paper.classify_held_out(segments, metric, everything)[:, [paper.DISTANCE]]
        usual = float(np.median(distances))
        margin = float(control_limits(distances - usual, run_length, one_sided=True)[0, 0])
        limit = usual + (margin or LEAST_SPREAD)  # the margin is 0 if the signals were flat throughout

    departures = builder.columns["departures"]
    found = builder.add(paper.fit_classifier(segments, everything, metric), departures["moved"])
    level = found["targets" if labelled else "distance"]
    score = builder.add(expression_spec([parse(f"x / {limit!r}")], ["x"]), level, writes="score")
    builder.set_outputs(score=score)
    why = Explanation(
        signals=prepared.names,
        contribution=str(departures["contribution"]),
        actual=str(builder.columns["entropy"]),
        expected=str(departures["expected"]),
    )
    rule = AlarmRule(
        name="anomaly",
        reads=str(score),
        limit=1.0,
        deadband=0.2 if labelled else 0.1,
        message="unusual entropy, in bits: $causes",
        explanation=why,
    )
    model.alarms.append(rule)
    model.method = "entropy-knn"
    EntropySummary(metric, len(everything), options.segment, scores).store(model)
    return model


def _add_segments(prepared: Prepared, recording: Recording, classes: Indices, length: int) -> paper.Segments:
    """Adds the stages that write `entropy` and `departures`, and gives the segments to learn."""
    builder = prepared.builder
    replayed = replay(builder.model, recording, [prepared.signals])
    rows = Groups(recording.device, replayed.stepped & (replayed.quality < quality.NOT_RUNNING)).order
    usable = prepared.rows[rows] & (classes[rows] != UNKNOWN)
    normal = rows[usable & (classes[rows] == NORMAL)]
    spec = paper.fit_entropy(valid_or_nan(replayed.kept.pop(prepared.signals)[normal]), length)
    entropies = builder.add(spec, prepared.signals)

    entropy = replay(builder.model, recording, [entropies]).kept[entropies]
    whole = (paper.segment_sums(~usable, length) == 0) & np.isfinite(entropy[rows]).any(axis=1)
    level = paper.segment_sums(classes[rows] > NORMAL, length)[whole]
    rows = rows[whole]
    normal = rows[level == 0]
    if np.bincount(recording.device[normal], minlength=1).max() < LEAST_SEGMENTS * length:
        raise TuyereError(
            f"entropy-knn needs about {(LEAST_SEGMENTS + 1) * length} rows of a device running normally; "
            "give it more, shorten --segment, or use --method auto"
        )
    spec = _fit_device_means(
        entropy[normal], recording.device[normal], prepared.names, recording.devices, length
    )
    del entropy
    moved = builder.add(spec, entropies, writes="departures")["moved"]

    features = replay(builder.model, recording, [moved]).kept[moved][rows]
    ready = np.isfinite(features).all(axis=1)
    return paper.Segments(length, recording.device[rows[ready]], features[ready], level[ready])


def _fit_device_means(
    entropy: Floats, device: Indices, signals: list[str], devices: list[str], length: int
) -> StageSpec:
    means = np.full((len(devices), entropy.shape[1]), np.nan)
    usual = np.zeros(entropy.shape[1])
    spread = np.full(entropy.shape[1], LEAST_SPREAD)
    for j, column in enumerate(entropy.T):
        valid = np.isfinite(column)
        counts = np.bincount(device[valid], minlength=len(devices))
        known = counts >= length
        if known.any():
            means[known, j] = np.bincount(device[valid], column[valid], len(devices))[known] / counts[known]
            usual[j] = means[known, j].mean()
            spread[j] = max(np.nanstd(column - means[device, j]), LEAST_SPREAD)
    return entropy_baseline_spec(signals, devices, LEAST_SEGMENTS * length, means, usual, spread)


def parts(model: Model) -> list[Part]:
    summary = EntropySummary.of(model)
    metric = summary.metric
    scores = summary.metrics
    segments = f"{summary.segments:,} segments of {summary.segment} readings"
    if not scores:
        return [Verdict(f"The score is the {metric} distance to normal running, learned from {segments}.")]
    rows = [(f"{name} (chosen)" if name == metric else name, *each) for name, each in scores.items()]
    note = (
        f"From {segments}, in {paper.FOLDS} blocks of time, each judged by segments that share no reading "
        "with it. A segment is anomalous if any of its rows is labelled so. Choosing the best flatters its "
        "figures."
    )
    shown: list[Part] = [Table("Metrics in cross-validation", ["Metric", *SCORE_TITLES], rows, note)]
    if scores[metric].f1 <= scores["always alarm"].f1:
        text = "On training blocks left out, the vote was no better than always alarming; try --method auto."
        shown.append(Verdict(text, warning=True))
    return shown


def entropy_timeline(
    model: Model, recording: Recording, device: str, spans: Mapping[str, Mask]
) -> list[Part]:
    """The entropy of the inputs, whatever the method. The recording has this device's rows alone."""
    inputs = [signal for signal in model.inputs if signal.name in recording.names]
    names = [signal.name for signal in inputs]
    length = model.options.get("segment", paper.LENGTH)
    if len(recording) < 2 * length or not names or model.options.get("no_history"):
        return []
    builder = ModelBuilder(Model(task=model.task, inputs=inputs, timing=model.timing))
    entropies = builder.add(paper.fit_entropy(valid_or_nan(recording.columns(names)), length), builder.inputs)
    replayed = replay(builder.model, recording, [entropies])
    entropy = replayed.kept[entropies][replayed.stepped]
    ranges = np.fmax.reduce(entropy, initial=0) - np.fmin.reduce(entropy, initial=np.inf)
    lines = {names[j]: entropy[:, j] for j in sorted(np.argsort(-ranges)[:CHARTED_SIGNALS])}
    note = f"In bits, over each {length} readings: high while a signal is restless, and 0 while it is flat."
    if len(names) > CHARTED_SIGNALS:
        counts = np.isfinite(entropy).sum(axis=1)
        lines[f"mean of all {len(names)}"] = np.nansum(entropy, axis=1) / np.where(counts, counts, np.nan)
        note += f" Shown are the {CHARTED_SIGNALS} signals whose entropy ranged most."
    title = f"Entropy of segments, {device}" if len(recording.devices) > 1 else "Entropy of segments"
    spans = {name: mask[replayed.stepped] for name, mask in spans.items()}
    return [
        Timeline(
            title, recording.time[replayed.stepped], lines, spans=spans, dated=recording.dated, note=note
        )
    ]
