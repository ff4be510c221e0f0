"""The signals that the detector watches, aligned as a gateway would have them."""

from dataclasses import dataclass

import numpy as np

from tuyere import quality
from tuyere.block import Floats, Mask
from tuyere.errors import TuyereError
from tuyere.stages import Columns
from tuyere.stages.detector.states import states_spec
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.recipes.anomaly.control_limits import valid_or_nan
from tuyere_trainer.recipes.inputs import usable_signals
from tuyere_trainer.recipes.preparing import Prepared
from tuyere_trainer.replaying import replay
from tuyere_trainer.tables import Recording

MAX_SIGNALS = 2000
LEAST_RISES = 50  # with no fall, to be taken for a totaliser


@dataclass(frozen=True)
class Watched:
    columns: Columns
    names: list[str]  # numeric signals, and then the switches of text ones
    numeric: int
    values: Floats  # a row for each of the recording's
    judged: Mask  # the rows that made a step, while running


def choose_signals(recording: Recording, label: str | None) -> list[str]:
    """Numeric ones first."""
    return sorted(usable_signals(recording, [label], [_totaliser]), key=lambda name: name in recording.words)


def _totaliser(recording: Recording, name: str) -> str | None:
    """The median of three hides a lone glitch."""
    column = recording.column(name)
    rows = Groups(recording.device, np.isfinite(column)).order
    values = column[rows]
    device = recording.device[rows]
    medians = np.clip(
        values[2:], np.minimum(values[:-2], values[1:-1]), np.maximum(values[:-2], values[1:-1])
    )
    earlier, later = (each[device[:-3] == device[3:]] for each in (medians[:-1], medians[1:]))
    if (later >= earlier).all() and np.count_nonzero(later > earlier) >= LEAST_RISES:
        return f"it only ever rises. --derive 'r = rate(`{name}`)' watches its rate"
    return None


def watch(prepared: Prepared, recording: Recording) -> Watched:
    """Adds the stage that turns text into switches to the model, if it has any text."""
    columns = prepared.signals
    numbers = [name for name in prepared.names if name not in recording.words]
    texts = [name for name in prepared.names if name in recording.words]
    states = [
        (name, code)
        for name in texts
        for code in np.unique(recording.column(name)[prepared.rows]).tolist()
        if code in recording.words[name]
    ]
    if texts:
        place = prepared.names.index
        spec = states_spec(list(map(place, numbers)), [(place(name), code) for name, code in states])
        columns = prepared.builder.add(spec, columns)
    names = [
        *numbers,
        *(f"{name} is {recording.words[name][code]}" for name, code in states),
        *(f"{name} is new" for name in dict(states)),
    ]
    if len(names) > MAX_SIGNALS:
        raise TuyereError(f"{len(names):,} signals and states are more than {MAX_SIGNALS:,}; split the table")
    replayed = replay(prepared.model, recording, [columns])
    judged = replayed.stepped & (replayed.quality < quality.NOT_RUNNING)
    return Watched(columns, names, len(numbers), valid_or_nan(replayed.kept[columns]), judged)
