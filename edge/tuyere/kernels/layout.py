"""A kernel's memory, declared once.

Memory is a plain C-contiguous array of cells. A `Record` names neighbouring cells, and `Array[Latch, "slots
rules"]` repeats an element along named sizes, which are known only once a model is loaded. Records nest, and
may hold arrays. Offsets in compiled code, NumPy's views and the checks of shapes all follow from a `Layout`.
"""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, cast, get_args, get_origin
from typing import Annotated as Array  # to a type checker, an array of records is the record

import numpy as np

__all__ = ["Array"]

F64 = Annotated[Any, np.dtype(np.float64)]
F32 = Annotated[Any, np.dtype(np.float32)]
I64 = Annotated[Any, np.dtype(np.int64)]
I32 = Annotated[Any, np.dtype(np.int32)]
I8 = Annotated[Any, np.dtype(np.int8)]

Sizes = Mapping[str, Any]  # whole numbers; or, while compiling, the registers that will hold them


class ShapeError(ValueError):
    """An array does not have the layout that was declared for it."""


class Record:
    """Its annotations are its fields, in the order of their cells, which are all of one size."""

    layout: ClassVar["Layout"]

    def __init_subclass__(cls) -> None:
        fields = {name: Layout.of(hint) for name, hint in inspect.get_annotations(cls, eval_str=True).items()}
        if len({field.cell.itemsize for field in fields.values()}) != 1:
            raise TypeError(f"{cls.__name__}: its cells differ in size")
        cls.layout = Layout(tuple(fields.items()))

    @classmethod
    def view(cls, cells: np.ndarray, **sizes: int) -> Any:
        """An array of records over plain cells, whose last axis holds one record."""
        return cells.view(cls.layout.dtype(sizes))[..., 0].view(Records)

    @classmethod
    def zeros(cls, *shape: int, **sizes: int) -> Any:
        return cls.view(np.zeros((*shape, cls.layout.cells(sizes)), cls.layout.cell), **sizes)

    @classmethod
    def pack(cls, **values: Any) -> np.ndarray:
        """The cells of one record, which has no named size. Fields that are not given are 0."""
        record = cls.zeros()
        for name, value in values.items():
            record[name] = value
        return cells_of(record)

    if TYPE_CHECKING:

        def __getitem__(self, index: int | tuple[int, ...]) -> Self: ...
        def __setitem__(self, index: int | tuple[int, ...], value: Self | float) -> None: ...
        def __iter__(self) -> Iterator[Self]: ...
        def __len__(self) -> int: ...


class Records(np.ndarray):
    """As NumPy's `recarray`, in which an attribute such as `mean` or `device` would hide a field."""

    def __getattribute__(self: Any, name: str) -> Any:
        if name not in (object.__getattribute__(self, "dtype").names or ()):
            return object.__getattribute__(self, name)
        part = self[name]
        if isinstance(part, np.ndarray):
            return part.view(Records if part.dtype.names else np.ndarray)
        return part

    def __setattr__(self: Any, name: str, value: Any) -> None:
        if name in (self.dtype.names or ()):
            self[name] = value
        else:
            object.__setattr__(self, name, value)


class OneRecord(np.void):  # type: ignore[misc]
    __getattribute__ = Records.__getattribute__
    __setattr__ = Records.__setattr__


def cells_of(records: np.ndarray) -> np.ndarray:
    """The plain array beneath a record array, as a model or a state holds it. Others stay as they are."""
    if not records.dtype.names:
        return records
    cell = records.dtype
    while cell.names:
        cell = cell[0].base
    return np.asarray(records)[..., None].view(cell)


