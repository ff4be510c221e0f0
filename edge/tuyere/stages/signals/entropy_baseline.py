"""Moves each device's entropies from its own mean to the `usual` of all, so that devices share references.

A new device learns its mean from its first rows. If training named no device, all have that one's mean.
"""

import math
from collections.abc import Collection, Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta

from tuyere.block import Floats
from tuyere.kernels import F64, Array, Record, kernel
from tuyere.model import StageSpec
from tuyere.quality import WARMING_UP
from tuyere.stages import Stage, StageSettings, Step, stage_spec
from tuyere.stages.live_baseline import Learnt, LiveBaseline
from tuyere.stages.signals.entropy import Entropy

WIDTH = "entropy width"


class MeanEntropy(Record):
    seen: float
    mean: float


class Departures(Record):
    moved: Array[F64, "signals"]
    contribution: Array[F64, "signals"]  # in units of `spread`
    expected: Array[F64, "signals"]  # the device's mean


@kernel
def depart(
    learn: int,
    usual: Array[F64, "signals"],
    spread: Array[F64, "signals"],
    state: Array[MeanEntropy, "slots signals"],
    steps: Array[Step, "rows"],
    values: Array[F64, "rows signals"],
    out: Array[Departures, "rows"],
) -> None:
    for row, step in enumerate(steps):
        ready = learning = False
        for j, baseline in enumerate(state[step.slot]):
            value = values[row, j]
            if baseline.seen < learn and not math.isnan(value):
                baseline.seen += 1
                baseline.mean += (value - baseline.mean) / baseline.seen
                value = math.nan
                learning = True
            mean = baseline.mean
            ready = ready or not math.isnan(value)
            # A signal that is out counts as usual, so that the others go on being scored.
            out[row].moved[j] = usual[j] if math.isnan(value) else value + (usual[j] - mean)
            out[row].contribution[j] = abs(value - mean) / spread[j]
            out[row].expected[j] = mean
        if not ready:
            for j in range(len(usual)):
                out[row].moved[j] = math.nan
            if learning:
                step.quality = max(step.quality, WARMING_UP)


class BaselineSettings(StageSettings):
    signals: list[str]
    devices: list[str]
    learn: Annotated[int, Meta(ge=1, le=10**9)]  # rows from which a new device's mean is taken


class EntropyBaseline(Stage):
    settings: BaselineSettings
    learns_baselines = True

    def load(self) -> None:
        means = self.array("means", len(self.settings.devices), self.in_width)
        self._means = dict(zip(self.settings.devices, means, strict=True))
        self.bind(depart)
        self.require(len(self.settings.signals) == self.in_width, "it does not name each of its signals")

    def baseline(self, device: str, states: Sequence[tuple[Stage, Floats]]) -> LiveBaseline | None:
        for stage, _ in states:
            if isinstance(stage, Entropy) and [stage.spec.writes] == self.spec.reads:
                return MeanEntropies(self, device, dict(states)[self], stage.spec.arrays["step"])
        return None

    def has_means(self, device: str) -> bool:
        return device in self._means

    def initial_state(self, device: str | None) -> Floats:
        state = super().initial_state(device)
        means = None if device is None else self._means.get(device, self._means.get(""))
        if means is not None:
            baselines = self.view("state", state)
            baselines.seen = np.where(np.isfinite(means), self.settings.learn, 0)
            baselines.mean = np.nan_to_num(means)
        return state


class MeanEntropies(LiveBaseline):
    """Entropy depends on the bins, so it is kept as the `entropy width` over which the readings spread.

    Rounding to a bin adds about one bin's width to that, in quadrature.
    """

    def __init__(self, stage: EntropyBaseline, device: str, state: Floats, bins: Floats) -> None:
        self.signals = stage.settings.signals
        self.warm_rows = stage.settings.learn
        self.trained = stage.has_means(device)
        self._own = stage.view("state", state)
        self._given = stage.view("state", stage.initial_state(device))
        self._bins = bins

    def rows_left(self) -> float:
        seen = self._own.seen
        return float(self.warm_rows - np.max(seen[seen < self.warm_rows], initial=-math.inf))

    def figures(self) -> tuple[Learnt, Learnt]:
        widths = self._bins * np.sqrt(np.maximum(4**self._own.mean - 1, 0))
        found: tuple[Learnt, Learnt] = {}, {}
        for j in np.flatnonzero(self._own.seen >= self.warm_rows).tolist():
            found[bool(self._own[j] == self._given[j])][self.signals[j]] = {WIDTH: float(widths[j])}
        return found

    def adopt(self, learnt: Learnt, trained: Learnt, in_alarm: bool) -> None:
        for j, signal in enumerate(self.signals):
            spare = trained if in_alarm and self._own.seen[j] < self.warm_rows else {}
            if (width := learnt.get(signal, spare.get(signal, {})).get(WIDTH)) is not None:
                self._own[j] = self.warm_rows, math.log2(math.hypot(1, width / self._bins[j]))

    def relearn(self, signals: Collection[str]) -> None:
        self._own[self.places(signals)] = 0


def entropy_baseline_spec(
    signals: list[str], devices: list[str], learn: int, means: Floats, usual: Floats, spread: Floats
) -> StageSpec:
    """`means` has a row for each device, with NaN where one is still to be learnt."""
    settings = BaselineSettings(signals, devices, learn)
    return stage_spec("entropy-baseline", settings, means=means, usual=usual, spread=spread)
