"""Teaches Numba our shaped views.

A view is a pointer and the named sizes that its layout needs. An index or a field is arithmetic on those, so
the code is what offsets added by hand would give. Numba's own records cannot hold an array of unknown length.
"""

import operator
from dataclasses import dataclass
from typing import Any
from zlib import crc32

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)

from tuyere.kernels.layout import Layout

WORD = ir.IntType(64)


class View(types.IterableType):  # type: ignore[misc]
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        super().__init__(f"{layout}#{crc32(repr(layout).encode()):x}")  # for errors, and unique

    @property
    def key(self) -> Layout:
        return self.layout

    @property
    def iterator_type(self) -> "Walk":
        return Walk(self)


class Walk(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self, view: View) -> None:
        self.view = view
        super().__init__(f"Walk({view})", type_of(view.layout.inner))


def type_of(layout: Layout) -> Any:
    return numba.from_dtype(layout.cell) if layout.is_number else View(layout)


@register_model(View)
class ViewModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, view: View) -> None:
        sizes = [(f"size_{name}", types.int64) for name in view.layout.size_names]
        super().__init__(manager, view, [("cells", types.voidptr), *sizes])


@register_model(Walk)
class WalkModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, walk: Walk) -> None:
        super().__init__(manager, walk, [("view", walk.view), ("index", types.EphemeralPointer(types.int64))])


@dataclass
class Register:
    """A whole number in the code being written, on which a `Layout` can do its sums."""

    builder: Any
    value: Any

    def __add__(self, other: Any) -> "Register":
        return Register(self.builder, self.builder.add(self.value, _word(other), flags=["nsw"]))

    def __mul__(self, other: Any) -> "Register":
        return Register(self.builder, self.builder.mul(self.value, _word(other), flags=["nsw"]))

    __radd__ = __add__
    __rmul__ = __mul__


def _word(number: Register | int) -> Any:
    return number.value if isinstance(number, Register) else WORD(number)


@dataclass
class Place:
    """Somewhere in a kernel's memory, in the code being written."""

    context: Any
    builder: Any
    layout: Layout
    pointer: Any
    sizes: dict[str, Register]

    @staticmethod
    def of(context: Any, builder: Any, view: View, value: Any) -> "Place":
        names = enumerate(view.layout.size_names, 1)
        sizes = {name: Register(builder, builder.extract_value(value, member)) for member, name in names}
        return Place(context, builder, view.layout, builder.extract_value(value, 0), sizes)

    def field(self, name: str) -> "Place":
        return self._moved(self.layout.fields[name], self.layout.offset(name, self.sizes))

    def item(self, kind: Any, index: Any) -> "Place":
        if isinstance(kind, types.BaseTuple):
            place = self
            for each_kind, each in zip(kind, cgutils.unpack_tuple(self.builder, index), strict=True):
                place = place.item(each_kind, each)
            return place
        number = Register(self.builder, self.context.cast(self.builder, index, kind, types.int64))
        inner = self.layout.inner
        return self._moved(inner, number * (self.sizes.get(self.layout.pitch) or inner.cells(self.sizes)))

    def read(self) -> Any:
        """The number there, or else a view."""
        if self.layout.is_number:
            return self.builder.load(self._typed())
        members = [self.pointer, *(self.sizes[name].value for name in self.layout.size_names)]
        return cgutils.make_anonymous_struct(self.builder, members)

    def write(self, kind: Any, value: Any) -> None:
        """A number fills every cell of a view, as in NumPy."""
        cells = _word(self.layout.cells(self.sizes))
        if self.layout.is_number:
            self.builder.store(
                self.context.cast(self.builder, value, kind, type_of(self.layout)), self._typed()
            )
        elif isinstance(kind, View):
            if kind.layout != self.layout:
                raise TypeError(f"a view of {kind.layout} cannot be assigned to one of {self.layout}")
            source = self.builder.extract_value(value, 0)
            cgutils.raw_memmove(self.builder, self.pointer, source, cells, self.layout.cell.itemsize)
        else:
            with cgutils.for_range(self.builder, cells) as loop:
                self._moved(Layout(self.layout.cell), Register(self.builder, loop.index)).write(kind, value)

    def _typed(self) -> Any:
        cell = self.context.get_data_type(numba.from_dtype(self.layout.cell))
        return self.builder.bitcast(self.pointer, cell.as_pointer())

    def _moved(self, layout: Layout, cells: Register | int) -> "Place":
        moved = self.builder.gep(self._typed(), [_word(cells)], inbounds=True)
        pointer = self.builder.bitcast(moved, cgutils.voidptr_t)
        return Place(self.context, self.builder, layout, pointer, self.sizes)


def _indexed(view: Any, index: Any) -> Any:
    """The type of `view[index]`, or None if that is not ours or not allowed."""
    indices = list(index) if isinstance(index, types.BaseTuple) else [index]
    if not isinstance(view, View) or len(indices) > len(view.layout.shape):
        return None
    if not all(isinstance(each, types.Integer) for each in indices):
        return None
    return type_of(Layout(view.layout.element, view.layout.shape[len(indices) :]))


type_callable(operator.getitem)(lambda _: _indexed)
type_callable(operator.setitem)(lambda _: lambda view, index, value: _indexed(view, index) and types.none)
type_callable(len)(lambda _: lambda view: _indexed(view, types.int64) and types.int64)


@infer_getattr
class Fields(AttributeTemplate):  # type: ignore[misc]
    key = View

    def generic_resolve(self, view: View, name: str) -> Any:
        if not view.layout.shape and name in view.layout.fields:
            return type_of(view.layout.fields[name])
        return None


def _get_item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    view = Place.of(context, builder, signature.args[0], arguments[0])
    return view.item(signature.args[1], arguments[1]).read()


def _set_item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    view = Place.of(context, builder, signature.args[0], arguments[0])
    view.item(signature.args[1], arguments[1]).write(signature.args[2], arguments[2])
    return context.get_dummy_value()


def _get_field(context: Any, builder: Any, view: View, value: Any, name: str) -> Any:
    return Place.of(context, builder, view, value).field(name).read()


def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    record = Place.of(context, builder, signature.args[0], arguments[0])
    record.field(name).write(signature.args[1], arguments[1])


def _length(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    view = Place.of(context, builder, signature.args[0], arguments[0])
    return _word(view.layout.length(view.sizes))


def _start_walk(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return cgutils.make_anonymous_struct(builder, [arguments[0], cgutils.alloca_once_value(builder, WORD(0))])


def _walk_on(context: Any, builder: Any, signature: Any, arguments: Any, result: Any) -> None:
    view = Place.of(context, builder, signature.args[0].view, builder.extract_value(arguments[0], 0))
    counter = builder.extract_value(arguments[0], 1)
    index = builder.load(counter)
    more = builder.icmp_signed("<", index, _word(view.layout.length(view.sizes)))
    result.set_valid(more)
    with builder.if_then(more):
        result.yield_(view.item(types.int64, index).read())
        builder.store(builder.add(index, WORD(1), flags=["nsw"]), counter)


lower_builtin(operator.getitem, View, types.Any)(_get_item)
lower_builtin(operator.setitem, View, types.Any, types.Any)(_set_item)
lower_getattr_generic(View)(_get_field)
lower_setattr_generic(View)(_set_field)
lower_builtin(len, View)(_length)
lower_builtin("getiter", View)(_start_walk)
lower_builtin("iternext", Walk)(iternext_impl(RefType.UNTRACKED)(_walk_on))
