"""What every stage is: a function from one matrix to another, with a fixed row of state for each slot."""

from collections.abc import Sequence
from typing import Any, get_type_hints

import msgspec
import numpy as np
from numpy.typing import DTypeLike

from tuyere.block import Floats, Indices
from tuyere.errors import ModelError
from tuyere.kernels import Kernel, ShapeError, Window, cells_of
from tuyere.kernels.layout import Layout, Records
from tuyere.model import StageSpec
from tuyere.stages.columns import Columns
from tuyere.stages.live_baseline import LiveBaseline
from tuyere.stages.steps import Steps

BLOCK_PARAMETERS = ("state", "steps", "values", "out")


class StageSettings(msgspec.Struct, forbid_unknown_fields=True):
    """The base of each stage's own."""


def stage_spec(kind: str, settings: StageSettings | None = None, /, **arrays: np.ndarray) -> StageSpec:
    """A stage that is not yet part of a model. Its arrays may be record arrays."""
    plain = {name: cells_of(array) for name, array in arrays.items()}
    return StageSpec(kind=kind, settings=msgspec.to_builtins(settings or {}), arrays=plain)


def _row_layouts(kernel: Kernel) -> dict[str, Layout]:
    """Of its block's parameters. Compiled code would take others on trust, and leave its arrays."""
    parameters = kernel.signature.parameters
    names = BLOCK_PARAMETERS[-max(len(parameters.keys() & BLOCK_PARAMETERS), 2) :]
    if tuple(parameters)[-len(names) :] != names:
        raise TypeError("a stage's kernel ends with `values, out`, after `steps` or after `state, steps`")
    for name in names:
        first = ("slots", "devices") if name == "state" else ("rows",)
        if not set(parameters[name].shape[:1]) & set(first):
            raise TypeError(f'`{name}` must be an Array whose first size is "{first[0]}"')
        if name != "steps" and not parameters[name].all_floats:
            raise TypeError(f"`{name}` may hold only floats; count in one, and index with int()")
    return {name: parameters[name].inner for name in names}


class Stage:
    """Its output for a step depends only on that step and the slot's earlier ones.

    It gives NaN, never 0, where it has nothing to say. All that it remembers lies in `state`, which is
    checkpointed.
    """

    settings: StageSettings  # a subclass annotates this with its own, and gets the spec's in that form
    width: int  # columns written
    state_width = 0
    per_device = False  # its state outlasts a batch, and is found by `step.device`
    daily = False  # it reads `step.time_of_week`
    # What the agent can do with a model that has it:
    advises = False  # it is asked for recommendations, and takes no live readings
    learns_baselines = False  # of the devices that training never saw; see `baseline`
    takes_lab_results = False  # through `tell`
    classifies = False  # its score was learnt from labels, so there is no baseline to renew

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        self.spec = spec
        self.in_width = in_width
        self.sizes: dict[str, int] = {}
        self._layouts: dict[str, Any] = {}
        try:
            self.settings = msgspec.convert(spec.settings, get_type_hints(type(self))["settings"])
        except msgspec.ValidationError as error:
            raise self.refusal(str(error)) from None
        self.load()

    def load(self) -> None:
        """Bind the kernel, and check every index that it will follow."""

    def bind(self, kernel: Kernel, sizes: dict[str, int] | None = None, /, **given: Any) -> None:
        """Make this the kernel that `run` calls, and take the stage's widths from its annotations.

        It ends with as many as it needs of `state`, `steps`, `values` and `out`. An earlier parameter that is
        not `given` is the setting or the array of that name. `sizes` are those that neither the arrays nor
        the number of columns read can show.
        """
        parameters = kernel.signature.parameters
        self._layouts = _row_layouts(kernel)
        for name in [name for name in parameters if name not in given | self._layouts]:
            given[name] = getattr(self.settings, name) if parameters[name].is_number else self._stored(name)
        try:
            self._kernel = kernel.bind(sizes, **given)
        except ShapeError as error:
            raise self.refusal(str(error)) from None
        self.sizes = self._kernel.sizes
        try:
            self._layouts["values"].fit_cells(self.in_width, self.sizes)
        except ShapeError as error:
            raise self.refusal(f"what it reads {error}") from None
        if unknown := {name for row in self._layouts.values() for name in row.size_names} - self.sizes.keys():
            raise TypeError(f"{type(self).__name__} must give `bind` the sizes {sorted(unknown)}")
        self._unneeded = len(BLOCK_PARAMETERS) - len(self._layouts)
        self.width = self._layouts["out"].cells(self.sizes)
        if "state" in parameters:
            self.state_width = self._layouts["state"].cells(self.sizes)

    def use_windows(self, **windows: Window) -> None:
        """Before its first run: `values` and `out` will be wider tables, in which it has these columns."""
        self._kernel.windows = windows

    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        """Fill all of `out` from `values`, leaving `values` as it is."""
        self._kernel.call(*(state, steps.cells, values, out)[self._unneeded :])

    def initial_state(self, device: str | None) -> Floats:
        """Where a device starts. None is one that training never saw."""
        return np.zeros(self.state_width)

    def cool(self, state: Floats) -> None:
        """Forget what the last rows showed, but not what has been learnt. Another model has run since."""

    def tell(self, state: Floats, fact: str, *numbers: float) -> bool:
        """Take in something that is no reading, for one slot. False if it means nothing to this stage."""
        return False

    def expects(self, device: str, signal: int) -> bool:
        """False if the stage knows that the device lacks this input of the model."""
        return True

    def baseline(self, device: str, states: Sequence[tuple["Stage", Floats]]) -> LiveBaseline | None:
        """If it `learns_baselines`: the device's, given all the model's stages with their rows of state."""
        return None

    def remark(self, device: str, state: Floats) -> str:
        """What an alarm about the whole device should add to its message."""
        return ""

    def column_names(self, read: list[str]) -> list[str]:
        """What to call its columns, given the names of those that it reads. Empty if it has no words."""
        return []

    def written(self) -> Columns:
        return Columns.of_matrix(self.spec.writes, self._layouts.get("out", self.width), self.sizes)

    def view(self, parameter: str, cells: Floats) -> Any:
        """NumPy's records over a row, or rows, of the kernel's `state`, `values` or `out`."""
        records = np.ndarray(cells.shape[:-1], self._layouts[parameter].dtype(self.sizes), cells)
        return records.view(Records)

    def array(self, name: str, *shape: int | None, dtype: DTypeLike = np.float64) -> np.ndarray:
        """One of the model's arrays that no kernel takes as it is. None in `shape` allows any length."""
        found = self._stored(name)
        fits = all(size in (None, actual) for size, actual in zip(shape, found.shape, strict=False))
        if found.dtype != dtype or found.ndim != len(shape) or not fits:
            raise self.refusal(f'"{name}" is not an array of {np.dtype(dtype)} with shape {shape}')
        return found

    def indices(self, name: str, *shape: int | None, below: int, least: int = 0) -> Indices:
        found = self.array(name, *shape, dtype=np.int32)
        self.require(bool(((found >= least) & (found < below)).all()), f'"{name}" points outside its table')
        return found

    def _stored(self, name: str) -> np.ndarray:
        if name not in self.spec.arrays:
            raise self.refusal(f'it lacks the array "{name}"')
        return np.ascontiguousarray(self.spec.arrays[name])

    def require(self, holds: object, otherwise: str) -> None:
        if not holds:
            raise self.refusal(otherwise)

    def refusal(self, why: str) -> ModelError:
        return ModelError(f'stage "{self.spec.writes}" ({self.spec.kind}): {why}')
