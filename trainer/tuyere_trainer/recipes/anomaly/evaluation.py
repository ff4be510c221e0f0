"""The anomaly report: figures beside baselines, and what happened when."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from tuyere import quality
from tuyere.block import Indices, Mask
from tuyere.model import Model
from tuyere.stages.detector.sensor_checks import SensorChecks
from tuyere.times import format_duration, format_time
from tuyere_trainer.modelling.builder import ModelBuilder
from tuyere_trainer.recipes.anomaly import entropy_knn, false_alarms
from tuyere_trainer.recipes.anomaly.baselines import baseline_alarms
from tuyere_trainer.recipes.anomaly.labels import NORMAL, UNKNOWN, label_classes
from tuyere_trainer.recipes.anomaly.performance import GroundTruth, Performance, in_alarm
from tuyere_trainer.recipes.anomaly.summary import AnomalySummary
from tuyere_trainer.replaying import Replay, replay
from tuyere_trainer.report.parts import Part, Table, Timeline, Verdict
from tuyere_trainer.tables import Recording

CHARTED_SIGNALS = 8
LISTED = 200  # alarms, events or devices
SCORE_CEILING = 3.0


def evaluate(model: Model, recording: Recording, replayed: Replay, training: bool) -> Iterator[Part]:
    summary = AnomalySummary.of(model)
    classes, _ = label_classes(recording, model.options.get("label"), model.classes)
    alarm = in_alarm(recording, replayed)
    spans = {"alarm": alarm, "labelled fault": classes > NORMAL, "sensor alarm only": replayed.alarm & ~alarm}
    if training:
        yield from _held_back(model, summary)
    else:
        yield from _measured(model, summary, recording, replayed, classes)
    yield from _alarm_list(recording, replayed)
    yield from _charts(model, summary.signals, recording, replayed, spans)


def _held_back(model: Model, summary: AnomalySummary) -> Iterator[Part]:
    if summary.proof:
        yield false_alarms.verdict(summary.proof, model.options["false_alarms"])
        if summary.proof.seconds:
            note = "The last quarter of each device's rows, judged by models that were fitted to the others."
            yield _table("Held-back normal running", summary.proof.figures, None, note)
    if summary.trials:
        best, floor = (summary.trials[name].f1 or 0 for name in (summary.chosen, "always alarm"))
        yield Verdict(f"The labels chose: {summary.chosen}. Its F1 on blocks of time left out is {best:.2f}.")
        if best < floor + 0.05:
            yield Verdict(
                "That is hardly better than always alarming: the signals do not show these faults.", True
            )
        if summary.kinds_named is not None:
            yield Verdict(f"It names the kind of fault rightly in {summary.kinds_named:.0%} of faulty rows.")
        note = (
            "Each threshold, and the winner, was chosen on these same blocks, which flatters them a little."
        )
        yield _table("Blocks of time left out", summary.trials, summary.events, note)
    if model.method == "entropy-knn":
        yield from entropy_knn.parts(model)


def _measured(
    model: Model, summary: AnomalySummary, recording: Recording, replayed: Replay, classes: Indices
) -> Iterator[Part]:
    running = replayed.stepped & (replayed.quality != quality.NOT_RUNNING)
    truth = GroundTruth(
        recording, running & (classes != UNKNOWN), classes > NORMAL, model.timing.period or 1.0
    )
    alarm = in_alarm(recording, replayed)
    changes = [change for change in replayed.changes if not change.advisory]
    found = {"tuyere": truth.as_announced(alarm, (change for change in changes if change.name == "anomaly"))}
    if any(change.name != "anomaly" for change in changes):
        found["tuyere, with sensor alarms"] = truth.as_announced(replayed.alarm, changes)
    for name, rival in baseline_alarms(summary.baselines, recording).items():
        found[name] = truth.performance(rival)
    ours = found["tuyere"]
    time = f"{format_duration(truth.normal_seconds)} of running"
    if len(recording.devices) > 1:
        time += f", summed over {len(recording.devices):,} devices"
    if truth.events:
        yield Verdict(
            f"Caught {ours.caught} of {truth.events} events. False alarms: {ours.false_alarms:,} in {time}.",
            warning=2 * (ours.caught or 0) < truth.events,
        )
    else:
        labelled = model.options.get("label") in recording.names
        unknown = "" if labelled else " Without --label, all of them count as false."
        yield Verdict(f"Anomaly alarms: {ours.false_alarms:,} in {time}.{unknown}")
    if unscored := int(np.isnan(replayed.outputs["score"][running]).sum()):
        yield Verdict(
            f"{unscored:,} rows have no score: their device was warming up, or had no reading.", True
        )
    yield _table(
        "Beside baselines", found, truth.events, "Rows are judged one by one, as an operator saw them."
    )
    if truth.events:
        rows = [
            [*_where(recording, row), "missed" if np.isnan(delay) else format_duration(delay)]
            for row, delay in zip(truth.onset_rows[:LISTED], truth.delays(alarm).tolist(), strict=False)
        ]
        yield Table(_some("Events", truth.events), ["Device", "Began", "In alarm after"], rows)


def _table(title: str, found: dict[str, Performance], events: int | None, note: str) -> Table:
    columns = ["Detector", "False alarms", "A device-week", "% of normal rows"]
    if events:
        columns += ["F1", "Missed %", "Events caught", "Median delay"]
    rows = []
    for name, figures in found.items():
        row: list[str | float | None] = [name, figures.false_alarms, figures.per_week, figures.in_alarm]
        if events:
            delay = None if figures.delay is None else format_duration(figures.delay)
            row += [figures.f1, figures.missed, f"{figures.caught} of {events}", delay]
        rows.append(row)
    return Table(title, columns, rows, note)


def _alarm_list(recording: Recording, replayed: Replay) -> Iterator[Part]:
    if raised := [change for change in replayed.changes if change.is_announced]:
        rows = [[*_where(recording, change.step), change.name, change.message] for change in raised[:LISTED]]
        yield Table(_some("Alarms", len(raised)), ["Device", "Time", "Alarm", "Message"], rows)
        if len(raised) > LISTED and len(counts := Counter(change.device for change in raised)) > 1:
            yield Table(
                _some("Devices in alarm", len(counts)), ["Device", "Alarms"], counts.most_common(LISTED)
            )


def _some(title: str, count: int) -> str:
    return title if count <= LISTED else f"{title}: the first {LISTED} of {count:,}"


def _where(recording: Recording, row: int) -> list[str]:
    time = float(recording.time[row])
    when = format_time(time)[:19].replace("T", " ") if recording.dated else f"{time:.10g} s"
    return [recording.devices[recording.device[row]], when]


def _charts(
    model: Model, names: list[str], recording: Recording, replayed: Replay, spans: dict[str, Mask]
) -> Iterator[Part]:
    """Of the device that was longest in alarm, with the signals that were most often its causes."""
    device = int(np.bincount(recording.device, replayed.alarm + 1e-9).argmax())
    name = recording.devices[device]
    rows = recording.device == device
    steps = rows & replayed.stepped
    whose = "" if rows.all() else f", {name}"
    spans = {title: mask for title, mask in spans.items() if mask[rows].any()}
    timeline = partial(
        Timeline,
        dated=recording.dated,
        spans={title: mask[steps] for title, mask in spans.items()},
    )
    time = recording.time[steps]
    score = {"score": replayed.outputs["score"][steps]}
    yield timeline("Score" + whose, time, score, limits={"threshold": 1}, ceiling=SCORE_CEILING)

    causes = Counter(
        cause.signal for each in replayed.changes if each.device == name for cause in each.causes
    )
    charted = sorted(range(len(names)), key=lambda j: -causes[names[j]])[:CHARTED_SIGNALS]
    chain = ModelBuilder(model)
    (actual,) = next(link.reads for link in chain.links if isinstance(link.stage, SensorChecks))
    expected = chain.columns["control-charts"]["charted"]["expected"]
    kept = replay(
        model, recording, [each[j] for each in (actual, expected) for j in charted], only=steps
    ).kept
    for j in charted:
        yield timeline(
            names[j] + whose, time, {names[j]: kept[actual[j]][:, 0], "expected": kept[expected[j]][:, 0]}
        )
    spans = {title: mask[rows] for title, mask in spans.items()}
    yield from entropy_knn.entropy_timeline(model, recording.where(rows), name, spans)
