"""TRANSITION: kernels over flat pointers, until the last is rewritten."""

import ctypes
import inspect
import os
from functools import cached_property, partial
from typing import Any, get_args

import numpy as np

from tuyere.kernels.signature import HELPERS

SCALARS = {int: ctypes.c_int64, float: ctypes.c_double, None: None}
FLAT: list[Any] = []


def either_kind(new: Any, function: Any, reorder: bool) -> Any:
    hints = list(inspect.get_annotations(function).values())
    flat = any(len(get_args(hint)) == 2 and get_args(hint)[0] is Any for hint in hints)
    return FlatKernel(function, reorder) if flat else new(function, reorder)


class FlatKernel:
    def __init__(self, function: Any, reorder: bool) -> None:
        self.function, self.reorder, self.signature = function, reorder, self
        self.symbol = f"flat_{function.__module__.rpartition('.')[2]}_{function.__name__}"
        hints = inspect.get_annotations(function)
        self.returns = hints.pop("return")
        self.parameters = [hint if hint in SCALARS else get_args(hint)[1] for hint in hints.values()]
        FLAT.append(self)

    def __call__(self, *arguments: Any) -> Any:
        return self.bind()(*arguments)

    def bind(self, *leading: Any) -> Any:
        return partial(self._call, os.environ.get("TUYERE_KERNELS") == "python", *leading)

    def _call(self, interpreted: bool, *arguments: Any) -> Any:
        pairs = list(zip(self.parameters, arguments, strict=True))
        given = [it if isinstance(kind, type) else np.ascontiguousarray(it, kind) for kind, it in pairs]
        if interpreted:
            with np.errstate(all="ignore"):
                result = self.function(*(a.reshape(-1) if isinstance(a, np.ndarray) else a for a in given))
        else:
            result = self._code(*(
                SCALARS[kind](it) if isinstance(kind, type) else ctypes.c_void_p(it.ctypes.data)
                for kind, it in zip(self.parameters, given, strict=True)
            ))  # fmt: skip
        for copy, original in zip(given, arguments, strict=True):
            if copy is not original and original.flags.writeable:
                original[...] = copy
        return result

    @cached_property
    def _code(self) -> Any:
        prototype = ctypes.CFUNCTYPE(SCALARS[self.returns])
        if library := os.environ.get("TUYERE_KERNELS"):
            code = prototype((self.symbol, ctypes.CDLL(library)))
        else:
            from tuyere.kernels.compiler.loading import load_kernel

            address, self._owner = load_kernel(self)
            code = prototype(address)
        code.argtypes = None
        return code

    def compile_flat(self) -> Any:
        import numba

        from tuyere.kernels.compiler.translating import REORDERING, RESULTS, _register

        for helper in HELPERS:
            _register(helper)
        kinds = [
            RESULTS[kind] if isinstance(kind, type) else numba.types.CPointer(numba.from_dtype(kind))
            for kind in self.parameters
        ]
        form = RESULTS[self.returns](*kinds)
        return numba.cfunc(form, error_model="numpy", fastmath=self.reorder and REORDERING)(self.function)
