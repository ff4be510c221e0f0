"""What every stage is: a function from one matrix to another, with a fixed row of state for each slot."""

from abc import ABC, abstractmethod
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import DTypeLike

from tuyere.block import Floats, Indices
from tuyere.errors import ModelError
from tuyere.model import StageSpec
from tuyere.stages.steps import Steps

Settings = TypeVar("Settings")


class Stage(ABC):
    """A subclass checks every size and index in `__init__`, because its kernels check none.

    Its output for a step depends only on that step and the slot's earlier ones. It gives NaN, never 0, where
    it has nothing to say. All that it remembers lies in `state`, which is checkpointed.
    """

    width: int  # columns written
    state_width = 0
    per_device = False  # its state outlasts a batch: `steps.slot` is then the device

    def __init__(self, spec: StageSpec, in_width: int) -> None:
        self.spec = spec
        self.in_width = in_width

    @abstractmethod
    def run(self, steps: Steps, values: Floats, state: Floats, out: Floats) -> None:
        """Fill all of `out` from `values`, leaving `values` as it is. A step's state is `state[slot]`."""

    def initial_state(self, device: str | None) -> Floats:
        """Where a device starts. None is one that training never saw."""
        return np.zeros(self.state_width)

    def tell(self, state: Floats, fact: str, *numbers: float) -> bool:
        """Take in something that is no reading, for one slot. False if it means nothing to this stage."""
        return False

    def settings(self, form: type[Settings]) -> Settings:
        try:
            return msgspec.convert(self.spec.settings, form)
        except msgspec.ValidationError as error:
            raise self.refusal(str(error)) from None

    def array(self, name: str, *shape: int | None, dtype: DTypeLike = np.float64) -> np.ndarray[Any, Any]:
        """One of the stage's arrays, which must have this shape; None allows any length."""
        found = self.spec.arrays.get(name)
        if (
            found is None
            or found.dtype != dtype
            or found.ndim != len(shape)
            or any(size not in (None, actual) for size, actual in zip(shape, found.shape, strict=True))
        ):
            raise self.refusal(f'"{name}" is not an array of {np.dtype(dtype)} with shape {shape}')
        return np.ascontiguousarray(found)

    def indices(self, name: str, *shape: int | None, below: int, least: int = 0) -> Indices:
        found = self.array(name, *shape, dtype=np.int32)
        self.require(bool(((found >= least) & (found < below)).all()), f'"{name}" points outside its table')
        return found

    def require(self, holds: bool, otherwise: str) -> None:
        if not holds:
            raise self.refusal(otherwise)

    def refusal(self, why: str) -> ModelError:
        return ModelError(f'stage "{self.spec.writes}" ({self.spec.kind}): {why}')
