"""Compiles kernels with Numba. A flashed gateway never imports this."""

from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

from tuyere.kernels.calling import INLINED, Kernel

# Never `nnan` or `ninf`: missing readings are NaN and bad ones infinite.
REORDERING = {"reassoc", "contract", "nsz"}
SCALARS = {int: numba.int64, float: numba.float64, None: numba.void}


def compile_kernel(kernel: Kernel, cache: bool = True) -> Any:
    while INLINED:
        register_jitable(error_model="numpy", forceinline=True)(INLINED.pop())
    parameters = [
        numba.types.CPointer(numba.from_dtype(kind)) if isinstance(kind, np.dtype) else SCALARS[kind]
        for kind in kernel.parameters
    ]
    signature = SCALARS[kernel.returns](*parameters)
    fastmath = REORDERING if kernel.reorder else False
    return numba.cfunc(signature, cache=cache, error_model="numpy", fastmath=fastmath)(kernel.function)
