"""Builds a model a stage at a time, and hands out the columns that each stage writes."""

from copy import copy

from msgspec.structs import replace

from tuyere.model import Model, StageSpec
from tuyere.stages import Chain, Columns


class ModelBuilder:
    """Adds to `model`, which can be replayed at any time to get the features for the next stage.

    >>> checked = builder.add(sensor_checks(...), builder.inputs, writes="checks")
    >>> builder.model.alarms.append(AlarmRule(name="stuck", reads=str(checked["stuck"]), limit=0))
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self._chain = Chain(len(model.inputs))
        self.inputs = self._chain.written["inputs"]
        self.ages = self._chain.written["ages"]

    def input(self, name: str) -> Columns:
        return self.inputs[[signal.name for signal in self.model.inputs].index(name)]

    def add(self, spec: StageSpec, *reads: Columns, writes: str = "") -> Columns:
        """The stage reads these columns side by side. Its matrix is named after its kind, by default."""
        self.written("inputs")  # takes in any stages that the model came with
        written = self._chain.add(spec, *reads, writes=writes)
        self.model.stages.append(self._chain.links[-1].stage.spec)
        return written

    def written(self, matrix: str) -> Columns:
        """By any of the model's stages, also of a finished model."""
        for spec in self.model.stages[len(self._chain.links) :]:
            self._chain.join(spec)
        return self._chain.written[matrix]

    def set_outputs(self, **outputs: Columns) -> None:
        self.model.outputs = {name: str(columns) for name, columns in outputs.items()}

    def branch(self) -> "ModelBuilder":
        """A builder that goes on from here, and leaves this one as it is."""
        model = self.model
        lists = {name: copy(getattr(model, name)) for name in ("stages", "outputs", "alarms", "summary")}
        return ModelBuilder(replace(model, **lists))
