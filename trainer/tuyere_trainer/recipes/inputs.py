"""What a recording says about a model's inputs: which columns can be one, and how they arrive."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from tuyere.block import Floats, Mask
from tuyere.engine.opening import answers
from tuyere.model import Input, KnownAnswers, Model, Timing
from tuyere_trainer.modelling.findings import ColumnLeftOut, emit
from tuyere_trainer.modelling.groups import Groups, steps_within
from tuyere_trainer.replaying import groups
from tuyere_trainer.tables import Recording

IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|uid|uuid|index|idx|row|seq|serial|unnamed\W*\d*)$)|[a-z](Id|ID)$")
MAX_STATES = 32  # a text column with more values than this is taken for names or notes
HUGE = 1e150  # some devices send the largest float for a fault, and differences of those overflow
HOLD_GAPS = 5  # a reading stands for this many of its usual gaps
SHORTEST_SILENCE = 30.0  # seconds; networks pause for less without anything being wrong

ColumnRule = Callable[[Recording, str], str | None]  # why a column is left out, if it is


def choose_columns(recording: Recording, names: Iterable[str], *rules: ColumnRule) -> list[str]:
    """Those that no rule rejects. The first reason against each other one is a finding."""
    chosen = []
    for name in names:
        for rule in rules:
            if why := rule(recording, name):
                emit(ColumnLeftOut(name, why))
                break
        else:
            chosen.append(name)
    return chosen


def usable_signals(
    recording: Recording, besides: Collection[str | None] = (), rules: Sequence[ColumnRule] = ()
) -> list[str]:
    """The columns that can be inputs, by the rules of every task and then by these."""
    names = [name for name in recording.names if name not in besides]
    return choose_columns(recording, names, unusable, constant, *rules)


def unusable(recording: Recording, name: str) -> str | None:
    column = recording.column(name)
    valid = np.isfinite(column)
    values = column[valid]
    if not len(values):
        return "it has no valid reading"
    if IDENTIFIER.search(name) and (values == values.round()).all():  # unlike a melt index, or the current Id
        return "its name says that it is an identifier; rename it if it is a signal"
    if len(recording.words.get(name, ())) > MAX_STATES:
        return f"it is text with more than {MAX_STATES} different values"
    values = values.clip(-HUGE, HUGE)
    steps = np.diff(values), _steps(values, recording.device[valid])  # of the table, and of each device
    if len(values) > 20 and any(np.mean(each == 1) > 0.9 for each in steps):
        return "it only counts up, one at a time"
    return None


def constant(recording: Recording, name: str) -> str | None:
    column = recording.column(name)
    values = column[np.isfinite(column)]
    return "it never changes" if values.min() == values.max() else None


def _steps(values: Floats, group: NDArray[np.integer]) -> Floats:
    """Between each value and the one before it in its group; a lone 0 if there are none."""
    steps = steps_within(values, group)
    return steps if len(steps) else np.zeros(1)


def _longest_gap(time: Floats, valid: Mask, group: NDArray[np.integer]) -> float:
    """For which any group went without a valid reading, from its first row on."""
    return float(np.max(time - time[Groups(group).last_marked(valid)], initial=0.0))


def set_known_answers(model: Model, device: str, rows: Recording) -> None:
    """What the finished model says of these rows, which a gateway checks before it runs it."""
    values = rows.columns([signal.name for signal in model.inputs])
    outputs = answers(model, device, rows.time, values)
    model.known = KnownAnswers(device=device, time=rows.time, values=values, outputs=outputs)


def blank_model(
    task: str, recording: Recording, names: Sequence[str], *, events: bool = False, batch: str | None = None
) -> Model:
    """A model with inputs and timing, to which a recipe adds stages. `batch` must be among `names`."""
    group = groups(recording, batch)
    timed = recording.clock != "rows" and not events
    inputs = []
    paces = []
    for name in names:
        column = recording.column(name)
        signal = Input(name=name, unit=recording.units.get(name, ""), text=name in recording.words)
        valid = np.isfinite(column)
        if valid.any() and not signal.text:
            values = column[valid]
            signal.low = float(values.min())
            signal.high = float(values.max())
            signal.change = float(np.abs(_steps(values.clip(-HUGE, HUGE), group[valid])).mean())
        present = ~np.isnan(column)
        if timed and present.any():
            gaps = _steps(recording.time[present], group[present])
            if (gaps > 0).any():
                shortest, usual, long = np.quantile(gaps[gaps > 0], [0.02, 0.5, 0.99], method="lower")
                signal.hold = float(max(HOLD_GAPS * usual, 2 * long))
                paces.append((float(usual), float(shortest) if gaps.all() else 0.0, signal.hold))
            else:  # read once, and true ever after
                signal.hold = float(max(2 * np.ptp(recording.time), signal.hold))
            if batch:
                signal.longest_gap = _longest_gap(recording.time, valid, group)
        inputs.append(signal)
    zone = recording.options.zone or ("UTC" if recording.clock == "utc" else None)
    timing = Timing(events=events, batch=batch, zone=zone, silence=None if events else SHORTEST_SILENCE)
    if paces:
        timing.period, shortest, hold = min(paces)  # the quickest signal sets the pace
        timing.spacing = 0.75 * shortest
        timing.silence = max(2 * hold, SHORTEST_SILENCE)
    return Model(task=task, inputs=inputs, timing=timing)
