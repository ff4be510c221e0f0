"""From Python to LLVM's code, with Numba."""

import re
from contextlib import suppress
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import cgutils, types
from numba.extending import intrinsic, register_jitable

from tuyere.kernels.compiler.views import WORD, Place, Register, type_of
from tuyere.kernels.signature import HELPERS, Signature

# Never `nnan` or `ninf`: missing readings are NaN and bad ones infinite.
REORDERING = {"reassoc", "contract", "nsz"}
RESULTS = {int: numba.int64, float: numba.float64, None: numba.void}
LOOP_MARK = re.compile(r", !llvm\.loop !\d+")


def llvm_code(kernel: Signature) -> str:
    """Only the kernel is visible in it, under its `symbol`."""
    compiled = _compile(kernel)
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


def _compile(kernel: Signature) -> Any:
    body = kernel.function
    for function in (*HELPERS, body):
        _register(function)
    kinds = types.Tuple([type_of(layout) for layout in kernel.pitched.values()])
    unpack = _unpacker(kernel, kinds)

    def entry(words: Any) -> Any:
        return body(*unpack(words))

    form = RESULTS[kernel.returns](types.CPointer(types.int64))
    with suppress(numba.TypingError):
        return numba.cfunc(form, error_model="numpy", fastmath=kernel.reorder and REORDERING)(entry)
    numba.njit(body).compile(kinds.types)  # fails too, without burying the cause under the call from `entry`
    raise TypeError(f"the kernel {body.__name__} does not return what its annotation says")


@cache
def _register(function: Any) -> None:
    """It takes `fastmath` from the kernel that calls it."""
    register_jitable(error_model="numpy", forceinline=True)(function)


def _unpacker(kernel: Signature, kinds: Any) -> Any:
    """A function from the words that a caller passes to the kernel's arguments."""

    def write_code(context: Any, builder: Any, _: Any, given: Any) -> Any:
        def address(word: int) -> Any:
            return builder.gep(given[0], [WORD(word)])

        sizes = {name: Register(builder, builder.load(address(at))) for name, at in kernel.size_words.items()}
        arguments = []
        for word, layout in enumerate(kernel.pitched.values()):
            pointer = address(word)
            if not layout.is_number:
                pointer = builder.load(builder.bitcast(pointer, cgutils.voidptr_t.as_pointer()))
            arguments.append(Place(context, builder, layout, pointer, sizes).read())
        return context.make_tuple(builder, kinds, arguments)

    def unpack(_: Any, words: Any) -> Any:
        return kinds(words), write_code

    return intrinsic(unpack)
