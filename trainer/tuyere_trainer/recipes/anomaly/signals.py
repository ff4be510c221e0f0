"""The signals that the detector watches, aligned as a gateway would have them."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from tuyere import quality
from tuyere.block import Floats, Mask
from tuyere.errors import TuyereError
from tuyere.registry import either
from tuyere.stages import Columns
from tuyere.stages.detector.states import states_spec
from tuyere.text import listed
from tuyere_trainer.modelling.findings import Note, emit
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.recipes.anomaly.angles import turn_of
from tuyere_trainer.recipes.anomaly.control_limits import valid_or_nan
from tuyere_trainer.recipes.anomaly.cycles import fit_spells
from tuyere_trainer.recipes.anomaly.options import AnomalyOptions
from tuyere_trainer.recipes.inputs import choose_columns, constant, unusable
from tuyere_trainer.recipes.preparing import Prepared
from tuyere_trainer.replaying import replay
from tuyere_trainer.tables import Recording

MAX_SIGNALS = 2000
LEAST_RISES = 50  # to be taken for a totaliser
MOST_RESETS = 3  # of one device's; a signal with more is a sawtooth, whose range is known
ANGLE_ROWS = 100_000


@dataclass(frozen=True)
class Watched:
    columns: Columns
    names: list[str]  # numeric signals, then the switches of text ones, and then spells
    units: list[str]
    numeric: int
    spells: dict[str, str]  # the signal that each is of
    turns: Floats  # the full circle of each angle; NaN for the other signals
    values: Floats  # a row for each of the recording's
    judged: Mask  # the rows that made a step, while running


def require_signals(flag: str, names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise TuyereError(
                f'{flag}: "{name}" is not a numeric signal; choose {either([*known] or ["none"])}'
            )


def choose_signals(recording: Recording, options: AnomalyOptions) -> list[str]:
    """Numeric ones first. One that never changed may be a switch that has yet to trip."""

    def idle(recording: Recording, name: str) -> str | None:
        watches_constants = options.method == "auto" and not options.label and name not in recording.words
        return None if watches_constants else constant(recording, name)

    doubted = [name for name in recording.names if name != options.label and name not in options.keep]
    chosen = {*choose_columns(recording, doubted, unusable, idle, _totaliser), *options.keep}
    names = [name for name in recording.names if name in chosen]
    if still := [name for name in names if constant(recording, name)]:
        emit(Note(f"{listed(still)} never changed, so any real change will alarm. --ignore leaves one out."))
    return sorted(names, key=lambda name: name in recording.words)


def _totaliser(recording: Recording, name: str) -> str | None:
    """The median of three hides a lone glitch. A reset takes it most of the way to 0."""
    column = recording.column(name)
    rows = Groups(recording.device, np.isfinite(column)).order
    values = column[rows]
    device = recording.device[rows]
    medians = np.clip(
        values[2:], np.minimum(values[:-2], values[1:-1]), np.maximum(values[:-2], values[1:-1])
    )
    within = device[:-3] == device[3:]
    earlier, later = medians[:-1][within], medians[1:][within]
    falls = later < earlier
    if np.count_nonzero(later > earlier) < LEAST_RISES or (later[falls] > earlier[falls] / 2).any():
        return None
    if np.bincount(device[3:][within][falls], minlength=1).max() > MOST_RESETS:
        return None
    but = ", but when it is reset" if falls.any() else ""
    return f"it only ever rises{but}. --derive 'r = rate(`{name}`)' watches its rate"


def watch(prepared: Prepared, recording: Recording, options: AnomalyOptions) -> Watched:
    """Adds the stages that turn text into switches and cycles into spells, if the model needs them."""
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
    values = valid_or_nan(replayed.kept[columns])
    members = Groups(recording.device, judged & prepared.rows).members()
    devices = {recording.devices[device]: rows for device, rows in members.items()}

    require_signals("--angle", options.angle, numbers)
    if both := sorted({*options.angle} & {*options.keep}):
        raise TuyereError(
            f'--keep takes "{both[0]}" as a plain number, and --angle as an angle; give only one'
        )
    sample = np.concatenate([np.zeros(0, int), *devices.values()])[:ANGLE_ROWS]
    turns = [
        np.nan if name in options.keep else turn_of(name, values[sample, j], name in options.angle)
        for j, name in enumerate(numbers)
    ]
    for name, turn in zip(numbers, turns, strict=True):
        if turn > 0 and name not in options.angle:
            taken = f'Took "{name}" for an angle that wraps at {turn:.4g}.'
            emit(Note(f"{taken} If it is not, add --keep '{name}'."))

    spells = {}
    timed = options.method == "auto" and not (options.no_history or options.label)
    if found := timed and fit_spells(recording.time, values, devices, prepared.model.timing.period or 1.0):
        sources, spec = found
        columns = prepared.builder.add(spec, columns)
        spells = {f"{names[j]} {side}": names[j] for j in sources for side in ("stays low", "stays high")}
        values = valid_or_nan(replay(prepared.model, recording, [columns]).kept[columns])
        cycling = listed([names[j] for j in sources])
        emit(Note(f"Watching how long {cycling} stays high and low, since it cycles."))
    names += spells
    units = dict(zip(prepared.names, prepared.units, strict=True))
    turns += [np.nan] * (len(names) - len(turns))
    return Watched(
        columns,
        names,
        [units.get(name, "") for name in names],
        len(numbers),
        spells,
        np.array(turns),
        values,
        judged,
    )
