"""One way to call a kernel, wherever its machine code comes from.

`TUYERE_KERNELS` names a library compiled ahead of time, as on a flashed gateway. Set to `python`, it runs
kernels uncompiled on NumPy's record arrays, which checks every index. Unset, Numba compiles them.
"""

import ctypes
import os
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any, NamedTuple, overload

import numpy as np

from tuyere.kernels.layout import Layout, ShapeError, Sizes, cells_of
from tuyere.kernels.signature import Signature

C_TYPES = {int: ctypes.c_int64, float: ctypes.c_double, None: None}
KERNELS: list["Kernel"] = []  # of the modules imported so far

_addressof = ctypes.addressof
_from_buffer = (ctypes.c_char * 0).from_buffer  # several times quicker than `array.ctypes.data`


class Kernel:
    def __init__(self, function: Callable[..., Any], reorder: bool = False) -> None:
        self.signature = Signature(function, reorder)
        KERNELS.append(self)

    def bind(self, sizes: Sizes | None = None, /, **fixed: Any) -> "BoundKernel":
        """Fix some arguments, such as a model's weights, and the `sizes` that their shapes do not show."""
        return BoundKernel(self, dict(sizes or {}), fixed)

    @cached_property
    def machine_code(self) -> Callable[..., Any]:
        prototype = ctypes.CFUNCTYPE(C_TYPES[self.signature.returns], ctypes.c_void_p)
        if library := os.environ.get("TUYERE_KERNELS"):
            return prototype((self.signature.symbol, _open_library(library)))
        from tuyere.kernels.compiler.loading import load_kernel

        address, self._owner = load_kernel(self.signature)
        return prototype(address)


@overload
def kernel(function: Callable[..., Any], /) -> Kernel: ...
@overload
def kernel(*, reorder: bool) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(function: Callable[..., Any] | None = None, *, reorder: bool = False) -> Any:
    """Declare a kernel. `reorder` lets sums be vectorised, which changes their last digits."""
    return Kernel(function) if function else partial(Kernel, reorder=reorder)


class Window(NamedTuple):
    """The argument is a table of this `width`, and the parameter its columns from `start` on."""

    start: int
    width: int


class BoundKernel:
    """Called with the remaining arguments in order, each array as plain C-contiguous cells.

    A size that is still open, such as `rows`, is the length of the first array that begins with it. For
    speed, compiled code trusts the other shapes. It is not for two threads at once.
    """

    def __init__(self, kernel: Kernel, sizes: dict[str, int], fixed: dict[str, Any]) -> None:
        parameters = kernel.signature.parameters
        self._kernel = kernel
        self._fixed = {name: _fitted(name, parameters[name], value, sizes) for name, value in fixed.items()}
        self.sizes = sizes  # until the first call, more of these and of the next may be added
        self.windows: dict[str, Window] = {}
        self.remaining = {name: layout for name, layout in parameters.items() if name not in fixed}
        self._interpreted = os.environ.get("TUYERE_KERNELS") == "python"

    def __call__(self, *arguments: Any) -> Any:
        return self.call(*arguments)

    @cached_property
    def call(self) -> Callable[..., Any]:
        """The same, with less overhead."""
        return self._interpret if self._interpreted else self._compiled()

    def _open_sizes(self) -> dict[str, str]:
        """The parameters whose lengths give them, and their names."""
        found: dict[str, str] = {}
        for name, layout in self.remaining.items():
            size = layout.shape[0] if layout.shape else 0
            if isinstance(size, str) and size not in self.sizes and size not in found.values():
                found[name] = size
        return found

    def _window(self, name: str) -> Window:
        return self.windows.get(name) or Window(
            0, self._kernel.signature.parameters[name].inner.cells(self.sizes)
        )

    def _compiled(self) -> Callable[..., Any]:
        signature = self._kernel.signature
        open_sizes = self._open_sizes()
        block = (ctypes.c_int64 * (len(signature.parameters) + len(signature.size_words)))()
        words = memoryview(block).cast("B").cast("q")
        floats = words.cast("B").cast("d")
        sizes = dict(self.sizes)
        plan = []
        for word, (name, layout) in enumerate(signature.pitched.items()):
            table = floats if layout.is_number and layout.cell.kind == "f" else words
            start = 0
            if layout.pitch:
                start, sizes[layout.pitch] = self._window(name)
            if name not in self._fixed:
                cell = None if layout.is_number else layout.cell
                size_word = signature.size_words.get(open_sizes.get(name, ""))
                plan.append((table, word, cell, start * layout.cell.itemsize, size_word))
            else:
                table[word] = self._fixed[name] if layout.is_number else self._fixed[name].ctypes.data
        for size in signature.size_words.keys() - open_sizes.values():
            words[signature.size_words[size]] = sizes[size]
        code = partial(self._kernel.machine_code, block)
        code.fixed = self._fixed  # type: ignore[attr-defined]  # keeps the arrays alive

        def call(*arguments: Any) -> Any:
            last = None  # one table may serve the next parameter too
            for (table, word, cell, offset, size_word), argument in zip(plan, arguments, strict=True):
                if cell is None:
                    table[word] = argument
                    continue
                if argument.dtype is not cell and argument.dtype != cell:
                    raise TypeError(f"{signature.symbol} needs an array of {cell}, not of {argument.dtype}")
                if argument is not last:
                    last = argument
                    try:
                        address = _addressof(_from_buffer(argument))
                    except TypeError:  # it is read-only, or not contiguous
                        address = _contiguous(argument).ctypes.data
                words[word] = address + offset
                if size_word:
                    words[size_word] = len(argument)
            return code()

        return call

    def _interpret(self, *arguments: Any) -> Any:
        given = self._fixed | dict(zip(self.remaining, arguments, strict=True))
        sizes = self.sizes | {size: len(given[name]) for name, size in self._open_sizes().items()}
        signature = self._kernel.signature
        views = [
            view_of(layout, given[name], sizes, self.windows.get(name))
            for name, layout in signature.parameters.items()
        ]
        with np.errstate(all="ignore"):
            return signature.function(*views)


def view_of(layout: Layout, argument: Any, sizes: Sizes, window: Window | None) -> Any:
    """What an uncompiled kernel gets for an argument."""
    if layout.is_number:
        return layout.cell.type(argument)
    if argument.dtype != layout.cell or argument.size < layout.cells(sizes):
        raise ShapeError(f"{argument.dtype} {argument.shape} is not {layout} with {sizes}")
    if window is None:
        return np.ndarray(1, layout.dtype(sizes), _contiguous(argument))[0]
    start, width = (cells * argument.itemsize for cells in window)
    row = np.dtype(
        {"names": ["own"], "formats": [layout.inner.dtype(sizes)], "offsets": [start], "itemsize": width}
    )
    return np.ndarray(sizes["rows"], row, _contiguous(argument))["own"]


def _fitted(name: str, layout: Layout, value: Any, sizes: dict[str, int]) -> Any:
    if layout.is_number:
        return float(value) if layout.cell.kind == "f" else int(value)
    cells = cells_of(value)
    try:
        layout.fit(cells, sizes)
    except ShapeError as error:
        raise ShapeError(f'"{name}" {error}') from None
    return _contiguous(cells)


def _contiguous(array: np.ndarray) -> np.ndarray:
    """A copy would hide what the kernel writes."""
    if not array.flags.c_contiguous:
        raise TypeError(f"a kernel needs a C-contiguous array, and got the strides {array.strides}")
    return array


@cache
def _open_library(path: str) -> ctypes.CDLL:
    return ctypes.CDLL(path)
