"""One way to call a kernel, wherever its machine code comes from.

`TUYERE_KERNELS` names a library compiled ahead of time, as on a flashed gateway. Set to `python`, it runs
kernels uncompiled on NumPy arrays, which checks every index. Unset, Numba compiles them.
"""

import ctypes
import inspect
import os
import pkgutil
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from importlib import import_module
from typing import Annotated, Any, TypeVar, get_args

import numpy as np

F64 = Annotated[Any, np.dtype(np.float64)]
F32 = Annotated[Any, np.dtype(np.float32)]
I64 = Annotated[Any, np.dtype(np.int64)]
I32 = Annotated[Any, np.dtype(np.int32)]
I8 = Annotated[Any, np.dtype(np.int8)]

Function = TypeVar("Function", bound=Callable[..., Any])
C_SCALARS = {int: ctypes.c_int64, float: ctypes.c_double, None: None}
INLINED: list[Callable[..., Any]] = []

_address_of = (ctypes.c_char * 0).from_buffer  # several times quicker than `array.ctypes.data`


class Kernel:
    """Called like its function, with C-contiguous arrays of any shape in place of the pointers."""

    def __init__(self, function: Callable[..., Any], reorder: bool) -> None:
        self.function = function
        self.reorder = reorder
        self.symbol = f"tuyere_{function.__module__.rpartition('.')[2]}_{function.__name__}"
        hints = inspect.get_annotations(function)
        self.returns = hints.pop("return")
        # Each is `int`, `float`, or the dtype that a pointer points to.
        self.parameters = [hint if hint in C_SCALARS else get_args(hint)[1] for hint in hints.values()]
        self._dtypes = [kind if isinstance(kind, np.dtype) else None for kind in self.parameters]

    def __call__(self, *arguments: Any) -> Any:
        return self._unbound(*arguments)

    @cached_property
    def _unbound(self) -> Callable[..., Any]:
        return self.bind()

    def bind(self, *leading: Any) -> Callable[..., Any]:
        """Fix the first arguments, such as a model's weights, so that each call converts only the rest."""
        if os.environ.get("TUYERE_KERNELS") == "python":
            return partial(self._interpret, *leading)
        call = partial(self._machine_code, *_pointers(leading, self._dtypes[: len(leading)]))
        rest = self._dtypes[len(leading) :]
        return lambda *arguments: call(*_pointers(arguments, rest))

    def _interpret(self, *arguments: Any) -> Any:
        _pointers(arguments, self._dtypes)
        with np.errstate(all="ignore"):
            return self.function(*(a.reshape(-1) if isinstance(a, np.ndarray) else a for a in arguments))

    @cached_property
    def _machine_code(self) -> Callable[..., Any]:
        parameters = [ctypes.c_void_p if isinstance(p, np.dtype) else C_SCALARS[p] for p in self.parameters]
        prototype = ctypes.CFUNCTYPE(C_SCALARS[self.returns], *parameters)  # type: ignore[arg-type]
        if library := os.environ.get("TUYERE_KERNELS"):
            return prototype((self.symbol, _open_library(library)))
        from tuyere.kernels.compiler.loading import load_kernel

        address, self._owner = load_kernel(self)
        return prototype(address)


def _pointers(arguments: Sequence[Any], dtypes: Sequence[Any]) -> list[Any]:
    return [
        value
        if dtype is None
        else _address_of(value)
        if value.dtype is dtype and value.flags.writeable
        else _unusual_pointer(value, dtype)
        for value, dtype in zip(arguments, dtypes, strict=True)
    ]


def _unusual_pointer(array: np.ndarray, dtype: np.dtype) -> ctypes.c_void_p:
    if array.dtype != dtype or not array.flags.c_contiguous:
        raise TypeError(f"a kernel needs a C-contiguous {dtype} array, and got {array.dtype} {array.strides}")
    return array.ctypes.data_as(ctypes.c_void_p)


@cache
def _open_library(path: str) -> ctypes.CDLL:
    return ctypes.CDLL(path)


def kernel(*, reorder: bool = False) -> Callable[[Callable[..., Any]], Kernel]:
    """Declare a kernel. `reorder` lets sums be vectorised, which changes their last digits."""
    return lambda function: Kernel(function, reorder)


def inline(function: Function) -> Function:
    """Declare a helper that kernels in the same file may call."""
    INLINED.append(function)
    return function


def all_kernels() -> list[Kernel]:
    package = import_module("tuyere.kernels")
    found = pkgutil.iter_modules(package.__path__, "tuyere.kernels.")
    modules = [import_module(info.name) for info in found if not info.ispkg]
    members = (member for module in modules for member in vars(module).values())
    return list(dict.fromkeys(member for member in members if isinstance(member, Kernel)))
