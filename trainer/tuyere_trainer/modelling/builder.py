"""Builds a model a stage at a time, and hands out the columns that each stage writes."""

from copy import copy

from msgspec.structs import replace

from tuyere.model import Model, StageSpec
from tuyere.stages import Chain, Columns


class ModelBuilder(Chain):
    """Adds to `model`, which can be replayed at any time to get the features for the next stage.

    checked = builder.add(sensor_checks_spec(...), builder.inputs)
    builder.model.alarms.append(AlarmRule(name="stuck", reads=str(checked["stuck"]), limit=0))
    """

    def __init__(self, model: Model) -> None:
        super().__init__(len(model.inputs), model.stages)
        self.model = model
        self.inputs = self.columns["inputs"]
        self.ages = self.columns["ages"]

    def input(self, name: str) -> Columns:
        return self.inputs[[signal.name for signal in self.model.inputs].index(name)]

    def add(self, spec: StageSpec, *reads: Columns, writes: str = "") -> Columns:
        written = super().add(spec, *reads, writes=writes)
        self.model.stages.append(self.links[-1].stage.spec)
        return written

    def set_outputs(self, **outputs: Columns) -> None:
        self.model.outputs = {name: str(columns) for name, columns in outputs.items()}

    def branch(self) -> "ModelBuilder":
        """A builder that goes on from here, and leaves this one as it is."""
        model = self.model
        lists = {name: copy(getattr(model, name)) for name in ("stages", "outputs", "alarms", "summary")}
        return ModelBuilder(replace(model, **lists))