@dataclass(frozen=True)
class Layout:
    element: np.dtype | tuple[tuple[str, "Layout"], ...]  # a number, or a record's fields
    shape: tuple[int | str, ...] = ()
    pitch: str = ""  # the size that gives the cells from one index to the next, if they may lie apart

    @staticmethod
    def of(hint: Any) -> "Layout":
        if hint in (int, float):
            return Layout(np.dtype(np.int64 if hint is int else np.float64))
        if get_origin(hint) is not Annotated:
            if not hasattr(hint, "layout"):
                raise TypeError(f"a kernel knows float, int, Array and Record, but not {hint}")
            return cast(Layout, hint.layout)
        element, *sizes = get_args(hint)
        inner = Layout(sizes.pop(0)) if element is Any else Layout.of(element)
        shape = [each for size in sizes for each in (size.split() if isinstance(size, str) else [size])]
        return Layout(inner.element, tuple(shape))

    def __str__(self) -> str:
        element = f"Record({', '.join(self.fields)})" if self.fields else str(self.element)
        return f"Array[{element}, {' '.join(map(str, self.shape))}]" if self.shape else element

    @cached_property
    def fields(self) -> dict[str, "Layout"]:
        return dict(self.element) if isinstance(self.element, tuple) else {}

    @cached_property
    def is_number(self) -> bool:
        return not self.fields and not self.shape

    @cached_property
    def cell(self) -> np.dtype:
        """The type of the plain array that holds it."""
        return self.element[0][1].cell if isinstance(self.element, tuple) else self.element

    @cached_property
    def all_floats(self) -> bool:
        return self.cell == np.float64 and all(field.all_floats for field in self.fields.values())

    @cached_property
    def inner(self) -> "Layout":
        """What one index gives."""
        return Layout(self.element, self.shape[1:])

    @cached_property
    def size_names(self) -> tuple[str, ...]:
        own = [size for size in (*self.shape, self.pitch) if size and isinstance(size, str)]
        nested = [name for field in self.fields.values() for name in field.size_names]
        return tuple(dict.fromkeys(own + nested))

    def length(self, sizes: Sizes) -> Any:
        size = self.shape[0]
        return sizes[size] if isinstance(size, str) else size

    def cells(self, sizes: Sizes) -> Any:
        if self.shape:
            return self.length(sizes) * self.inner.cells(sizes)
        return sum(field.cells(sizes) for field in self.fields.values()) if self.fields else 1

    def offset(self, name: str, sizes: Sizes) -> Any:
        """The cells before a field."""
        before = list(self.fields)[: list(self.fields).index(name)]
        return sum(self.fields[each].cells(sizes) for each in before)

    def dtype(self, sizes: Sizes) -> np.dtype:
        return _dtype(self, tuple(sizes[name] for name in self.size_names))

    def fit_cells(self, cells: int, sizes: dict[str, int]) -> None:
        """Check that it has this many cells. If one size is not yet known, work it out."""
        unknown = [name for name in self.size_names if name not in sizes]
        if unknown:
            (name,) = unknown
            fixed = self.cells(sizes | {name: 0})
            each = self.cells(sizes | {name: 1}) - fixed
            sizes[name] = max(cells - fixed, 0) // max(each, 1)
        if self.cells(sizes) != cells:
            raise ShapeError(f"has {cells} columns, where {self.cells(sizes)} would fit")

    def fit(self, array: np.ndarray, sizes: dict[str, int]) -> None:
        """Check a plain array, which has a last axis for a record's cells. Adds the sizes that it shows."""
        axes = len(self.shape) + bool(self.fields)
        if array.dtype != self.cell or array.ndim != axes:
            raise ShapeError(f"is not an array of {self.cell} with {axes} axes")
        layout = self
        for size, actual in zip(self.shape, array.shape, strict=False):
            if isinstance(size, str):
                sizes.setdefault(size, actual)
            if layout.length(sizes) != actual:
                raise ShapeError(
                    f"has the shape {array.shape}, where {size} should be {layout.length(sizes)}"
                )
            layout = layout.inner
        if self.fields:
            layout.fit_cells(array.shape[-1], sizes)


@lru_cache(256)
def _dtype(layout: Layout, numbers: tuple[int, ...]) -> np.dtype:
    sizes = dict(zip(layout.size_names, numbers, strict=True))
    element = layout.cell
    if layout.fields:
        element = np.dtype((OneRecord, [(name, each.dtype(sizes)) for name, each in layout.fields.items()]))
    shape = tuple(sizes[size] if isinstance(size, str) else size for size in layout.shape)
    return np.dtype((element, shape)) if shape else element
