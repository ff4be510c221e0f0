"""A kernel's code for this machine. Importing Numba takes a second, so that is done only to compile."""

import os
import sys
from contextlib import suppress
from functools import cache
from hashlib import sha256
from typing import Any

import llvmlite.binding as llvm

from tuyere.kernels.calling import Kernel
from tuyere.kernels.compiler.assembling import cache_folder, cache_key, object_code

CHECK_BYTES = 32


def load_kernel(kernel: Kernel) -> tuple[int, Any]:
    """Its address, and what must be kept alive while it is used."""
    if sys.platform != "linux":
        from tuyere.kernels.compiler.translating import compile_kernel

        compiled = compile_kernel(kernel, cache=True)
        return compiled.address, compiled
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(_object_file(kernel)))
    engine.finalize_object()
    return engine.get_function_address(kernel.symbol), engine


@cache
def _host() -> tuple[str, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _machine() -> Any:
    triple, processor, features = _host()
    return llvm.Target.from_triple(triple).create_target_machine(processor, features, opt=3, jit=True)


def _object_file(kernel: Kernel) -> bytes:
    path = cache_folder("kernels") / f"{cache_key(kernel, *_host())}.o"
    with suppress(OSError):
        kept = path.read_bytes()
        if sha256(kept[CHECK_BYTES:]).digest() == kept[:CHECK_BYTES]:
            return kept[CHECK_BYTES:]
    from tuyere.kernels.compiler.translating import llvm_code

    code = object_code([llvm_code(kernel)], _machine(), vectorise=False)  # Numba has done that
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")  # other processes may be at the same kernel
        draft.write_bytes(sha256(code).digest() + code)
        draft.replace(path)
    return code
