"""Entropy segments: each row with the readings before it, described by each signal's entropy."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tuyere import quality
from tuyere.block import Floats, Indices
from tuyere.errors import TuyereError
from tuyere.model import Model, StageSpec
from tuyere_trainer.recipes.anomaly.control_limits import LARGEST
from tuyere_trainer.recipes.anomaly.labels import NORMAL, UNKNOWN
from tuyere_trainer.recipes.anomaly.performance import Mask
from tuyere_trainer.recipes.preparing import Prepared
from tuyere_trainer.replaying import replay
from tuyere_trainer.report.parts import Part, Timeline
from tuyere_trainer.tables import Recording

LENGTH = 50  # readings in a segment
FOLDS = 5
LEAST_SEGMENTS = 4  # side by side, to learn from; a new device takes as many to learn its baseline
LEAST_SPREAD = 0.1  # bits
BIN_SAMPLE = 100_000  # readings of a signal from which its bins are sized
CHARTED_SIGNALS = 4


@dataclass(frozen=True)
class Segments:
    """An entry for each segment, by device and then in time order."""

    length: int
    row: NDArray[np.int64]  # of the recording, at which it ends
    device: Indices
    entropy: Floats  # moved to the baseline that the devices share
    level: NDArray[np.int64]  # its anomaly level: how many of its rows are labelled as faults

    def folds(self) -> Iterator[tuple[Mask, Mask]]:
        """Each block of time, after the segments that share no reading with it."""
        counts = np.bincount(self.device)
        place, count = (
            np.arange(len(self.row)) - (np.cumsum(counts) - counts)[self.device],
            counts[self.device],
        )
        margin = np.minimum(self.length - 1, count)
        for fold in range(FOLDS):
            start, stop = fold * count // FOLDS, (fold + 1) * count // FOLDS
            yield (place < start - margin) | (place >= stop + margin), (place >= start) & (place < stop)


def entropy_stage(values: Floats, reads: str, length: int) -> StageSpec:
    """`values` are normal readings, by device and in time order."""
    origin, step = np.array([_bins(column, length) for column in values.T]).T.copy()
    arrays = {"origin": origin, "step": step}
    return StageSpec(
        kind="entropy", reads=[reads], writes="entropy", settings={"length": length}, arrays=arrays
    )


def _bins(column: Floats, length: int) -> tuple[float, float]:
    """About half as wide as a segment's usual deviation, in whole steps of the sensor."""
    column = column[np.abs(column) < LARGEST]
    if len(column) < length:
        return 0.0, 1.0
    segments = column[: len(column) // length * length].reshape(-1, length)
    segments = segments[:: 1 + len(column) // BIN_SAMPLE]
    distinct = np.unique(segments)
    origin = float(distinct[len(distinct) // 2])
    if len(distinct) == 1:
        return origin, 1e-6 * abs(origin) or 1e-6
    resolution = np.diff(distinct).min()
    is_text = distinct[-1] >= 2**52
    deviation = 0 if is_text else np.median(segments.std(axis=1))
    return origin, float(resolution * max(1, np.round(deviation / 2 / resolution)))


def add_segments(prepared: Prepared, recording: Recording, classes: Indices, length: int) -> Segments:
    """Adds the stages that write `entropy` and `departures` to the model, and gives the segments to learn."""
    model, width = prepared.model, len(prepared.names)
    replayed = replay(model, recording, [prepared.reads])
    rows = np.flatnonzero(replayed.stepped & (replayed.quality < quality.NOT_RUNNING))
    rows = rows[np.argsort(recording.device[rows], kind="stable")]
    usable = prepared.rows[rows] & (classes[rows] != UNKNOWN)
    normal = rows[usable & (classes[rows] == NORMAL)]
    model.stages.append(entropy_stage(replayed.kept.pop(prepared.reads)[normal], prepared.reads, length))

    entropy = replay(model, recording, ["entropy"]).kept["entropy"]
    whole = (_sums(~usable, length) == 0) & np.isfinite(entropy[rows]).any(axis=1)
    level, rows = _sums(classes[rows] > NORMAL, length)[whole], rows[whole]
    normal = rows[level == 0]
    if np.bincount(recording.device[normal], minlength=1).max() < LEAST_SEGMENTS * length:
        raise TuyereError(
            f"entropy-knn needs about {(LEAST_SEGMENTS + 1) * length} rows of a device running normally; "
            "give it more, shorten --segment, or use --method auto"
        )
    model.stages.append(_baseline_stage(entropy[normal], recording.device[normal], recording.devices, length))
    del entropy

    features = f"departures[0:{width}]"
    moved = replay(model, recording, [features]).kept[features][rows]
    ready = np.isfinite(moved).all(axis=1)
    return Segments(length, rows[ready], recording.device[rows[ready]], moved[ready], level[ready])


def _sums(marks: Mask, length: int) -> NDArray[np.int64]:
    """Over each entry and those before it, `length` in all."""
    total = np.cumsum(marks, dtype=np.int64)
    total[length:] -= total[:-length].copy()
    return total


def _baseline_stage(entropy: Floats, device: Indices, devices: list[str], length: int) -> StageSpec:
    means = np.full((len(devices), entropy.shape[1]), np.nan)
    usual, spread = np.zeros(entropy.shape[1]), np.full(entropy.shape[1], LEAST_SPREAD)
    for j, column in enumerate(entropy.T):
        valid = np.isfinite(column)
        counts, totals = (np.bincount(device[valid], each, len(devices)) for each in (None, column[valid]))
        known = counts >= length
        if known.any():
            means[known, j] = totals[known] / counts[known]
            usual[j] = means[known, j].mean()
            spread[j] = max(np.nanstd(column - means[device, j]), LEAST_SPREAD)
    return StageSpec(
        kind="entropy-baseline",
        reads=["entropy"],
        writes="departures",
        settings={"devices": devices, "learn": LEAST_SEGMENTS * length},
        arrays={"means": means, "usual": usual, "spread": spread},
    )


def entropy_timeline(
    model: Model, recording: Recording, spans: Mapping[str, Mask] | None = None
) -> list[Part]:
    """For any model's report: the entropy of its inputs, on the device that has the most rows."""
    device = int(np.bincount(recording.device).argmax())
    rows = recording.device == device
    own = recording if rows.all() else recording.rows(rows)
    names = [signal.name for signal in model.inputs if signal.name in recording.names]
    length = model.options.get("segment", LENGTH)
    if len(own) < 2 * length or not names or model.options.get("no_history"):
        return []
    stage = entropy_stage(own.columns(names), "inputs", length)
    inputs = [signal for signal in model.inputs if signal.name in recording.names]
    bare = Model(task=model.task, inputs=inputs, timing=model.timing, stages=[stage])
    replayed = replay(bare, own, ["entropy"])
    entropy = replayed.kept["entropy"][replayed.stepped]
    ranges = np.fmax.reduce(entropy, initial=0) - np.fmin.reduce(entropy, initial=np.inf)
    lines = {names[j]: entropy[:, j] for j in sorted(np.argsort(-ranges)[:CHARTED_SIGNALS])}
    note = f"In bits, over each {length} readings: high while a signal is restless, and 0 while it is flat."
    if len(names) > CHARTED_SIGNALS:
        counts = np.isfinite(entropy).sum(axis=1)
        lines[f"mean of all {len(names)}"] = np.nansum(entropy, axis=1) / np.where(counts, counts, np.nan)
        note += f" Shown are the {CHARTED_SIGNALS} signals whose entropy ranged most."
    return [
        Timeline(
            "Entropy of segments" + (f", {recording.devices[device]}" if len(recording.devices) > 1 else ""),
            own.time[replayed.stepped],
            lines,
            spans={name: mask[rows][replayed.stepped] for name, mask in (spans or {}).items()},
            dated=recording.clock in ("utc", "local"),
            note=note,
        )
    ]
