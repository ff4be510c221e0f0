"""From Python to LLVM's code, with Numba."""

import re
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.extending import register_jitable

from tuyere.kernels.calling import INLINED, Kernel

# Never `nnan` or `ninf`: missing readings are NaN and bad ones infinite.
REORDERING = {"reassoc", "contract", "nsz"}
SCALARS = {int: numba.int64, float: numba.float64, None: numba.void}
LOOP_MARK = re.compile(r", !llvm\.loop !\d+")


def compile_kernel(kernel: Kernel, cache: bool) -> Any:
    while INLINED:
        register_jitable(error_model="numpy", forceinline=True)(INLINED.pop())
    parameters = [
        numba.types.CPointer(numba.from_dtype(kind)) if isinstance(kind, np.dtype) else SCALARS[kind]
        for kind in kernel.parameters
    ]
    signature = SCALARS[kernel.returns](*parameters)
    fastmath = REORDERING if kernel.reorder else False
    return numba.cfunc(signature, cache=cache, error_model="numpy", fastmath=fastmath)(kernel.function)


def llvm_code(kernel: Kernel) -> str:
    """Only the kernel is visible in it, under its `symbol`."""
    compiled = compile_kernel(kernel, cache=False)
    code = compiled.inspect_llvm()
    if not numba.config.LOOP_VECTORIZE:  # left to a later step, which "already done" would stop
        code = LOOP_MARK.sub("", code)
    module = llvm.parse_assembly(code)
    for part in (*module.functions, *module.global_variables):
        if part.name == compiled.native_name:
            part.name = kernel.symbol
        elif not part.is_declaration and not part.name.startswith("llvm."):
            part.linkage = "internal"
    return str(module)
