"""A kernel's code for this machine. Importing Numba takes a second, so that is done only to compile."""

import sys
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from tuyere.kernels.compiler.assembling import object_code
from tuyere.kernels.compiler.caching import cache_key, cached
from tuyere.kernels.signature import Signature


def load_kernel(kernel: Signature) -> tuple[int, Any]:
    """Its address, and what must be kept alive while it is used."""
    if sys.platform != "linux":
        return _load_through_numba(kernel)
    code = cached(f"{cache_key(kernel, *_host())}.o", lambda: _compile(kernel))
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine.get_function_address(kernel.symbol), engine


def _load_through_numba(kernel: Signature) -> tuple[int, Any]:
    """Numba's engine knows where each system keeps its C library."""
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.registry import cpu_target

    code = cached(f"{cache_key(kernel, *_host())}.ll", lambda: translate(kernel))
    with global_compiler_lock:
        library = cpu_target.target_context.codegen().create_library(kernel.symbol)
        library.add_llvm_module(llvm.parse_assembly(code.decode()))
        return library.get_pointer_to_function(kernel.symbol), library


@cache
def _host() -> tuple[str, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _machine() -> Any:
    triple, processor, features = _host()
    return llvm.Target.from_triple(triple).create_target_machine(processor, features, opt=3, jit=True)


def translate(kernel: Signature) -> bytes:
    """To LLVM's code. This is the slow step."""
    from tuyere.kernels.compiler.translating import llvm_code

    return llvm_code(kernel).encode()


def _compile(kernel: Signature) -> bytes:
    return object_code(translate(kernel).decode(), _machine(), vectorise=False)  # Numba has done that
