"""A model's stages, built and joined by the matrices that they read and write."""

from collections.abc import Callable, Iterable
from importlib import import_module
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tuyere.block import Floats, Indices
from tuyere.errors import ModelError
from tuyere.kernels import Window
from tuyere.model import StageSpec
from tuyere.registry import look_up
from tuyere.stages.columns import Columns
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


class Chain:
    def __init__(self, inputs: int, specs: Iterable[StageSpec] = ()) -> None:
        self.links: list[ChainLink] = []
        self.columns: dict[str, Columns] = {}  # of each matrix
        self.widths: dict[str, int] = {}
        self.places: dict[str, slice] = {}  # in the table of `Matrices`
        self.width = 0  # of that table
        for name in "inputs", "ages":
            self._make_room(Columns.of_matrix(name, inputs))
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
            raise ModelError(f'stage "{spec.writes}" reads nothing, or needs a name of its own in `writes`')
        stage = build_stage(spec, sum(columns.count for columns in reads))
        self.links.append(ChainLink(reads, stage))
        return self._make_room(stage.written())

    def _make_room(self, columns: Columns) -> Columns:
        self.columns[columns.matrix] = columns
        self.widths[columns.matrix] = columns.count
        self.places[columns.matrix] = slice(self.width, self.width + columns.count)
        self.width += columns.count
        return columns

    def place_of(self, reference: Columns | str, count: int | None = None) -> slice:
        """In the table. A model's reference is refused unless it has `count` columns, if that is given."""
        columns = Columns.parse(reference, self.widths, count) if isinstance(reference, str) else reference
        start = self.places[columns.matrix].start
        return slice(start + columns.start, start + columns.stop)

    def runner(self, link: ChainLink) -> Callable[[Steps, Floats, Floats], None]:
        """Runs its stage on steps, their table and its state. The chain must have all its stages."""
        stage = link.stage
        first, *_ = reads = [self.place_of(columns) for columns in link.reads]
        out = Window(self.places[stage.spec.writes].start, self.width)
        if all(before.stop == after.start for before, after in pairwise(reads)):
            stage.use_windows(values=Window(first.start, self.width), out=out)
            return lambda steps, table, state: stage.run(steps, table, state, table)
        stage.use_windows(values=Window(0, stage.in_width), out=out)
        gathered: Indices = np.r_[*reads]
        return lambda steps, table, state: stage.run(steps, table.take(gathered, axis=1), state, table)
