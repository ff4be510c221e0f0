"""Compares counts with each host's own limits, which are `margin` times its usual counts and a slack."""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta

from tuyere.block import Floats
from tuyere.kernels import F64, Array, Record, kernel
from tuyere.model import StageSpec
from tuyere.stages import Stage, StageSettings, Step, stage_spec


class Ratios(Record):
    worst: float
    ratios: Array[F64, "counts"]  # of each count to its limit
    usual: Array[F64, "counts"]


@kernel
def compare(
    slack: Array[F64, "counts"],
    margin: float,
    state: Array[F64, "slots counts"],  # the usual ones
    steps: Array[Step, "rows"],
    values: Array[F64, "rows counts"],
    out: Array[Ratios, "rows"],
) -> None:
    for row, step in enumerate(steps):
        worst = 0.0
        for j, usual in enumerate(state[step.slot]):
            ratio = values[row, j] / (margin * (usual + slack[j]))
            out[row].ratios[j] = ratio
            out[row].usual[j] = usual
            if ratio > worst or math.isnan(ratio):
                worst = ratio
        out[row].worst = worst


class HostLimitsSettings(StageSettings):
    hosts: list[str]
    margin: Annotated[float, Meta(gt=0)]


class HostLimits(Stage):
    settings: HostLimitsSettings

    def load(self) -> None:
        self.bind(compare)
        self._rows = {host: row for row, host in enumerate(self.settings.hosts)}
        self._usual = self.array("usual", len(self.settings.hosts) + 1, self.in_width)

    def initial_state(self, device: str | None) -> Floats:
        return np.array(self._usual[-1 if device is None else self._rows.get(device, -1)])


def host_limits_spec(hosts: list[str], usual: Floats, slack: Floats, margin: float) -> StageSpec:
    """`usual` has a last row for strangers, who so get no time to make their behaviour look normal."""
    return stage_spec("host_limits", HostLimitsSettings(hosts, margin), usual=usual, slack=slack)
