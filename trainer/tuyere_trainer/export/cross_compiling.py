"""Compiles every kernel for another processor. `native` runs this in a process of its own.

Arguments: ARCH PROCESSOR OBJECT_FILE.
"""

import os
import sys
from pathlib import Path

import llvmlite.binding as llvm

from tuyere.kernels import Kernel, all_kernels
from tuyere.kernels.compiler.assembling import cache_folder, cache_key, object_code


def portable_code(kernel: Kernel) -> str:
    """The slow step, which is the same for every processor."""
    path = cache_folder("kernels") / f"{cache_key(kernel, 'portable')}.ll"
    if not path.exists():
        from tuyere.kernels.compiler.translating import llvm_code

        draft = path.with_suffix(f".{os.getpid()}")  # another build may be at the same kernel
        draft.write_text(llvm_code(kernel), "utf-8")
        draft.replace(path)
    return path.read_text("utf-8")


def main(arch: str, processor: str, output: str) -> None:
    codes = [portable_code(kernel) for kernel in all_kernels()]
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(f"{arch}-unknown-linux-gnu")
    machine = target.create_target_machine(processor, opt=3, reloc="pic", codemodel="small")
    Path(output).write_bytes(object_code(codes, machine, vectorise=True))


if __name__ == "__main__":
    main(*sys.argv[1:])
