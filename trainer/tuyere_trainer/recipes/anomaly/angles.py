"""Signals that wrap, such as a wind's direction."""

import math
import re

import numpy as np

from tuyere.block import Floats

NAMED = re.compile(r"(?i)direction|(^|[\W_])(dir|wd|yaw)($|[\W_\d])|heading|azimuth|compass")
TURNS = 360.0, 2 * math.pi
NEAR_END = 0.1  # of a turn
LEAST_WRAPS = 3
SEAM_STEPS = 1.5  # large ones, in the arc about the seam that has no reading
SMOOTHER = 0.5  # its mean square change round the circle, as a share of that along the line


def turn_of(name: str, values: Floats, named_by_user: bool) -> float:
    """The full circle of an angle, or NaN for any other signal."""
    values = values[np.isfinite(values)]
    if not len(values):
        return math.nan
    low, high = float(values.min()), float(values.max())
    for turn in TURNS:
        for start in 0, -turn / 2:
            slack = turn / 500
            reaches_ends = low < start + NEAR_END * turn and high > start + (1 - NEAR_END) * turn
            if (
                reaches_ends
                and low >= start - slack
                and high <= start + turn + slack
                and _wraps(values, turn)
            ):
                return turn
    in_degrees = low >= -180 and high <= 360 and high - low > TURNS[1]
    return TURNS[0] if named_by_user or (NAMED.search(name) and in_degrees) else math.nan


def _wraps(values: Floats, turn: float) -> bool:
    """Unlike a switch between 0 and 360, or a sawtooth, it crosses both ways and by any amount.

    Unlike a load that switches between two noisy levels, it comes as near the seam as its steps allow.
    """
    changes = np.diff(values)
    wraps = np.abs(changes) > turn / 2
    if min((changes[wraps] > 0).sum(), (changes[wraps] < 0).sum()) < LEAST_WRAPS:
        return False
    steps = np.abs(changes[~wraps & (changes != 0)])
    if not len(steps) or turn - np.ptp(values) > SEAM_STEPS * np.quantile(steps, 0.9):
        return False
    round_the_circle = np.where(wraps, turn - np.abs(changes), changes)
    rests = max(np.mean(values == values.min()), np.mean(values == values.max())) > 0.2
    return not rests and bool((round_the_circle**2).mean() < SMOOTHER * (changes**2).mean())


def unwrapped(values: Floats, turns: Floats) -> Floats:
    """With each angle taken to within half a turn of its mean direction."""
    angles = np.flatnonzero(turns > 0)
    if not len(angles):
        return values
    turn = turns[angles]
    centre = np.angle(np.nansum(np.exp(2j * np.pi * values[:, angles] / turn), axis=0)) / (2 * np.pi) * turn
    centre = np.where(np.fmin.reduce(values[:, angles]) >= 0, centre % turn, centre)
    values = values.copy()
    values[:, angles] = centre + (values[:, angles] - centre + turn / 2) % turn - turn / 2
    return values
