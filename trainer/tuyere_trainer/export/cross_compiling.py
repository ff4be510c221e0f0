"""Compiles a share of the kernels for another processor. `native` runs this in processes of its own.

Arguments: ARCH PROCESSOR SHARE SHARES FOLDER.
"""

import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages
from typing import Any

import llvmlite.binding as llvm

from tuyere import engine, stages
from tuyere.kernels import KERNELS
from tuyere.kernels.compiler.assembling import object_code
from tuyere.kernels.compiler.caching import cache_key, cached
from tuyere.kernels.compiler.loading import translate
from tuyere.kernels.signature import Signature


def all_kernels() -> list[Signature]:
    for package in (engine, stages):
        for module in walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)
    found = {each.signature.symbol: each.signature for each in KERNELS}
    return [found[symbol] for symbol in sorted(found) if symbol.startswith("tuyere_")]


def assemble(kernel: Signature, machine: Any) -> bytes:
    code = cached(f"{cache_key(kernel, 'portable')}.ll", partial(translate, kernel))  # for every processor
    return object_code(code.decode(), machine, vectorise=True)


def main(arch: str, processor: str, share: str, shares: str, folder: str) -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(f"{arch}-unknown-linux-gnu")
    machine = target.create_target_machine(processor, opt=3, reloc="pic", codemodel="small")
    for kernel in all_kernels()[int(share) :: int(shares)]:
        key = cache_key(kernel, arch, processor, Path(__file__).read_text("utf-8"))
        Path(folder, f"{kernel.symbol}.o").write_bytes(cached(f"{key}.o", partial(assemble, kernel, machine)))


if __name__ == "__main__":
    main(*sys.argv[1:])
