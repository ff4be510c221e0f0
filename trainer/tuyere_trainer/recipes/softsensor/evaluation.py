"""The report of a soft sensor."""

from collections import defaultdict

import numpy as np

from tuyere.block import ABSENT, Mask
from tuyere.model import Model
from tuyere.quality import OUTSIDE_TRAINING_RANGE, UNRELIABLE
from tuyere.text import counted
from tuyere.times import format_duration, parse_duration
from tuyere_trainer.modelling.summary import Summary
from tuyere_trainer.recipes.regression.evaluation import HeldOut, held_out_parts, measured_parts
from tuyere_trainer.recipes.softsensor.samples import hold_of, last_known, repeats, truth_at_steps
from tuyere_trainer.replaying import Replay
from tuyere_trainer.report.parts import Part, Table, Timeline, Verdict
from tuyere_trainer.tables import Recording

MEAN = "the training mean"
LAST_KNOWN = "the last lab value"
FITTED_HERE = "The model was fitted to these rows, so it is closer here than it will be on new ones."
MOST_TIMELINES = 6
OFTEN = 0.05


class SoftSensorSummary(Summary, omit_defaults=False):
    held_out: HeldOut
    mean: float
    lags: list[tuple[str, float, float]]  # signal, and between which ages in seconds
    columns: dict[str, list[str]] = {}  # names, by matrix; the signals' come first
    held: bool = False  # the target was repeated between results


def evaluate(model: Model, recording: Recording, replayed: Replay, training: bool) -> list[Part]:
    summary = SoftSensorSummary.of(model)
    results = recording.columns([model.target])[:, 0]
    if summary.held:
        results[repeats(recording, results)] = ABSENT
    truth = truth_at_steps(recording, results, replayed.stepped, hold_of(model))
    if training:
        parts = [*held_out_parts(summary.held_out, model.unit), *_lags(summary, recording)]
    elif np.isnan(truth).all():
        text = f'These rows have no "{model.target}", so no error can be measured; give --lab FILE.'
        parts = [Verdict(text)]
    else:
        naive = {MEAN: np.full(len(truth), summary.mean)}
        if LAST_KNOWN in summary.held_out.naive:
            delay = parse_duration(model.options["lab_delay"] or 0)
            naive[LAST_KNOWN] = last_known(recording.device, recording.time, truth, delay, summary.mean)
        parts = measured_parts(truth, replayed.outputs, naive, "squared", model.unit, None)
    outside = replayed.quality == OUTSIDE_TRAINING_RANGE
    share = outside.sum() / max(replayed.stepped.sum(), 1)
    if share > OFTEN:
        where = _most_often_outside(model, summary, recording, outside)
        text = f"{share:.0%} of the rows lie outside the range learnt from{where}"
        parts.append(Verdict(f"{text}. Take samples at such times too, and train again.", warning=True))
    unreliable = replayed.quality == UNRELIABLE
    if unreliable.any():
        text = f"Lab results contradict the model in {counted(int(unreliable.sum()), 'row')}"
        parts.append(Verdict(f'{text}, where a gateway would raise "unreliable".', warning=True))
    for device, name in enumerate(recording.devices[:MOST_TIMELINES]):
        rows = np.flatnonzero((recording.device == device) & replayed.stepped)
        timeline = Timeline(
            f"{model.target} of {name}" if name else model.target,
            recording.time[rows],
            {"predicted": replayed.outputs["value"][rows]},
            {"true": truth[rows]},
            (replayed.outputs["low"][rows], replayed.outputs["high"][rows]),
            spans={"outside the training range": outside[rows]},
            dated=recording.dated,
            note=FITTED_HERE if training else "",
        )
        if len(rows):
            parts.append(timeline)
    return parts


def _most_often_outside(model: Model, summary: SoftSensorSummary, recording: Recording, outside: Mask) -> str:
    """The interval stage watches the signals first. A derived one is not in the recording."""
    ranges = next(stage.arrays for stage in model.stages if stage.kind == "interval")
    signals = next(iter(summary.columns.values()), [])
    values = recording.rows(outside).columns(signals)
    beyond = (values < ranges["least"][: len(signals)]) | (values > ranges["most"][: len(signals)])
    return f', most often in "{signals[beyond.sum(axis=0).argmax()]}"' if beyond.any() else ""


def _lags(summary: SoftSensorSummary, recording: Recording) -> list[Part]:
    def ago(seconds: float) -> str:
        return f"{seconds:g} rows" if recording.clock == "rows" else format_duration(seconds)

    windows = defaultdict(list)
    for signal, begins, ends in summary.lags:
        windows[signal].append(f"{ago(begins)} to {ago(ends)}" if ends else "now")
    rows = [[signal, "; ".join(ages)] for signal, ages in windows.items()]
    return [Table("Lags found", ["signal", "how long ago"], rows)] if rows else []
