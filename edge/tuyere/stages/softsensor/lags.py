"""Signals as they were some time ago: means over windows of the past, kept on even grids of cells.

A reading stands for the time since the step before, unless that is longer than `hold`. A window with no
reading gives the present one.
"""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from tuyere.block import Floats
from tuyere.kernels import F64, I32, Array, Record, inline, kernel
from tuyere.model import StageSpec
from tuyere.quality import PARTIAL
from tuyere.stages import Stage, StageSettings, Step, stage_spec

MAX_CELLS = 1024
ROUNDING = 1e-6  # of a cell


class Lag(NamedTuple):
    """The mean of a signal between two ages, in cells, from 1. The present reading begins and ends at 0."""

    cell: int  # in periods
    signal: int
    begins: int
    ends: int


class LagSettings(StageSettings):
    period: Annotated[float, Meta(gt=0)]  # seconds
    hold: float


class Past(Record):
    """One signal on one grid."""

    phase: float  # how much of the open cell has passed
    total: float  # over the open cell
    valid: float  # how much of it had a reading
    newest: float
    ring: Array[F64, "cells"]  # the closed cells' means


@inline
def advance(past: Past, cells: float, x: float) -> None:
    while cells > 0:
        part = min(cells, 1 - past.phase)
        cells -= part
        past.phase += part
        if math.isfinite(x):
            past.total += part * x
            past.valid += part
        if not past.phase < 1 - ROUNDING:
            newest = int(past.newest) + 1 if past.newest + 1 < len(past.ring) else 0
            past.ring[newest] = past.total / past.valid if past.valid else math.nan
            past.newest = newest
            past.phase = past.total = past.valid = 0.0


@inline
def mean_between(past: Past, begins: int, ends: int) -> float:
    newest = int(past.newest)
    total = valid = 0.0
    for age in range(begins - 1, ends):
        x = past.ring[newest - age if age <= newest else newest - age + len(past.ring)]
        if not math.isnan(x):
            weight = 1.0
            if age < begins:
                weight = past.phase
            elif age == ends - 1:
                weight = 1 - past.phase
            total += weight * x
            valid += weight
    return total / valid if valid > ROUNDING else math.nan


@kernel
def lagged_means(
    windows: Array[I32, "windows", len(Lag._fields)],
    grids: Array[I32, "grids", 2],  # the windows' distinct cells and signals
    grid_of: Array[I32, "windows"],
    period: float,
    hold: float,
    state: Array[Past, "slots grids"],
    steps: Array[Step, "rows"],
    values: Array[F64, "rows signals"],
    out: Array[F64, "rows windows"],
) -> None:
    for row, step in enumerate(steps):
        for j, (cell, signal) in enumerate(grids):
            past = state[step.slot, j]
            x = values[row, signal] if step.gap <= hold else math.nan
            advance(past, min(step.gap / (period * cell), len(past.ring) + 1.0), x)
        for j, (_, signal, begins, ends) in enumerate(windows):
            out[row, j] = values[row, signal]
            if ends:
                mean = mean_between(state[step.slot, grid_of[j]], begins, ends)
                if math.isnan(mean):
                    step.quality = max(step.quality, PARTIAL)
                else:
                    out[row, j] = mean


class Lags(Stage):
    settings: LagSettings

    def load(self) -> None:
        cell, signal, begins, ends = self.indices("windows", None, 4, below=2**31 - 1).T
        past = ends > 0
        sound = (cell > 0) & (begins > 0) & (begins < ends) & (ends <= MAX_CELLS)
        self.require(
            sound[past].all() and all(signal < self.in_width), "a window is empty, too long, or of no column"
        )
        grids, grid = np.unique(np.column_stack([cell, signal])[past], axis=0, return_inverse=True)
        grid_of = np.zeros_like(cell)
        grid_of[past] = grid.ravel()
        sizes = {"cells": int(ends.max(initial=0))}
        self.bind(lagged_means, sizes, grids=grids, grid_of=grid_of)

    def initial_state(self, device: str | None) -> Floats:
        state = np.zeros(self.state_width)
        self.view("state", state).ring = np.nan
        return state

    def column_names(self, read: list[str]) -> list[str]:
        names = []
        for cell, signal, begins, ends in self.spec.arrays["windows"]:
            seconds = cell * self.spec.settings["period"]
            mean = f"{read[signal]}, mean from {begins * seconds:g} to {ends * seconds:g} s ago"
            names.append(mean if ends else read[signal])
        return names


def lags_spec(windows: Sequence[Lag], period: float, hold: float) -> StageSpec:
    return stage_spec("lags", LagSettings(period, hold), windows=np.array(windows, np.int32))
