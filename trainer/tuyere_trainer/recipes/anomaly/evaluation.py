"""The anomaly report: figures beside baselines, and what happened when."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tuyere import quality
from tuyere.model import Model
from tuyere.stages.detector.bank import Layout, reference
from tuyere.times import format_duration, format_time
from tuyere_trainer.recipes.anomaly import entropy_knn, false_alarms
from tuyere_trainer.recipes.anomaly.baselines import baseline_alarms
from tuyere_trainer.recipes.anomaly.fleet import bank_of
from tuyere_trainer.recipes.anomaly.labels import NORMAL, UNKNOWN, label_classes
from tuyere_trainer.recipes.anomaly.performance import GroundTruth, Mask, Performance, in_alarm
from tuyere_trainer.replaying import Replay, replay
from tuyere_trainer.report.parts import Part, Table, Timeline, Verdict
from tuyere_trainer.tables import Recording

CHARTED_SIGNALS = 8
LISTED = 200  # alarms, events or devices
SCORE_CEILING = 3.0


def evaluate(model: Model, recording: Recording, replayed: Replay, training: bool) -> list[Part]:
    label, classes = model.options.get("label"), np.full(len(recording), NORMAL, np.int32)
    if labelled := label in recording.names:
        classes = label_classes(recording, str(label), model.classes)[0]
    alarm = in_alarm(recording, replayed)
    judged = (
        _held_back(model) if training else _measured(model, recording, replayed, alarm, classes, labelled)
    )
    spans = {"alarm": alarm, "labelled fault": classes > NORMAL, "sensor alarm only": replayed.alarm & ~alarm}
    return [*judged, *_alarm_list(recording, replayed), *_charts(model, recording, replayed, spans)]


def _held_back(model: Model) -> Iterator[Part]:
    summary = model.summary
    if "proof" in summary:
        yield false_alarms.verdict(summary["proof"], model.options["false_alarms"])
        if summary["proof"]["seconds"]:
            note = "The last quarter of each device's rows, judged by models that were fitted to the others."
            yield _table("Held-back normal running", summary["proof"]["figures"], None, note)
    if "trials" in summary:
        chosen, trials = summary["chosen"], summary["trials"]
        best, floor = (Performance(*trials[name]).f1 or 0 for name in (chosen, "always alarm"))
        yield Verdict(f"The labels chose: {chosen}. Its F1 on blocks of time left out is {best:.2f}.")
        if best < floor + 0.05:
            yield Verdict(
                "That is hardly better than always alarming: the signals do not show these faults.", True
            )
        if "kinds_named" in summary:
            yield Verdict(
                f"It names the kind of fault rightly in {summary['kinds_named']:.0%} of faulty rows."
            )
        note = (
            "Each threshold, and the winner, was chosen on these same blocks, which flatters them a little."
        )
        yield _table("Blocks of time left out", trials, summary["events"], note)
    if model.method == "entropy-knn":
        yield from entropy_knn.parts(model)


def _measured(
    model: Model, recording: Recording, replayed: Replay, alarm: Mask, classes: Any, labelled: bool
) -> Iterator[Part]:
    running = replayed.stepped & (replayed.quality != quality.NOT_RUNNING)
    judge = GroundTruth(
        recording, running & (classes != UNKNOWN), classes > NORMAL, model.timing.period or 1.0
    )
    alarms = {"tuyere": alarm} | baseline_alarms(model, recording)
    if (replayed.alarm != alarm).any():
        alarms = {"tuyere": alarm, "tuyere, with sensor alarms": replayed.alarm} | alarms
    found = {name: judge.performance(each) for name, each in alarms.items()}
    ours, time = found["tuyere"], f"{format_duration(judge.normal_seconds)} of running"
    if len(recording.devices) > 1:
        time += f", summed over {len(recording.devices):,} devices"
    if judge.events:
        yield Verdict(
            f"Caught {ours.caught} of {judge.events} events. False alarms: {ours.false_alarms:,} in {time}.",
            warning=2 * (ours.caught or 0) < judge.events,
        )
    else:
        unknown = "" if labelled else " Without --label, all of them count as false."
        yield Verdict(f"Anomaly alarms: {ours.false_alarms:,} in {time}.{unknown}")
    if unscored := int(np.isnan(replayed.outputs["score"][running]).sum()):
        yield Verdict(
            f"{unscored:,} rows have no score: their device was warming up, or had no reading.", True
        )
    yield _table(
        "Beside baselines", found, judge.events, "Rows are judged one by one, as an operator saw them."
    )
    if events := list(zip(judge.onset_rows.tolist(), judge.delays(alarm).tolist(), strict=True)):
        rows = [
            [*_where(recording, row), "missed" if np.isnan(delay) else format_duration(delay)]
            for row, delay in events[:LISTED]
        ]
        yield Table(_some("Events", len(events)), ["Device", "Began", "In alarm after"], rows)


def _table(title: str, found: Mapping[str, Sequence[Any]], events: int | None, note: str) -> Table:
    columns, rows = ["Detector", "False alarms", "A device-week", "% of normal rows"], []
    for name, each in found.items():
        figures = Performance(*each)
        row: list[str | float | None] = [name, figures.false_alarms, figures.per_week, figures.in_alarm]
        if events:
            delay = None if figures.delay is None else format_duration(figures.delay)
            row += [figures.f1, figures.missed, f"{figures.caught} of {events}", delay]
        rows.append(row)
    return Table(
        title, columns + (["F1", "Missed %", "Events caught", "Median delay"] if events else []), rows, note
    )


def _alarm_list(recording: Recording, replayed: Replay) -> Iterator[Part]:
    if raised := [change for change in replayed.changes if change.on]:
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
    dated = (
        format_time(time)[:19].replace("T", " ") if recording.clock in ("utc", "local") else f"{time:.10g} s"
    )
    return [recording.devices[recording.device[row]], dated]


def _charts(model: Model, recording: Recording, replayed: Replay, spans: dict[str, Mask]) -> Iterator[Part]:
    """Of the device that was longest in alarm, with the signals that were most often blamed."""
    device = int(np.bincount(recording.device, replayed.alarm + 1e-9).argmax())
    name, rows = recording.devices[device], recording.device == device
    own, whose = recording if rows.all() else recording.rows(rows), f", {name}" if not rows.all() else ""
    stepped, dated = replayed.stepped[rows], recording.clock in ("utc", "local")
    spans = {title: mask[rows] for title, mask in spans.items() if mask[rows].any()}
    shared: dict[str, Any] = {
        "dated": dated,
        "spans": {title: mask[stepped] for title, mask in spans.items()},
    }
    time, score = own.time[stepped], {"score": replayed.outputs["score"][rows][stepped]}
    yield Timeline("Score" + whose, time, score, limits={"threshold": 1}, ceiling=SCORE_CEILING, **shared)

    names, reads = model.summary["signals"], bank_of(model).reads[0]
    blamed = Counter(
        cause.signal for each in replayed.changes if each.device == name for cause in each.causes
    )
    charted = sorted(range(len(names)), key=lambda j: -blamed[names[j]])[:CHARTED_SIGNALS]
    start, matrix = Layout(len(names)).expected.start, reads.partition("[")[0]
    wanted = {j: (f"{matrix}[{j}]", reference(slice(start + j, start + j + 1))) for j in charted}
    kept = replay(model, recording, [each for pair in wanted.values() for each in pair], only=rows).kept
    for j, (actual, expected) in wanted.items():
        lines = {names[j]: kept[actual][stepped, 0], "expected": kept[expected][stepped, 0]}
        yield Timeline(names[j] + whose, time, lines, **shared)
    yield from entropy_knn.entropy_timeline(model, own, spans)
