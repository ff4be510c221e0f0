"""The signals that the detectors watch, aligned as a gateway would have them."""

import logging
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tuyere import quality
from tuyere.block import Floats, Indices
from tuyere.errors import TuyereError
from tuyere.model import StageSpec
from tuyere_trainer.recipes.anomaly.control_limits import valid_or_nan
from tuyere_trainer.recipes.inputs import usable_signals
from tuyere_trainer.recipes.preparing import Prepared
from tuyere_trainer.replaying import replay
from tuyere_trainer.tables import Recording

log = logging.getLogger(__name__)

MAX_SIGNALS = 2000
LEAST_RISES = 50  # with no fall, to be taken for a totaliser


@dataclass(frozen=True)
class Watched:
    reads: str
    names: list[str]  # numeric signals, and then the switches of text ones
    numeric: int
    values: Floats  # a row for each of the recording's
    judged: NDArray[np.bool_]  # the rows that made a step, while running

    @property
    def matrix(self) -> str:
        """That of which the signals are the first columns."""
        return self.reads.partition("[")[0]


def choose_signals(recording: Recording, label: str | None) -> list[str]:
    """Numeric ones first."""
    chosen, order = [], np.argsort(recording.device, kind="stable")
    for name in usable_signals(recording, [label] if label else []):
        if _only_rises(recording.column(name)[order], recording.device[order]):
            log.info(
                "Left out \"%s\": it only ever rises. --derive 'r = rate(`%s`)' watches its rate.", name, name
            )
        else:
            chosen.append(name)
    return sorted(chosen, key=lambda name: name in recording.words)


def _only_rises(values: Floats, device: Indices) -> bool:
    """For rows in the order of their devices. The median of three hides a lone glitch."""
    valid = np.isfinite(values)
    values, device = values[valid], device[valid]
    before, value, after = values[:-2], values[1:-1], values[2:]
    medians = np.clip(after, np.minimum(before, value), np.maximum(before, value))
    earlier, later = (each[device[:-3] == device[3:]] for each in (medians[:-1], medians[1:]))
    return bool((later >= earlier).all() and np.count_nonzero(later > earlier) >= LEAST_RISES)


def watch(prepared: Prepared, recording: Recording) -> Watched:
    """Adds the stage that turns text into switches to the model, if it has any text."""
    reads, names = prepared.reads, [name for name in prepared.names if name not in recording.words]
    numeric, texts = len(names), [name for name in prepared.names if name in recording.words]
    if texts:
        states = [
            (name, code)
            for name in texts
            for code in np.unique(recording.column(name)[prepared.rows]).tolist()
            if code in recording.words[name]
        ]
        arrays = {
            "numeric": np.array([prepared.names.index(name) for name in names], np.int32),
            "source": np.array([prepared.names.index(name) for name, _ in states], np.int32),
            "codes": np.array([code for _, code in states], float),
        }
        prepared.model.stages.append(StageSpec(kind="states", reads=[reads], writes="states", arrays=arrays))
        reads = "states"
        names += [f"{name} is {recording.words[name][code]}" for name, code in states]
        names += [f"{name} is new" for name in dict(states)]
    if len(names) > MAX_SIGNALS:
        raise TuyereError(f"{len(names):,} signals and states are more than {MAX_SIGNALS:,}; split the table")
    replayed = replay(prepared.model, recording, [reads])
    judged = replayed.stepped & (replayed.quality < quality.NOT_RUNNING)
    return Watched(reads, names, numeric, valid_or_nan(replayed.kept[reads]), judged)
