"""How signals are reported: on change, or with silences that are routine, as at night."""

import math

import numpy as np

from tuyere.block import Floats, Mask
from tuyere.model import Model
from tuyere.times import SECONDS, format_duration
from tuyere_trainer.modelling.findings import Note, emit
from tuyere_trainer.modelling.groups import Groups
from tuyere_trainer.recipes.inputs import HOLD_GAPS, SHORTEST_SILENCE
from tuyere_trainer.tables import Recording

FOR_EVER = 1e9  # seconds
STALE_HOLDS = 2
ROUTINE_MARGIN = 2.0  # on a routine silence, since nights lengthen
LEAST_ROUTINE = 2  # silences
WEEKLY = 0.7  # and this many in each of a device's weeks
MOST_STATES = 8
CHANGES = 0.9  # the share of its readings that differ from the last, if it is logged on change
SPARSE = 0.5  # and the most of the rows that have one
LEAST_CHANGES = 4


def hold_changes(model: Model, recording: Recording) -> None:
    """A state that is logged only when it changes stands until then."""
    if model.timing.period is None:
        return
    for signal in model.inputs:
        column = recording.column(signal.name)
        valid = np.isfinite(column)
        if (
            LEAST_CHANGES <= valid.sum() < SPARSE * len(column)
            and len(np.unique(column[valid])) <= MOST_STATES
        ):
            changes = Groups(recording.device, valid).differences(column)
            if len(changes) and np.mean(changes != 0) >= CHANGES:
                signal.hold = FOR_EVER
                emit(
                    Note(f'"{signal.name}" is logged when it changes, so each reading stands until the next.')
                )


def _routine(gaps: Floats, running: float) -> float:
    """The longest silence that came again and again in this many seconds."""
    times = max(LEAST_ROUTINE, math.floor(WEEKLY * running / SECONDS["week"]))
    return float(np.partition(gaps, -times)[-times]) if len(gaps) >= times else 0.0


def allow_silences(model: Model, recording: Recording, stopped: Mask) -> list[float]:
    """Lengthens the patience with a whole device if need be, and gives that with each input.

    A reading does not stand through a routine silence, unless its sensor is at rest.
    """
    timing = model.timing
    limits = [max(STALE_HOLDS * signal.hold, SHORTEST_SILENCE) for signal in model.inputs]
    if timing.period is None or timing.events:
        return limits
    devices = Groups(recording.device)
    gaps = np.maximum(devices.differences(recording.time), 0)
    running = float(gaps.sum())
    if (routine := _routine(gaps, running)) > (timing.silence or 0.0):
        timing.silence = ROUTINE_MARGIN * routine
        _tell("The device", routine, timing.silence)

    # As a signal's age does, this clock stops while its whole device is silent, or stopped.
    passed = np.diff(recording.time[devices.order], prepend=0).clip(0, HOLD_GAPS * timing.period)
    clock = np.empty(len(recording))
    clock[devices.order] = np.where(stopped[devices.order], 0, passed).cumsum()
    for j, signal in enumerate(model.inputs):
        valid = np.isfinite(recording.column(signal.name))
        if valid.all() or signal.hold == FOR_EVER:
            continue
        earlier, later = Groups(recording.device, valid).pairs()
        gaps = clock[later] - clock[earlier]
        routine = _routine(gaps, running)
        limits[j] = max(limits[j], ROUTINE_MARGIN * routine)
        if not routine or routine < 2 * HOLD_GAPS * (usual := float(np.quantile(gaps, 0.9))):
            continue
        # Silence after one and the same value is how a sensor at rest reports. Any other is no reading.
        rests = np.ptp(recording.column(signal.name)[earlier[gaps > routine / 2]]) == 0
        signal.hold = ROUTINE_MARGIN * routine if rests else HOLD_GAPS * usual
        limits[j] = ROUTINE_MARGIN * routine
        _tell(f'"{signal.name}"', routine, limits[j])
    return limits


def _tell(what: str, routine: float, patience: float) -> None:
    often, allowed = format_duration(routine), format_duration(patience)
    emit(Note(f"{what} is often silent for {often}, so it is stale only after {allowed}."))
