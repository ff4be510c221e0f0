"""Codes that a logger writes in place of a reading, such as -9999 or 65535."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from tuyere.block import BAD, Floats
from tuyere_trainer.modelling.findings import ReadingsLeftOut, emit
from tuyere_trainer.modelling.groups import runs
from tuyere_trainer.tables import Recording

MOST_CODES = 4  # of one signal
FAR = 1.0  # spans of all the other readings, for a value that looks like a code
VERY_FAR = 5.0  # and for any other, which must also come again and again, and never for long
LEAST_COMINGS = 3
BRIEF = 2  # rows
LEAST_VALUES = 8  # that the other readings take; with fewer, it may be a state
# All nines, and the ends of registers, with the point anywhere; then the errors of 1-Wire probes.
CODE = re.compile(r"9{3,}|3276[78]|6553[45]|214748364[78]|429496729[56]|3402823\d*")
NEGATIVE_CODE = re.compile(r"99|127|128|10{2,}|200")


def without_sentinels(
    recording: Recording, kept: Collection[str]
) -> tuple[Recording, dict[str, list[float]]]:
    """Also gives each signal's codes. The signals that are `kept` have none."""
    codes = {
        name: found
        for name in recording.names
        if name not in kept and name not in recording.words and (found := _codes(recording.column(name)))
    }
    if codes:
        recording = replace(recording, values=recording.values.copy())
    for name, own in codes.items():
        column = recording.column(name)
        for code in own:
            why = f"it is a logger's code for no reading. If not, add --keep '{name}'"
            emit(ReadingsLeftOut(name, int((column == code).sum()), why, code))
            column[column == code] = BAD
    return recording, codes


def _codes(column: Floats) -> list[float]:
    readings = column[np.isfinite(column)]
    if len(readings) < LEAST_VALUES or not _has_far_end(readings):
        return []
    values = np.unique(readings)
    best: list[float] = []
    for low in range(MOST_CODES + 1):
        for high in range(MOST_CODES + 1 - low):
            rest = values[low : len(values) - high]
            ends = [*values[:low].tolist(), *values[len(values) - high :].tolist()]
            if len(ends) > len(best) and len(rest) and all(_is_code(it, rest, readings) for it in ends):
                best = ends
    return best


def _has_far_end(readings: Floats) -> bool:
    """Quicker than sorting a long column, of which few have a code."""
    low, high = readings.min(), readings.max()
    sample = readings[:: 1 + len(readings) // 2000]
    inner = sample[(sample > low) & (sample < high)]
    if not len(inner):
        return bool(_looks_like_code(low) or _looks_like_code(high))
    least, most = np.quantile(inner, [0.1, 0.9]).tolist()
    return bool(max(least - float(low), float(high) - most) > FAR * (most - least))


def _looks_like_code(value: float) -> bool:
    digits = f"{abs(value):.10g}".partition("e")[0].replace(".", "")
    return bool(CODE.fullmatch(digits) or (value < 0 and NEGATIVE_CODE.fullmatch(digits)))


def _is_code(value: float, rest: Floats, readings: Floats) -> bool:
    low, high = float(rest[0]), float(rest[-1])
    apart = max(low - value, value - high)
    if _looks_like_code(value):
        return apart > FAR * (high - low) and (len(rest) >= LEAST_VALUES or abs(value) >= 99)
    if apart <= VERY_FAR * (high - low) or len(rest) < LEAST_VALUES:
        return False
    comings = np.diff(runs(readings == value))
    return len(comings) >= LEAST_COMINGS and bool(comings.max() <= BRIEF)
