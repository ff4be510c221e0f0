"""A model's stages, built and joined by the matrices that they read and write."""

from collections.abc import Iterable
from importlib import import_module
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tuyere.errors import ModelError
from tuyere.model import StageSpec
from tuyere.registry import look_up
from tuyere.stages.columns import Columns, Matrices, side_by_side
from tuyere.stages.stage import Stage
from tuyere.stages.steps import Steps

FAMILIES = "signals", "detector", "predictors", "softsensor", "batch", "flows", "recommender"
STAGES = {
    kind: f"tuyere.stages.{family}.{where}"
    for family in FAMILIES
    for kind, where in import_module(f"tuyere.stages.{family}").STAGES.items()
}
MAX_WIDTH = 50_000
MAX_STATE_WIDTH = 1_000_000


def build_stage(spec: StageSpec, in_width: int) -> Stage:
    if spec.kind not in STAGES:
        raise ModelError(f'it needs the stage "{spec.kind}", which this version lacks; upgrade tuyere')
    stage: Stage = look_up(STAGES, spec.kind)(spec, in_width)
    stage.require(0 < stage.width <= MAX_WIDTH and stage.state_width <= MAX_STATE_WIDTH, "it is too wide")
    return stage


class ChainLink(NamedTuple):
    reads: list[Columns]
    stage: Stage

    def run(self, steps: Steps, matrices: Matrices, state: np.ndarray) -> None:
        """Adds the stage's own matrix to the others."""
        reads, stage = self
        out = matrices[stage.spec.writes] = np.empty((len(steps.cells), stage.width))
        if len(out):
            stage.run(steps, side_by_side(reads, matrices), state, out)


class Chain:
    def __init__(self, inputs: int, specs: Iterable[StageSpec] = ()) -> None:
        self.links: list[ChainLink] = []
        self.widths = {"inputs": inputs, "ages": inputs}
        self.columns = {name: Columns.of_matrix(name, inputs) for name in self.widths}
        for spec in specs:
            self.join(spec)

    def add(self, spec: StageSpec, *reads: Columns, writes: str = "") -> Columns:
        """The stage reads these columns side by side, or else those that its spec names.

        Its matrix is named after its kind, by default.
        """
        references = [str(columns) for columns in reads if columns.count] or spec.reads
        return self.join(replace(spec, reads=references, writes=writes or spec.kind))

    def join(self, spec: StageSpec) -> Columns:
        """For a stage that already says what it reads and writes."""
        reads = [Columns.parse(reference, self.widths) for reference in spec.reads]
        if not reads or not spec.writes or spec.writes in self.widths:
            raise ModelError(f'stage "{spec.writes}" reads nothing, or its name is taken')
        stage = build_stage(spec, sum(columns.count for columns in reads))
        self.links.append(ChainLink(reads, stage))
        self.widths[spec.writes] = stage.width
        self.columns[spec.writes] = stage.written()
        return self.columns[spec.writes]
